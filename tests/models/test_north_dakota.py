import numpy as np
import pytest
import rasterio

from cropcube_models.accuracy import Accuracy, confusion
from cropcube_models.classes import scheme_named
from cropcube_models.inference.engine import Predictor
from cropcube_models.pixels import Pixels
from cropcube_models.spec import Inputs
from cropcube_models.training.fit import train
from cropcube_models.training.settings import TrainSettings
from cropcube_models.training.sources import ArraySource

CLASSES = scheme_named("cdl-corn-soy")
INPUTS = Inputs(("blue", "green", "red", "nir", "swir1", "swir2"), (None,), "landsat", True)


def blocks(folder):
    for path in sorted(folder.glob("*_sr.tif")):
        with (
            rasterio.open(path) as image,
            rasterio.open(path.with_name(path.name.replace("_sr", "_cdl"))) as labels,
        ):
            pixels = Pixels(image.read()[None], (1e-4,) * 6, (0.0,) * 6, image.nodata)
            yield ArraySource(pixels, CLASSES.encode(labels.read(1)))


@pytest.mark.slow
def test_default_training_meets_its_targets_in_either_precision(shared, tmp_path):
    data = shared / "data" / "north-dakota"
    train(list(blocks(data / "train")), INPUTS, CLASSES, tmp_path, TrainSettings())

    test = list(blocks(data / "test"))
    reference = np.stack([block.classes for block in test])
    exact, reduced = (
        np.stack([predictor.predict(block.image).classes for block in test])
        for predictor in (Predictor(tmp_path, precision=name) for name in ("float32", "auto"))
    )
    accuracy = Accuracy.from_confusion(confusion(reference, reduced, 3), CLASSES.names)
    assert accuracy.overall >= 0.89
    assert accuracy.kappa >= 0.82
    assert (exact != reduced)[exact > 0].mean() <= 0.001
