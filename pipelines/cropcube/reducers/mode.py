"""The most frequent class."""

import numpy as np

from cropcube.compiled import compiled
from cropcube.reading.kernels import Keys
from cropcube.reducers.sorting import Pairs, comparators, sort_chunk, workspace


def mode(stack: Keys) -> tuple[Keys, Keys]:
    """The commonest key in each column of (pass, pixel), the lowest of a tie, and the count."""
    keys, counts = np.zeros((2, stack.shape[1]), np.uint16)
    _mode(stack, comparators(len(stack)), workspace(len(stack)), keys, counts)
    return keys, counts


@compiled
def _mode(stack: Keys, pairs: Pairs, work: Keys, keys: Keys, counts: Keys) -> None:
    chunk = work.shape[1]
    votes, most = np.empty(chunk, np.uint16), np.empty(chunk, np.uint16)
    for start in range(0, len(keys), chunk):
        best = keys[start : start + chunk]
        sort_chunk(stack, start, pairs, work, counts[start : start + chunk])
        for at in range(chunk):
            votes[at] = most[at] = 0
        for row in range(len(stack)):
            before, here = work[row - 1], work[row]  # the spare row of zeros comes before the first
            for at in range(len(best)):
                key, so_far, leader, lead = here[at], votes[at], best[at], most[at]
                now = np.uint16((so_far if key == before[at] else np.uint16(0)) + (key != 0))
                votes[at], most[at], best[at] = now, max(now, lead), key if now > lead else leader
