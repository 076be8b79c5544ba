"""The observation nearest to all the others."""

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled, prefetch
from cropcube.reading.kernels import Keys

_CHUNK = 128


@compiled
def medoid(stack: Keys, units: NDArray[np.float64]) -> tuple[Keys, Keys]:
    """From (band, pass, pixel), the pass with the least summed Euclidean distance to the others.

    Only passes with every band take part, and are counted. The earliest of a tie wins.
    """
    bands, passes, pixels = stack.shape
    keys, counts = np.zeros((bands, pixels), np.uint16), np.zeros(pixels, np.uint16)
    values, squares = np.zeros((passes, bands, _CHUNK)), np.empty(_CHUNK)
    whole, totals = np.empty((passes, _CHUNK), np.bool_), np.empty((passes, _CHUNK))
    for start in range(0, pixels, _CHUNK):
        size = min(_CHUNK, pixels - start)
        held = 0  # passes with a whole pixel in the chunk: under cloud, few
        for row in range(passes):
            has, total = whole[held], totals[held]
            for at in range(_CHUNK):
                has[at], total[at] = at < size, 0.0
            for band in range(bands):
                source, target = stack[band, row][start:], values[held, band]
                prefetch(source, 2 * _CHUNK)
                for at in range(size):
                    target[at] = source[at]
                    has[at] &= source[at] != 0
            seen = False
            for at in range(_CHUNK):
                seen |= has[at]
            if not seen:
                continue
            for other in range(held):
                for at in range(_CHUNK):
                    squares[at] = 0
                for band in range(bands):
                    first, second, gain = values[held, band], values[other, band], units[band, 0]
                    for at in range(_CHUNK):
                        squares[at] += ((first[at] - second[at]) * gain) ** 2
                its, its_total = whole[other], totals[other]
                for at in range(_CHUNK):
                    distance = np.sqrt(squares[at]) * (has[at] & its[at])
                    total[at] += distance
                    its_total[at] += distance
            held += 1
        for at in range(size):
            best, least = -1, np.inf
            for slot in range(held):
                counts[start + at] += whole[slot, at]
                if whole[slot, at] & (totals[slot, at] < least):
                    best, least = slot, totals[slot, at]
            for band in range(bands if best >= 0 else 0):
                keys[band, start + at] = values[best, band, at]
    return keys, counts
