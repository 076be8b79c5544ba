"""Sorting each pixel's passes, by a network that runs along the pixels."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled, prefetch
from cropcube.reading.kernels import Keys

Pairs = NDArray[np.int64]


def workspace(passes: int) -> Keys:
    """Zeros for a chunk of pixels, with a spare row: small enough for the first-level cache."""
    pixels = 512 if passes < 24 else 256
    memory = np.zeros((passes + 1) * pixels + 32, np.uint16)
    start = -memory.ctypes.data % 64 // 2  # a store across two cache lines takes twice as long
    return memory[start : start + (passes + 1) * pixels].reshape(-1, pixels)


@cache
def comparators(size: int) -> Pairs:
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
def sort_chunk(stack: Keys, start: int, pairs: Pairs, work: Keys, count: Keys) -> None:
    """Sort the pixels from `start` into `work`, one for each `count` of the keys that are not 0."""
    for at in range(len(count)):
        count[at] = 0
    for row in range(len(stack)):
        source, target = stack[row][start:], work[row]
        for at in range(len(target), 2 * len(target), 32):  # the processor follows only a few rows
            prefetch(source, at)
        for at in range(len(count)):
            target[at] = source[at]
            count[at] += source[at] != 0
    for pair in range(len(pairs)):
        first, second = work[pairs[pair, 0]], work[pairs[pair, 1]]
        for at in range(len(first)):
            a, b = first[at], second[at]
            first[at], second[at] = min(a, b), max(a, b)
