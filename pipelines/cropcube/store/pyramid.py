"""A raster of bytes and its overviews as DEFLATE blocks, made in one pass and on every core.

GDAL's COG driver reads the whole raster again for each level, and takes a mode on one core.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from os import cpu_count
from tempfile import SpooledTemporaryFile
from threading import Lock

import numpy as np
from imagecodecs import deflate_encode
from numpy.typing import NDArray

from cropcube.space.windows import Window
from cropcube.store.tiff import Level

BLOCK = 512
_DEPTH = 3  # levels that a thread makes of what it has read
_SIDE = BLOCK << (_DEPTH - 1)
_EFFORT = 5  # libdeflate takes a fifth longer than at 1, and class maps come out a third smaller
_IN_MEMORY = 2**26  # bytes of blocks; more wait on the disk
_MOST_THREADS = 8

Bytes = NDArray[np.uint8]
Halve = Callable[[Bytes, Bytes, Bytes, Bytes], Bytes]


def commonest(a: Bytes, b: Bytes, c: Bytes, d: Bytes) -> Bytes:
    """Of the values that are not 0; in a tie, the first. Products run faster than `where`."""
    found = a * _ones((a == b) | (a == c) | (a == d))
    for other in (b * _ones((b == c) | (b == d)), c * _ones(c == d), a, b, c, d):
        found += other * _ones(found == 0)
    return found


def mean(a: Bytes, b: Bytes, c: Bytes, d: Bytes) -> Bytes:
    """Of the values that are not 0, rounded."""
    count = _ones(a > 0) + _ones(b > 0) + _ones(c > 0) + _ones(d > 0)
    total = a.astype(np.uint16) + b + c + d + (count >> 1)
    return (total.astype(np.float32) / (count + _ones(count == 0))).astype(np.uint8)


@contextmanager
def pyramid(
    read: Callable[[Window], Bytes], shape: tuple[int, int], halve: Halve
) -> Iterator[list[Level]]:
    """The raster, then overviews down to one block. `read` is called from several threads."""
    shapes = [shape]
    while max(shapes[-1]) > BLOCK:
        shapes.append(_shrunk(shapes[-1], 1))
    # For each block of each level, its start in the spool and its size.
    spans = [np.zeros((*_shrunk(each, BLOCK.bit_length() - 1), 2), np.int64) for each in shapes]
    lock, threads = Lock(), min(cpu_count() or 1, _MOST_THREADS)
    with SpooledTemporaryFile(_IN_MEMORY) as spool:

        def work(read: Callable[[Window], Bytes], first: int, rest: Bytes, window: Window) -> None:
            values, top, left = read(window), window.top, window.left
            for level in range(first, min(first + _DEPTH, len(shapes))):
                for part in Window.whole(values.shape).tiles(BLOCK, values.shape):
                    block = _compressed(values[part.slices])
                    place = (top + part.top) // BLOCK, (left + part.left) // BLOCK
                    with lock:
                        spans[level][place] = spool.tell(), spool.write(block)
                values, top, left = _halved(values, halve), top // 2, left // 2
            if first + _DEPTH < len(shapes):
                rest[top : top + values.shape[0], left : left + values.shape[1]] = values

        def block(table: NDArray[np.int64], number: int) -> bytes:
            spool.seek(int(table[number, 0]))
            return spool.read(int(table[number, 1]))

        with ThreadPoolExecutor(threads) as pool:
            for first in range(0, len(shapes), _DEPTH):
                rest = np.zeros(_shrunk(shapes[first], _DEPTH), np.uint8)
                windows = Window.whole(shapes[first]).tiles(_SIDE, shapes[first])
                list(pool.map(partial(work, read, first, rest), windows))
                read = partial(_part, rest)
        tables = [each.reshape(-1, 2) for each in spans]
        yield [
            Level(size, table[:, 1].tolist(), partial(block, table))
            for size, table in zip(shapes, tables, strict=True)
        ]


def _part(values: Bytes, window: Window) -> Bytes:
    return values[window.slices]


def _shrunk(shape: tuple[int, int], halvings: int) -> tuple[int, int]:
    return math.ceil(shape[0] / 2**halvings), math.ceil(shape[1] / 2**halvings)


def _halved(values: Bytes, halve: Halve) -> Bytes:
    height, width = _shrunk(values.shape, 1)
    pairs = _padded(values, (2 * height, 2 * width)).view("<u2")
    half, step = np.empty((height, width), np.uint8), max(2**17 // width, 1)  # stays in cache
    for top in range(0, height, step):
        upper, lower = (pairs[2 * top + row : 2 * (top + step) : 2] for row in (0, 1))
        corners = (upper, upper >> 8, lower, lower >> 8)
        half[top : top + step] = halve(*(each.astype(np.uint8) for each in corners))
    return half


def _compressed(values: Bytes) -> bytes:
    block = _padded(values, (BLOCK, BLOCK))
    return bytes(deflate_encode(block.tobytes(), _EFFORT)) if block.max() else _empty()


@cache
def _empty() -> bytes:
    """Written like any other block, since only GDAL reads a TIFF that leaves some out."""
    return bytes(deflate_encode(bytes(BLOCK**2), 6))


def _padded(values: Bytes, shape: tuple[int, int]) -> Bytes:
    if values.shape == shape:
        return np.ascontiguousarray(values)
    padded = np.zeros(shape, np.uint8)
    padded[: values.shape[0], : values.shape[1]] = values
    return padded


def _ones(mask: NDArray[np.bool_]) -> Bytes:
    return mask.view(np.uint8)
