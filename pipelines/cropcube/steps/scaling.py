"""Whether imagery is on the scale that a model learnt. If not, the map is confident and wrong."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.reading.images import Image
from cropcube.space.grid import shape_of
from cropcube.space.windows import Window
from cropcube_models.spec import Normalisation

_PROBE, _PROBES = 64, 32


def probe(image: Image, windows: Sequence[Window]) -> NDArray[np.float64]:
    """Reflectance as (observation, band), from small squares scattered over the windows."""
    rng, squares = np.random.default_rng(0), set()
    for number in rng.integers(len(windows), size=_PROBES):
        top, left, bottom, right = astuple(windows[number])
        row, col = rng.integers((top, left), (bottom, right)).tolist()
        squares |= {*Window(row, col, row + 1, col + 1).tiles(_PROBE, shape_of(image.grid))}
    samples = []
    for pixels in map(image.read, squares):
        values = np.moveaxis(pixels.values, 1, -1)[pixels.valid()]
        samples.append(values[values.any(axis=1)] * pixels.scale + pixels.offset)
    return np.concatenate(samples)


def check_scale(found: NDArray[np.float64], learnt: Normalisation, *, guessed: bool) -> None:
    """Raise InputError if probed reflectance is far from what was learnt.

    Cloud, snow, water and desert move some bands or some pixels; a wrong scale moves them all.
    Where the scaling was `guessed`, the milder shift of a forgotten offset is refused too.
    """
    if not len(found):
        return
    mean, std = np.array(learnt.mean), np.array(learnt.std)
    low, high = np.percentile(found, [5, 95], axis=0)
    too_bright = ((low > mean + 3 * std) & (low > 3 * mean)).all()
    too_dark = (high < mean / 4).mean() > 0.8
    lifted = (low > mean + 2 * std).sum() >= 2 and (low > mean - std).all()
    if too_bright or too_dark or (guessed and lifted):
        raise InputError(
            f"its reflectance reads as about {np.median(found):.3g} where the model's data have "
            f"about {mean.mean():.3g}; give --scale and --offset to say how the rasters are stored "
            "(0.0000275 and -0.2 for raw Landsat Collection 2, 0.0001 and 0 for x 10,000)"
        )
