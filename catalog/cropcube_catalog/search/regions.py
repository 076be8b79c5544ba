"""A large area as regions that are searched side by side."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import pairwise, product
from typing import TypeVar

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

T = TypeVar("T")

# Scenes on a border are sent twice: a quarter more for Landsat at this size.
_SIDE = 15  # degrees
_MOST_A_SIDE = 6
_AT_ONCE = 8


def regions_of(area: BaseGeometry) -> list[BaseGeometry]:
    """The area's part of each cell of an even lattice."""
    west, south, east, north = area.bounds
    columns, rows = (
        np.linspace(low, high, min(math.ceil((high - low) / _SIDE) or 1, _MOST_A_SIDE) + 1)
        for low, high in ((west, east), (south, north))
    )
    # The cells overlap by a hair, so that rounding loses nothing on a border.
    cells = (
        shapely.box(left - 1e-6, low - 1e-6, right + 1e-6, high + 1e-6)
        for (left, right), (low, high) in product(pairwise(columns), pairwise(rows))
    )
    return [area.intersection(cell) for cell in cells if area.intersects(cell)]


def side_by_side(streams: Sequence[Iterator[T]]) -> Iterator[T]:
    """The streams' values as they come. Each is at most one value ahead of the reader."""
    if len(streams) == 1:
        yield from streams[0]
        return
    pool, waiting = ThreadPoolExecutor(_AT_ONCE), list(streams)
    try:
        started = [waiting.pop() for _ in waiting[:_AT_ONCE]]
        running = {pool.submit(next, stream, None): stream for stream in started}
        while running:
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            stream, value = running.pop(future), future.result()
            if value is not None or waiting:
                stream = stream if value is not None else waiting.pop()
                running[pool.submit(next, stream, None)] = stream
            if value is not None:
                yield value
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
