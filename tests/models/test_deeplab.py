"""The cropland network, its ImageNet weights and its patches."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import timm
import torch
from numpy.testing import assert_array_equal
from safetensors.torch import load_file, save_file
from segmentation_models_pytorch.encoders import get_encoder

from cropcube_models.classes import scheme_named
from cropcube_models.errors import ModelError
from cropcube_models.features import Features
from cropcube_models.inference.engine import Predictor
from cropcube_models.inference.windows import squares, whole, with_halo
from cropcube_models.inputs import Inputs
from cropcube_models.networks import ARCHITECTURES, Schedule
from cropcube_models.networks.deeplab import Attention
from cropcube_models.networks.mobilenet import MobileNet
from cropcube_models.pixels import Pixels
from cropcube_models.spec import Normalisation, read_spec, write_spec
from cropcube_models.training.aerial import AerialBatches
from cropcube_models.training.balance import best_shifts
from cropcube_models.training.fit import train
from cropcube_models.training.imagenet import find_weights, for_bands, load_imagenet
from cropcube_models.training.loop import Share
from cropcube_models.training.sample import draw_sample
from cropcube_models.training.settings import TrainSettings
from cropcube_models.training.sources import ArraySource

ENCODER, BINARY = "tu-mobilenetv2_100", scheme_named("binary")


def unnamed(count, periods=1):
    return Inputs(tuple(f"band{n}" for n in range(count)), (None,) * periods, None, False)


def checkers(shape, seed=0, bands=3):
    """Squares of 32 px, whose class shows in the last band alone."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, 3, (shape[0] // 32 + 1, shape[1] // 32 + 1), np.uint8)
    labels = labels.repeat(32, 0).repeat(32, 1)[: shape[0], : shape[1]]
    values = rng.integers(100, 110, (1, bands, *shape), np.uint8)
    values[0, -1] = 80 * labels
    return ArraySource(Pixels(values, (1 / 255,) * bands, (0.0,) * bands, None), labels)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """Random weights in the layout of timm's own files, and the classifier that they are of."""
    torch.manual_seed(0)
    classifier = timm.create_model("mobilenetv2_100", bn_momentum=1.0)
    with torch.no_grad():
        classifier(torch.randn(2, 3, 96, 96))
    path = tmp_path_factory.mktemp("weights") / "mobilenet.safetensors"
    save_file(classifier.state_dict(), path)
    return path


def test_the_model_is_within_the_size_of_the_paper():
    architecture = ARCHITECTURES["deeplab-se"]
    tensors = architecture.build(5, 6, architecture.settings).state_dict().values()
    assert sum(each.numel() * each.element_size() for each in tensors) < 22.85e6


