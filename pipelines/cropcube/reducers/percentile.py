"""Percentiles through time, the median among them, by a sorting network along the pixels."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled
from cropcube.reading.kernels import Keys

_CHUNK = 512  # pixels sorted together, so that all their passes stay in the first-level cache


def percentile(stack: Keys, rank: float) -> tuple[Keys, Keys]:
    """NumPy's linear percentile of the keys in each column of (pass, pixel), and their count.

    Halves round up.
    """
    passes, pixels = stack.shape
    keys, counts = np.empty(pixels, np.uint16), np.empty(pixels, np.uint16)
    # Missing keys are 0 and sort first, so where to look depends on a pixel's count alone.
    count = np.arange(passes + 1)
    position = np.minimum(passes - count + (count - 1).clip(0) * rank / 100, passes - 1)
    lower = np.floor(position + 1e-9).astype(np.uint16)
    share = (position - lower).clip(0).astype(np.float32)
    _percentile(stack, _comparators(passes), lower, share, rank == 50, keys, counts)
    return keys, counts


@cache
def _comparators(size: int) -> NDArray[np.int64]:
    """The pairs of Batcher's merge exchange, which sorts any number of values."""
    pairs = []
    top = 1 << max(size - 1, 1).bit_length() - 1
    merge = top
    while merge:
        span, residue, distance = top, 0, merge
        while True:
            pairs += [(i, i + distance) for i in range(size - distance) if i & merge == residue]
            if span == merge:
                break
            span, residue, distance = span // 2, merge, span - merge
        merge //= 2
    return np.array(pairs, np.int64).reshape(-1, 2)


@compiled
def _percentile(
    stack: Keys,
    comparators: NDArray[np.int64],
    lower: Keys,
    share: NDArray[np.float32],
    median: bool,
    keys: Keys,
    counts: Keys,
) -> None:
    passes, pixels = stack.shape
    work = np.zeros((passes + 1, _CHUNK), np.uint16)
    low, high = np.empty(_CHUNK, np.uint16), np.empty(_CHUNK, np.uint16)
    for start in range(0, pixels, _CHUNK):
        out, count = keys[start : start + _CHUNK], counts[start : start + _CHUNK]
        size = len(out)
        count[:] = 0
        for row in range(passes):
            source, target = stack[row][start:], work[row]
            for at in range(size):
                target[at] = source[at]
                count[at] += source[at] != 0
        for pair in range(len(comparators)):
            first, second = work[comparators[pair, 0]], work[comparators[pair, 1]]
            for at in range(size):
                a, b = first[at], second[at]
                first[at], second[at] = min(a, b), max(a, b)
        if median:  # picks by comparison, which vectorises where a look-up does not
            low[:] = high[:] = 0
            for number in range(1, passes + 1):
                first, second = work[lower[number]], work[lower[number] + 1 - number % 2]
                wanted = np.uint16(number)
                for at in range(size):
                    hit, a, b, c, d = count[at] == wanted, first[at], second[at], low[at], high[at]
                    low[at], high[at] = a if hit else c, b if hit else d
            for at in range(size):
                out[at] = (np.uint32(low[at]) + np.uint32(high[at]) + np.uint32(1)) >> 1
        else:
            for at in range(size):
                row = lower[count[at]]
                below, above = np.float64(work[row, at]), np.float64(work[row + 1, at])
                out[at] = int(below + (above - below) * share[count[at]] + 0.5)
