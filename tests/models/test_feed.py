"""The ways from stored pixels to a network's input: torch, tables, and a GPU's as far as can be."""

import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.nn import functional

from cropcube_models.features import Features
from cropcube_models.inference import engine, feed, fusion, transfers
from cropcube_models.inference.engine import Predictor
from cropcube_models.inference.windows import around_data, whole
from cropcube_models.networks.layers import ConvUnit
from cropcube_models.pixels import Pixels
from cropcube_models.spec import Normalisation, read_spec
from cropcube_models.weights import load_network

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def canopy_model(random_model):
    """A temporal model with canopy features, which have one more channel a period."""
    return random_model("temporal", canopy=True)


def any_values(dtype, shape=(37, 51)):
    """Plausible values, with fill, and some from anywhere in the type's range."""
    rng = np.random.default_rng(0)
    values = rng.integers(7_000, 24_000, (2, 3, *shape), np.uint16)
    wild = rng.random(values.shape) < 0.1
    values[wild] = rng.integers(0, 2**16, wild.sum())
    values[rng.random(values.shape) < 0.1] = 0
    return Pixels(values.astype(dtype), (2.75e-5, 2.75e-5, 1e-3), (-0.2, -0.2, 0.0), 0)


@pytest.mark.parametrize("canopy", [False, True])
@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("dtype", ["u2", "i2", ">i2"])
def test_tables_give_the_features_bit_for_bit(inputs, canopy, precision, dtype, monkeypatch):
    monkeypatch.setattr(feed, "LOOKUP_AFTER", 0)
    monkeypatch.setattr(feed.Feed, "_by_torch", None)
    features = Features(inputs, Normalisation((0.1, 0.3, 0.2), (0.04, 0.1, 0.06)), canopy)
    pixels = any_values(dtype).crop(np.s_[1:, 2:])
    x, has_data = feed.Feed(features, None, transfers.Link(CPU), precision)(pixels, 4)
    assert torch.equal(x, functional.pad(features.whole(pixels, CPU), (0, 3)).to(precision))
    assert np.array_equal(has_data, (pixels.values != 0).all(axis=1).any(axis=0))


@pytest.mark.parametrize("per_pixel", [False, True])
@pytest.mark.parametrize("after", [0, np.inf])
def test_the_encoder_in_strips_equals_one_pass(canopy_model, per_pixel, after, monkeypatch):
    monkeypatch.setattr(feed, "LOOKUP_AFTER", after)
    monkeypatch.setattr(feed, "_THREAD_VALUES", 2000)
    pixels, spec = any_values("u2"), read_spec(canopy_model)
    x = functional.pad(Features.of(spec).whole(pixels, CPU), (0, 1, 0, 3))
    with torch.no_grad():
        logits = load_network(canopy_model, spec, per_pixel=per_pixel)(x)[0, :, :37, :51]
    percent, best = (100 * logits.softmax(dim=0)).max(dim=0)
    has_data = pixels.valid().any(axis=0)
    found = Predictor(canopy_model, "cpu", "float32", per_pixel=per_pixel).predict(pixels)
    assert np.array_equal(found.classes, (best.numpy() + 1) * has_data)
    assert np.abs(found.confidence - percent.numpy() * has_data).max() < 0.51


def test_strips_on_several_threads_change_neither_the_map_nor_torch(canopy_model, monkeypatch):
    pixels = any_values("i2")
    expected = Predictor(canopy_model, "cpu").predict(pixels)
    monkeypatch.setattr(feed, "LOOKUP_AFTER", 0)
    monkeypatch.setattr(feed, "_THREAD_VALUES", 2000)
    try:
        found = Predictor(canopy_model, "cpu", threads=2).predict(pixels)
        with ThreadPoolExecutor() as later:
            assert later.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(1)
    assert np.array_equal(found.classes, expected.classes)