@torch.no_grad()
def test_the_encoder_computes_what_the_library_s_does_whatever_other_bands_hold(weights):
    theirs = get_encoder(ENCODER, weights=None, output_stride=16).eval()
    assert not theirs.model.load_state_dict(load_file(weights), strict=False).missing_keys
    inputs = Inputs(("nir", "blue", "green", "red"), (None,), None, True)
    ours = MobileNet(ENCODER, 5, partial(load_imagenet, weights, inputs)).eval()
    x = torch.randn(1, 5, 160, 224)
    expected = theirs(x[:, [3, 2, 1]])
    for strip in (None, 16):
        shallow, deep = ours(x, strip)
        torch.testing.assert_close(shallow, expected[2], atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(deep, expected[-1], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("bands", "periods"), [(1, 1), (2, 1), (3, 1), (4, 1), (6, 2)])
def test_a_grey_image_excites_the_filters_alike_for_any_bands(bands, periods):
    filters = torch.randn(8, 3, 3, 3)
    spread = for_bands(filters, unnamed(bands, periods))
    assert spread.shape[1] == periods * (bands + 1)
    torch.testing.assert_close(spread.sum(dim=1), filters.sum(dim=1))


def test_wrong_weights_are_refused(tmp_path):
    save_file(timm.create_model("resnet10t").state_dict(), tmp_path / "other.safetensors")
    (tmp_path / "text.safetensors").write_text("<html>")
    for name, cause in (("other", "does not fit the encoder"), ("text", "not a safetensors")):
        load = partial(load_imagenet, tmp_path / f"{name}.safetensors", unnamed(3))
        with pytest.raises(ModelError, match=f"{name}.safetensors .*{cause}"):
            MobileNet(ENCODER, 4, load)
    with pytest.raises(ModelError, match="do not exist"):
        find_weights(str(tmp_path / "absent.safetensors"))
    with pytest.raises(ModelError, match="no ImageNet encoder"):
        TrainSettings("compact", weights="none").suited(unnamed(3))


@torch.no_grad()
def test_attention_is_the_paper_s_where_the_pooling_covers_the_image():
    attention, x = Attention(8, 16), torch.randn(2, 8, 10, 8)
    mean, most = x.mean(dim=(2, 3), keepdim=True), x.amax(dim=(2, 3), keepdim=True)
    expected = x * torch.sigmoid(attention.excite(mean) + attention.excite(most))
    torch.testing.assert_close(attention(x), expected)


@torch.no_grad()
def test_attention_does_not_see_the_far_side_of_a_window():
    attention, x = Attention(8, 16), torch.randn(1, 8, 4, 64)
    torch.testing.assert_close(attention(x)[..., :20], attention(x[..., :32])[..., :20])


def test_tiles_of_whole_windows_give_the_map_of_the_whole_image(random_model, fields):
    folder = random_model("deeplab-se")
    write_spec(folder, replace(read_spec(folder), window=64, halo=32))
    predictor, pixels = Predictor(folder), fields(150, 200).image
    expected, found = predictor.predict(pixels).confidence, np.zeros(pixels.shape, np.uint8)
    for tile in squares(whole(pixels.shape), 128):
        outer, core = with_halo(tile, pixels.shape, 32, 32)
        found[tile] = predictor.predict(pixels.crop(outer), core).confidence
    assert_array_equal(found, expected)
    assert len(np.unique(expected)) > 5


def test_the_other_networks_map_without_the_segmentation_libraries(random_model):
    script = (
        "import sys, pathlib; from cropcube_models.inference.engine import Predictor;"
        f"Predictor(pathlib.Path({str(random_model())!r}));"
        "print({'timm', 'torchvision', 'segmentation_models_pytorch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_balancing_undoes_a_bias_towards_one_class():
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 3, 100_000, np.uint8)
    logits = np.float32([rng.normal(3.0 - 2 * labels, 1) + 0.7, np.zeros(len(labels))])
    assert np.diff(best_shifts(logits, labels)) == pytest.approx(0.7, abs=0.11)


def test_tiles_are_held_out_whole():
    sources = [checkers((512, 512), seed) for seed in range(12)]
    sample = draw_sample(sources, unnamed(3), BINARY, TrainSettings("deeplab-se"))
    assert [block.labels.shape for block in sample.validation] == [(512, 512)]
    assert sample.validation[0].source not in {block.source for block in sample.training}


@pytest.mark.parametrize("shape", [(300, 300), (40, 150)])
def test_patches_keep_their_labels_through_zooms_and_turns(shape):
    settings = TrainSettings("deeplab-se", validation_fraction=0)
    blocks = draw_sample([checkers(shape, bands=1)], unnamed(1), BINARY, settings).training
    features = Features(unnamed(1), Normalisation((120 / 255,), (10 / 255,)), False)
    batches = AerialBatches(blocks, features, Schedule(10, 4, 64, 0.1, settling=0.2), 0)
    for step in range(10):
        x, targets = batches.draw(step, torch.device("cpu"), Share())
        labelled = targets >= 0
        assert ((x[:, 0] > 0) == targets)[labelled].float().mean() > 0.97
        assert_array_equal(labelled, x[:, 1] > 0.5)


def test_a_fourth_band_is_learnt_and_an_interrupted_run_ends_the_same(weights, tmp_path):
    settings = TrainSettings("deeplab-se", 30, batch=4, patch=64, learning_rate=0.02)
    settings = replace(settings, weights=str(weights), checkpoint_every=25, validation_fraction=0)
    job = [checkers((120, 120), seed, 4) for seed in range(4)], unnamed(4), BINARY

    def stop(step, *_):
        if step == 30:
            raise KeyboardInterrupt

    steps = []
    with pytest.raises(KeyboardInterrupt):
        train(*job, tmp_path / "a", settings, checkpoint=tmp_path / "c", progress=stop)
    train(
        *job,
        tmp_path / "a",
        settings,
        checkpoint=tmp_path / "c",
        progress=lambda *s: steps.append(s),
    )
    train(*job, tmp_path / "b", settings)
    assert len(steps) == 5
    assert (tmp_path / "a/model.safetensors").read_bytes() == (
        tmp_path / "b/model.safetensors"
    ).read_bytes()
    unseen = checkers((96, 96), 9, 4)
    assert (Predictor(tmp_path / "a").predict(unseen.image).classes == unseen.classes).mean() > 0.85
