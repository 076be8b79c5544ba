from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

from cropcube_models.errors import ModelError
from cropcube_models.inference.engine import Predictor, decide
from cropcube_models.inference.windows import with_halo
from cropcube_models.spec import WEIGHTS_FILE, read_spec
from cropcube_models.weights import load_network


@pytest.fixture(scope="module")
def folder(random_model):
    return random_model()


@pytest.fixture(scope="module")
def predictor(folder):
    return Predictor(folder, "cpu", "float32")


def cloudy(source):
    values = source.image.values.copy()
    values[0, 1, 10:60, 20:90] = -9999
    values[1, :, 40:80, 70:] = -9999
    return replace(source.image, values=values)


def one_pass(folder, pixels):
    """Probabilities from the unfused network on the whole image, and where there are data."""
    spec = read_spec(folder)
    mean, std = (np.reshape(part, (3, 1, 1)) for part in vars(spec.normalisation).values())
    valid = (pixels.values != -9999).all(axis=1, keepdims=True)
    x = np.concatenate([(pixels.values * 1e-4 - mean) / std * valid, valid], axis=1)
    rows, columns = pixels.shape
    padding = ((0, 0), (0, -rows % spec.stride), (0, -columns % spec.stride))
    x = np.pad(x.reshape(-1, rows, columns), padding)
    with torch.no_grad():
        logits = load_network(folder, spec)(torch.tensor(x[None], dtype=torch.float32))
    return logits[0, :, :rows, :columns].softmax(dim=0).numpy(), valid.any(axis=(0, 1))


def assert_same_map(classes, confidence, probabilities, has_data):
    ranked = np.sort(probabilities, axis=0)
    clear = ranked[-1] - ranked[-2] > 1e-4  # the order of float32 additions may break a tie
    assert clear.mean() > 0.99
    assert np.array_equal(classes[clear], ((probabilities.argmax(axis=0) + 1) * has_data)[clear])
    assert np.abs(confidence - 100 * ranked[-1] * has_data).max() < 0.51


@pytest.mark.parametrize(
    ("shape", "tile"), [((100, 130), 32), ((203, 190), 75), ((600, 601), 601), ((5, 3), 512)]
)
def test_tiles_from_three_threads_equal_one_pass(folder, predictor, fields, shape, tile):
    pixels = cloudy(fields(*shape))
    classes, confidence = np.full((2, *shape), 255, np.uint8)

    def map_tile(corner):
        core = tuple(slice(at, min(at + tile, n)) for at, n in zip(corner, shape, strict=True))
        read, inside = with_halo(core, shape, predictor.spec.halo, predictor.spec.stride)
        result = predictor.predict(pixels.crop(read), inside)
        classes[core], confidence[core] = result.classes, result.confidence

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(map_tile, product(*(range(0, n, tile) for n in shape))))
    assert_same_map(classes, confidence, *one_pass(folder, pixels))


def test_resunet_equals_one_pass(random_model, fields):
    folder, pixels = random_model("resunet"), cloudy(fields(100, 130))
    result = Predictor(folder, "cpu", "float32").predict(pixels)
    assert_same_map(result.classes, result.confidence, *one_pass(folder, pixels))


def test_only_pixels_missing_in_every_period_are_no_data(predictor, fields):
    result = predictor.predict(cloudy(fields(100, 130)))
    expected = np.zeros((100, 130), bool)
    expected[40:60, 70:90] = True
    assert np.array_equal(result.classes == 0, expected)
    assert np.array_equal(result.confidence == 0, expected)


def test_an_empty_tile_never_reaches_the_network(predictor, fields, monkeypatch):
    pixels = fields(64, 64).image
    pixels.values[:, :, :32] = -9999
    monkeypatch.setattr(predictor, "_network", None)
    assert not predictor.predict(pixels, np.s_[:32, :]).classes.any()


def test_storage_does_not_change_the_map(predictor, fields):
    pixels = cloudy(fields(100, 130))
    missing = pixels.values == -9999
    frozen = pixels.values.copy()
    frozen.flags.writeable = False
    shifted = np.where(missing, 0, pixels.values + 2000).astype(np.uint16)
    expected = predictor.predict(pixels).classes
    for other in (
        replace(pixels, values=np.where(missing, np.nan, pixels.values / 1e4), scale=(1,) * 3),
        replace(pixels, values=shifted, offset=(-0.2,) * 3, nodata=0),
        replace(pixels, values=np.where(missing, -3.4e38, frozen).astype("f4"), nodata=-3.4e38),
        replace(pixels, values=frozen),
        replace(pixels, values=frozen.astype(">i2")),
        replace(pixels, values=frozen[:, ::-1].copy()[:, ::-1]),
    ):
        assert (predictor.predict(other).classes != expected).sum() <= 1


@pytest.mark.parametrize("count", [2, 5, 255])
def test_decide_equals_argmax_and_softmax(count):
    logits = torch.randint(-3, 4, (count, 20, 30), generator=torch.manual_seed(0)).float()
    logits[::2] *= -1  # ties, and zeros of both signs
    classes, percent = decide(logits.clone()).numpy()
    assert np.array_equal(classes, logits.numpy().argmax(axis=0) + 1)
    expected = (100 * logits.softmax(dim=0).amax(dim=0)).clamp(min=1).numpy()
    assert np.abs(percent - expected).max() < 0.51


def test_mistakes_name_their_cause(folder, predictor, fields):
    pixels = fields(8, 8).image
    with pytest.raises(ModelError, match=r"takes 2 period.* has 1 of 3"):
        predictor.predict(replace(pixels, values=pixels.values[:1]))
    for options, cause in [
        ({"device": "tpu"}, "no device 'tpu'"),
        ({"device": "cuda:99"}, "torch sees"),
        ({"precision": "half"}, "no precision"),
        ({"threads": 0}, "1 or more"),
    ]:
        with pytest.raises(ModelError, match=cause):
            Predictor(folder, **options)


def test_damaged_or_foreign_weights(folder, random_model):
    other = random_model("resunet")
    for content in (
        (other / WEIGHTS_FILE).read_bytes()[:-100],
        (folder / WEIGHTS_FILE).read_bytes(),
    ):
        (other / WEIGHTS_FILE).write_bytes(content)
        with pytest.raises(ModelError, match="damaged or does not belong"):
            Predictor(other)
