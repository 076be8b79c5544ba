"""The observation with the highest NDVI."""

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled
from cropcube.reading.kernels import Keys


@compiled
def greenest(stack: Keys, red: int, nir: int, units: NDArray[np.float64]) -> tuple[Keys, Keys]:
    """From (band, pass, pixel), all bands of the greenest pass that has them all, and the count.

    `units` holds each band's gain and offset from key to reflectance. The earliest of a tie wins.
    """
    bands, passes, pixels = stack.shape
    keys, counts = np.zeros((bands, pixels), np.uint16), np.zeros(pixels, np.uint16)
    highest = np.full(pixels, -np.inf)
    for row in range(passes):
        for at in range(pixels):
            whole = True
            for band in range(bands):
                whole &= stack[band, row, at] != 0
            if not whole:
                continue
            low = stack[red, row, at] * units[red, 0] + units[red, 1]
            high = stack[nir, row, at] * units[nir, 0] + units[nir, 1]
            # Over water and shadow reflectance can be negative, and the ratio then means nothing.
            ndvi = (high - low) / (high + low) if low >= 0 and high > 0 else -2.0
            counts[at] += 1
            if ndvi > highest[at]:
                highest[at] = ndvi
                for band in range(bands):
                    keys[band, at] = stack[band, row, at]
    return keys, counts
