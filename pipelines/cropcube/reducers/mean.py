"""The mean through time."""

import numpy as np

from cropcube.compiled import compiled
from cropcube.reading.kernels import Keys

_CHUNK = 2048


@compiled
def mean(stack: Keys) -> tuple[Keys, Keys]:
    """The rounded mean of the keys in each column of (pass, pixel), and their count."""
    keys, counts = np.empty(stack.shape[1], np.uint16), np.zeros(stack.shape[1], np.uint16)
    total = np.empty(_CHUNK, np.uint32)
    for start in range(0, len(keys), _CHUNK):
        out, count = keys[start : start + _CHUNK], counts[start : start + _CHUNK]
        total[:] = 0
        for row in range(len(stack)):
            source = stack[row][start:]
            for at in range(len(out)):
                total[at] += source[at]
                count[at] += source[at] != 0
        for at in range(len(out)):
            out[at] = np.int32(np.float64(total[at]) / np.float64(max(count[at], 1)) + 0.5)
    return keys, counts
