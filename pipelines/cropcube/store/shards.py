"""One tile of one variable as a Zarr v3 shard: compressed chunks, then their index.

zarr-python reads and writes the same files, but copies each chunk several times on the way. That
costs as much as compressing a cube, and as much as the network when a composite is mapped.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.space.windows import Window
from cropcube.store.layout import CODEC, Layout
from cropcube_catalog import traffic
from cropcube_catalog.paths import AnyPath, BucketPath, replacing

_BLOSC = Blosc(CODEC["cname"], CODEC["clevel"], Blosc.BITSHUFFLE)
_ABSENT = 2**64 - 1

ReadSpans = Callable[[Sequence[tuple[int, int]]], Sequence[bytes | memoryview] | Iterator[bytes]]


def write_shard(path: AnyPath, values: NDArray[Any], layout: Layout, fill: int) -> None:
    """`values` is ([period,] y, x), and smaller than a tile at the grid's edge."""
    side, shape = layout.chunk, values.shape[-2:]
    index = np.full((layout.tile // side, layout.tile // side, 2), _ABSENT, "<u8")
    chunk = np.empty((*layout.leading, side, side), values.dtype.newbyteorder("<"))
    with replacing(path) as file:
        for part in Window.whole(shape).tiles(side, shape):
            if part.shape != (side, side):
                chunk.fill(fill)
            chunk[(..., *part.within(part))] = values[(..., *part.slices)]
            index[part.top // side, part.left // side] = (
                file.tell(),
                file.write(_BLOSC.encode(chunk)),
            )
        file.write(index.tobytes() + _checksum(index.tobytes()))


def read_shard(
    path: AnyPath, window: Window, layout: Layout, out: NDArray[Any], dtype: str
) -> None:
    """Read a window of the tile into `out`.

    Raises FileNotFoundError if the tile was never written, and InputError if it is damaged.
    """
    side, count = layout.chunk, layout.tile // layout.chunk
    chunk = np.empty((*layout.leading, side, side), np.dtype(dtype).newbyteorder("<"))
    wholes = list(window.tiles(side, (layout.tile, layout.tile)))
    with _opened(path, 16 * count**2 + 4) as (end, read_spans):
        try:
            if end[-4:] != _checksum(end[:-4]):
                raise ValueError("its index fails its checksum")
            index = np.frombuffer(end[:-4], "<u8").reshape(count, count, 2)
            places = (index[whole.top // side, whole.left // side].tolist() for whole in wholes)
            spans = [(start, start + size) for start, size in places]
            for whole, content in zip(wholes, read_spans(spans), strict=True):
                _BLOSC.decode(content, out=chunk)
                if part := whole.overlap(window):
                    out[(..., *part.within(window))] = chunk[(..., *part.within(whole))]
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path} is damaged ({error}); delete it and run again") from None


@contextmanager
def _opened(path: AnyPath, count: int) -> Iterator[tuple[bytes, ReadSpans]]:
    """A file's last `count` bytes, and a way to read others."""
    if isinstance(path, BucketPath):
        yield path.read_end(count), path.read_spans
        return

    def read(spans: Sequence[tuple[int, int]]) -> Iterator[bytes]:
        traffic.add(read=sum(end - start for start, end in spans))
        return (os.pread(file.fileno(), end - start, start) for start, end in spans)

    with path.open("rb", buffering=0) as file:
        yield os.pread(file.fileno(), count, max(file.seek(0, os.SEEK_END) - count, 0)), read


def _checksum(data: bytes) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(4, "little")
