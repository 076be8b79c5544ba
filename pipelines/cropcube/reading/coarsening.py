"""Reading onto a coarser grid: how many samples a pixel gets, and what they come to."""

import math

import numpy as np

from cropcube.reading.kernels import Keys
from cropcube.reducers.mean import mean
from cropcube.reducers.mode import mode

# The most source pixels under one window. With its index, a canvas this big takes about 100 MB.
MOST_SOURCE_PIXELS = 2**23


def samples_a_side(ratio: float) -> int:
    """Samples along a target pixel that is `ratio` source pixels wide: a whole number for each."""
    across = max(1, math.ceil(ratio - 1e-6))
    return across * math.ceil(3 / across)


def coarsen(fine: Keys, shape: tuple[int, int], factor: int, categorical: bool) -> Keys:
    """The mean or the mode of each square of samples, flattened; missing if most of them are."""
    squares = fine.reshape(shape[0], factor, shape[1], factor).transpose(1, 3, 0, 2)
    samples = np.ascontiguousarray(squares).reshape(factor**2, -1)
    keys, counts = (mode if categorical else mean)(samples)
    keys[counts < factor**2 / 2] = 0
    return keys
