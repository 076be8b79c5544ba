"""Classifying lone pixels, such as the rows of a table."""

from pathlib import Path

import numpy as np

from cropcube_models.inference.alignment import aligned
from cropcube_models.inference.engine import Prediction, Predictor
from cropcube_models.pixels import Pixels
from cropcube_models.season import Floats

_ROW = 512


def predict_samples(folder: Path, series: Floats, positions: Floats | None = None) -> Prediction:
    """One class for each of (sample, period, band) reflectance, which is NaN where cloudy.

    `positions` are the fractional periods to read. Raises ModelError for a network that cannot do
    without neighbours.
    """
    count, periods, bands = series.shape
    values = np.full((periods, bands, count + -count % _ROW), np.nan, np.float32)
    values[..., :count] = series.transpose(1, 2, 0)
    pixels = Pixels(values.reshape(periods, bands, -1, _ROW), (1.0,) * bands, (0.0,) * bands, None)
    if positions is not None:
        pixels = aligned(pixels, (0, 0), lambda *_: positions)
    found = Predictor(folder, precision="float32", per_pixel=True).predict(pixels)
    return Prediction(found.classes.ravel()[:count], found.confidence.ravel()[:count])
