"""The most frequent class."""

import numpy as np

from cropcube.compiled import compiled
from cropcube.reading.kernels import Keys


@compiled
def mode(stack: Keys) -> tuple[Keys, Keys]:
    """The commonest key in each column of (pass, pixel), the lowest of a tie, and the count."""
    keys, counts = np.zeros(stack.shape[1], np.uint16), np.zeros(stack.shape[1], np.uint16)
    votes = np.zeros(2**16, np.int32)
    for at in range(stack.shape[1]):
        best, most = np.int64(0), 0
        for row in range(len(stack)):
            key = np.int64(stack[row, at])
            if key:
                votes[key] += 1
                counts[at] += 1
                if votes[key] > most or (votes[key] == most and key < best):
                    best, most = key, votes[key]
        for row in range(len(stack)):
            votes[stack[row, at]] = 0
        keys[at] = best
    return keys, counts
