"""The observation nearest to all the others."""

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled
from cropcube.reading.kernels import Keys

_CHUNK = 256


@compiled
def medoid(stack: Keys, units: NDArray[np.float64]) -> tuple[Keys, Keys]:
    """From (band, pass, pixel), the pass with the least summed Euclidean distance to the others.

    Only passes with every band take part, and are counted. The earliest of a tie wins.
    """
    bands, passes, pixels = stack.shape
    keys, counts = np.zeros((bands, pixels), np.uint16), np.zeros(pixels, np.uint16)
    whole, totals = np.empty((passes, _CHUNK)), np.empty((passes, _CHUNK))
    squares = np.empty(_CHUNK)
    for start in range(0, pixels, _CHUNK):
        size = min(_CHUNK, pixels - start)
        whole[:], totals[:] = 1.0, 0.0
        for row in range(passes):
            for band in range(bands):
                source = stack[band, row][start:]
                for at in range(size):
                    whole[row, at] *= source[at] != 0
            for other in range(row):
                squares[:] = 0
                for band in range(bands):
                    first, second = stack[band, row][start:], stack[band, other][start:]
                    gain = units[band, 0]
                    for at in range(size):
                        squares[at] += (
                            (np.float64(first[at]) - np.float64(second[at])) * gain
                        ) ** 2
                for at in range(size):
                    squares[at] = np.sqrt(squares[at]) * whole[row, at] * whole[other, at]
                for at in range(size):
                    totals[row, at] += squares[at]
                for at in range(size):
                    totals[other, at] += squares[at]
        for at in range(size):
            best = -1
            for row in range(passes):
                if whole[row, at]:
                    counts[start + at] += 1
                    if best < 0 or totals[row, at] < totals[best, at]:
                        best = row
            for band in range(bands if best >= 0 else 0):
                keys[band, start + at] = stack[band, best, start + at]
    return keys, counts
