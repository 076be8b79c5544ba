"""The observation with the highest NDVI."""

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled
from cropcube.reading.kernels import Keys

_CHUNK = 1024


@compiled
def greenest(stack: Keys, red: int, nir: int, units: NDArray[np.float64]) -> tuple[Keys, Keys]:
    """From (band, pass, pixel), all bands of the greenest pass that has them all, and the count.

    `units` holds each band's gain and offset from key to reflectance. The earliest of a tie wins.
    """
    bands, passes, pixels = stack.shape
    keys, counts = np.zeros((bands, pixels), np.uint16), np.zeros(pixels, np.uint16)
    highest, taken = np.empty(_CHUNK), np.empty(_CHUNK, np.bool_)
    (red_gain, red_offset), (nir_gain, nir_offset) = units[red], units[nir]
    for start in range(0, pixels, _CHUNK):
        count = counts[start : start + _CHUNK]
        highest[:] = -np.inf
        for row in range(passes):
            taken[:] = True
            for band in range(bands):
                source = stack[band, row][start:]
                for at in range(len(count)):
                    taken[at] &= source[at] != 0
            reds, nirs = stack[red, row][start:], stack[nir, row][start:]
            for at in range(len(count)):
                low, high = reds[at] * red_gain + red_offset, nirs[at] * nir_gain + nir_offset
                # Over water and shadow reflectance can be negative, and a ratio then means nothing.
                ndvi = (high - low) / (high + low) if (low >= 0) & (high > 0) else -2.0
                count[at] += taken[at]
                taken[at] &= ndvi > highest[at]
                highest[at] = ndvi if taken[at] else highest[at]
            for band in range(bands):
                source, target = stack[band, row][start:], keys[band][start:]
                for at in range(len(count)):
                    new, old = source[at], target[at]
                    target[at] = new if taken[at] else old
    return keys, counts
