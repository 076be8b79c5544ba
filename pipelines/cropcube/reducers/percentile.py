"""Percentiles through time, the median among them."""

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled
from cropcube.reading.kernels import Keys
from cropcube.reducers.sorting import Pairs, comparators, sort_chunk, workspace


def percentile(stack: Keys, rank: float) -> tuple[Keys, Keys]:
    """NumPy's linear percentile of the keys in each column of (pass, pixel), and their count.

    Halves round up.
    """
    passes, pixels = stack.shape
    keys, counts = np.empty((2, pixels), np.uint16)
    # Missing keys are 0 and sort first, so where to look depends on a pixel's count alone.
    count = np.arange(passes + 1)
    position = np.minimum(passes - count + (count - 1).clip(0) * rank / 100, passes - 1)
    lower = np.floor(position + 1e-9).astype(np.uint16)
    if rank == 50:
        _median(stack, comparators(passes), workspace(passes), lower, keys, counts)
    else:
        share = (position - lower).clip(0).astype(np.float32)
        _between(stack, comparators(passes), workspace(passes), lower, share, keys, counts)
    return keys, counts


@compiled
def _median(stack: Keys, pairs: Pairs, work: Keys, lower: Keys, keys: Keys, counts: Keys) -> None:
    chunk = work.shape[1]
    for start in range(0, len(keys), chunk):
        out, count = keys[start : start + chunk], counts[start : start + chunk]
        sort_chunk(stack, start, pairs, work, count)
        for at in range(len(out)):
            out[at] = 0
        for number in range(1, len(stack) + 1):
            first, second = work[lower[number]], work[lower[number] + 1 - number % 2]
            wanted = np.uint16(number)
            for at in range(
                len(out)
            ):  # picks by comparison, which vectorises as a look-up does not
                middle = np.uint16(
                    (np.uint32(first[at]) + np.uint32(second[at]) + np.uint32(1)) >> 1
                )
                out[at] |= middle if count[at] == wanted else np.uint16(0)


@compiled
def _between(
    stack: Keys,
    pairs: Pairs,
    work: Keys,
    lower: Keys,
    share: NDArray[np.float32],
    keys: Keys,
    counts: Keys,
) -> None:
    chunk = work.shape[1]
    for start in range(0, len(keys), chunk):
        out, count = keys[start : start + chunk], counts[start : start + chunk]
        sort_chunk(stack, start, pairs, work, count)
        for at in range(len(out)):
            row = lower[count[at]]
            below, above = np.float64(work[row, at]), np.float64(work[row + 1, at])
            out[at] = int(below + (above - below) * share[count[at]] + 0.5)