@pytest.mark.slow
def test_large_images_map_without_numba(canopy_model):
    script = f"""
import pathlib, sys
sys.modules["numba"] = None
import numpy as np
from cropcube_models.inference import engine, feed
feed.LOOKUP_AFTER = 0
pixels = engine.Pixels(np.ones((2, 3, 9, 9), np.int16), (1e-4,) * 3, (0,) * 3, 0)
assert engine.Predictor(pathlib.Path({str(canopy_model)!r})).predict(pixels).classes.all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_empty_margins_are_cut_off_but_no_data():
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = np.zeros((2, 1, 90, 70), np.uint8)
        for period, top, left, side in rng.integers(0, (2, 90, 70, 90), (rng.integers(4), 4)):
            values[period, 0, top : top + side, left : left + side] = 1
        found = around_data(Pixels(values, (1,), (0,), 0), np.s_[5:88, 3:69], 8)
        rows, columns = values[..., 5:88, 3:69].any(axis=(0, 1)).nonzero()
        assert (found is None) == (len(rows) == 0)
        for span, held in zip(found or (), (rows + 5, columns + 3), strict=False):
            assert 0 <= held.min() - span.start < 8 and 0 < span.stop - held.max() <= 8


def test_cutting_margins_changes_no_label(canopy_model, monkeypatch):
    pixels = any_values("u2", (300, 290))
    pixels.values[:, :, :131] = pixels.values[..., 125:] = 0
    predictor = Predictor(canopy_model, "cpu", "float32")
    found = predictor.predict(pixels)
    monkeypatch.setattr(engine, "around_data", lambda *_: whole(pixels.shape))
    assert np.array_equal(found.classes, predictor.predict(pixels).classes)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("nodata", [None, 0, 241, -9999, 55537, 0.5, np.nan, -1.7e308])
def test_a_device_finds_the_same_missing_pixels(dtype, nodata):
    with np.errstate(all="ignore"):  # -9999 wraps to 241 in a byte, and to 55537 in two
        numbers = np.array([0, 1, -9999, 241]).astype(dtype)
    if numbers.dtype.kind == "f":
        numbers = np.append(numbers, np.array([0.5, np.nan, -np.inf], dtype))
    pixels = Pixels(numbers[None, None, None], (1,), (0,), nodata)
    fill = np.float16(nodata).item() if (dtype, nodata) == ("f2", -9999) else nodata
    expected = [[[np.isfinite(value) and value != fill for value in numbers.tolist()]]]
    assert pixels.valid().tolist() == expected
    assert transfers.valid_on_device(pixels, torch.from_numpy(pixels.values)).tolist() == expected


@pytest.mark.parametrize("arch", ["temporal", "compact", "resunet"])
def test_nothing_stays_on_the_host_or_waits_for_the_device(random_model, arch, monkeypatch):
    """Meta tensors refuse to mix with the host's, and hold no value that could be waited for."""
    fetched = []

    def fetch(_, result):
        fetched.append((result.device.type, result.dtype, result.shape))
        return lambda: np.ones(result.shape, np.uint8)

    monkeypatch.setattr(engine, "choose_device", torch.device)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta
    monkeypatch.setattr(transfers.Link, "fetch", fetch)
    folder = random_model(arch, canopy=arch == "temporal")
    Predictor(folder, "meta", "bfloat16").predict(any_values("u2"))
    assert fetched == [("meta", torch.uint8, (2, 37, 51))]


def test_cuda_copies_are_ordered(canopy_model, monkeypatch):
    """With a stand-in for torch.cuda, so this shows the order of the calls and no more."""
    pixels, calls = any_values("u2", (150, 40)), Mock()
    predictor = Predictor(canopy_model, "cpu", "float32")
    expected = predictor.predict(pixels)

    @contextmanager
    def on(stream):
        calls.upload(stream)
        yield

    monkeypatch.setattr(torch.cuda, "Stream", lambda _: "uploads")
    monkeypatch.setattr(torch.cuda, "stream", on)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: calls)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda _, stream: stream.hold())
    monkeypatch.setattr(transfers, "_pinned", lambda like: like.new_empty(like.shape))
    monkeypatch.setattr(engine, "link_to", transfers.CudaLink)
    monkeypatch.setattr(engine, "_CPU_WINDOW", 128)
    found = Predictor(canopy_model, "cpu", "float32").predict(pixels)
    assert np.array_equal(found.classes, expected.classes)
    names, wait = [call[0] for call in calls.mock_calls], "record_event().synchronize"
    window = ["upload", "wait_stream", "hold"] * 2 + ["record_event"]
    assert [name for name in names if name != wait] == 2 * window
    assert names.count(wait) == 2 and names[-1] == wait


def cudnn(x, weight, addend, alpha, bias, stride, padding, dilation, groups):
    """What torch's cudnn_convolution_add_relu is documented in its source to do."""
    y = functional.conv2d(x, weight, bias, stride, padding, dilation, groups)
    assert y.shape == addend.shape
    return (y + alpha * addend).relu()


@pytest.mark.parametrize("kernel", [1, 2, 3, (3, 1)])
@pytest.mark.parametrize("fused", [cudnn, None, lambda *given: cudnn(*given) + 1])
@torch.no_grad()
def test_cudnn_fusion_is_used_only_where_it_agrees(kernel, fused, monkeypatch):
    if fused:  # torch's own has no CPU kernel, which it finds after it has checked the arguments
        monkeypatch.setattr(torch, "cudnn_convolution_add_relu", fused)
    torch.manual_seed(0)
    unit, x = ConvUnit(4, 8, kernel, stride=2).eval(), torch.randn(1, 4, 9, 12)
    conv = fusion.CudnnConv(unit, CPU, torch.float32)
    assert conv.is_fused == (fused is cudnn)
    for addend in (None, unit(x)):
        torch.testing.assert_close(conv(x, addend), unit(x, addend))


def test_running_out_of_memory_frees_the_attempt(canopy_model, monkeypatch):
    predictor, held = Predictor(canopy_model, "cpu", "float32"), []

    def exhausted(x, *_):
        held.append(weakref.ref(x))
        raise torch.OutOfMemoryError("CUDA out of memory")

    pixels = replace(any_values("u2"), nodata=None)
    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError) as caught:
        patch.setattr(predictor, "_network", exhausted)
        predictor.predict(pixels)
    assert caught.value and held[0]() is None
    assert predictor.predict(pixels, np.s_[:8, :8]).classes.all()
