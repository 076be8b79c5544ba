"""The paper's recipe, fine-tuning, and classes from labels."""

import numpy as np
import pytest
import torch

from cropcube_models.classes import custom_scheme, scheme_named
from cropcube_models.errors import ModelError
from cropcube_models.features import Features
from cropcube_models.inference.engine import Predictor
from cropcube_models.inputs import Inputs
from cropcube_models.label_scheme import scheme_of_labels
from cropcube_models.pixels import Pixels
from cropcube_models.spec import Normalisation
from cropcube_models.training.fit import train
from cropcube_models.training.optimiser import Optimiser, rate_at
from cropcube_models.training.settings import TrainSettings

CLASSES = scheme_named("cdl-corn-soy")


def test_the_paper_preset_has_the_published_numbers(inputs):
    settings = TrainSettings(preset="paper").suited(inputs)
    schedule = settings.schedule
    assert (settings.arch, schedule.steps, schedule.patch) == ("resunet", 500_000, 256)
    assert [settings.for_years(n).schedule.batch for n in (1, 2, 3)] == [32, 64, 128]
    assert rate_at(0, schedule) == 1e-4
    assert rate_at(150_000, schedule) == pytest.approx(1e-4 / 8)


def test_its_optimiser_equals_torchs_adam():
    torch.manual_seed(0)
    ours, theirs, x = torch.nn.Conv2d(2, 3, 3), torch.nn.Conv2d(2, 3, 3), torch.randn(4, 2, 8, 8)
    theirs.load_state_dict(ours.state_dict())
    optimiser = Optimiser(ours, torch.float32, "caffe")
    adam = torch.optim.Adam(theirs.parameters(), 0.01, weight_decay=5e-4)
    for step in range(20):
        for network in (ours, theirs):
            network(x).square().mean().backward()
        optimiser.update(step, 0.01)
        adam.step()
        adam.zero_grad()
    torch.testing.assert_close(ours.weight, theirs.weight)


def test_canopy_features_hide_the_soil_of_a_crop_but_not_of_bare_land():
    inputs = Inputs(("red", "nir"), (None, None), None, True)
    features = Features(inputs, Normalisation((0.1, 0.3), (0.1, 0.1)), canopy=True)

    def seen(*periods):
        pixels = Pixels(np.reshape(periods, (2, 2, 1, 1)), (1, 1), (0, 0), None)
        return features.whole(pixels, torch.device("cpu"))

    dark, bright, leaves = (0.1, 0.15), (0.2, 0.3), (0.03, 0.5)
    torch.testing.assert_close(seen(dark, leaves), seen(bright, leaves))
    assert (seen(dark, dark) - seen(bright, bright)).abs().max() > 1


def test_fine_tuning_adds_a_class_and_keeps_the_others(fields, inputs, tmp_path):
    quick, source = TrainSettings(steps=60, batch=4, patch=32), fields(120, 120)
    train([source], inputs, CLASSES, tmp_path / "base", quick)
    away = fields(120, 120, seed=1)
    away.classes[:, 60:][away.classes[:, 60:] == 3] = 4
    away.image.values[:, 1][:, away.classes == 4] += 2500
    truth = away.classes.copy()
    away.classes[np.random.default_rng(0).random(truth.shape) > 80 / truth.size] = 0
    wider = custom_scheme({"corn": [1], "soybean": [5], "other": [], "rice": [3]})
    train([away], inputs, wider, tmp_path / "tuned", TrainSettings(batch=4), base=tmp_path / "base")
    found = Predictor(tmp_path / "tuned").predict(away.image).classes
    assert min((found == truth)[truth == number].mean() for number in range(1, 5)) > 0.85
    with pytest.raises(ModelError, match="cannot drop one"):
        train([source], inputs, CLASSES, tmp_path / "less", quick, base=tmp_path / "tuned")


def test_labels_imply_their_classes():
    assert scheme_of_labels(np.array(["other", "soybean", "corn", "", "?"])) == CLASSES
    scheme = scheme_of_labels(np.array(["小麦", "玉米", "玉米", "Maize", "其他", "wheat", "小麦"]))
    assert scheme.names == ("玉米", "小麦", "其他")
    with pytest.raises(ModelError, match="no code in a label raster"):
        scheme.require_codes()
    numbered = scheme_of_labels(np.array(["176", "5", "1"]))
    assert numbered.encode(np.array([1, 5, 176, 9])).tolist() == [1, 2, 3, 0]
    with pytest.raises(ModelError, match="name 1 class"):
        scheme_of_labels(np.array(["corn", "Maize"]))
