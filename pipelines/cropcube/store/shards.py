"""One tile of one variable as a Zarr v3 shard: compressed chunks, then their index.

zarr-python reads and writes the same files, but copies each chunk several times on the way. That
costs as much as compressing a cube, and as much as the network when a composite is mapped.
"""

import os
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.space.windows import Window
from cropcube.store.layout import CODEC, Layout
from cropcube_catalog.paths import replacing

_BLOSC = Blosc(CODEC["cname"], CODEC["clevel"], Blosc.BITSHUFFLE)
_ABSENT = 2**64 - 1


def write_shard(path: Path, values: NDArray[Any], layout: Layout, fill: int) -> None:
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


def read_shard(path: Path, window: Window, layout: Layout, out: NDArray[Any], dtype: str) -> None:
    """Read a window of the tile into `out`. Raises InputError if the file is damaged."""
    side, count = layout.chunk, layout.tile // layout.chunk
    chunk = np.empty((*layout.leading, side, side), np.dtype(dtype).newbyteorder("<"))
    with path.open("rb") as file:
        try:
            file.seek(-(16 * count**2 + 4), os.SEEK_END)
            table = file.read(16 * count**2)
            if file.read() != _checksum(table):
                raise ValueError("its index fails its checksum")
            index = np.frombuffer(table, "<u8").reshape(count, count, 2)
            for whole in window.tiles(side, (layout.tile, layout.tile)):
                start, size = index[whole.top // side, whole.left // side].tolist()
                file.seek(start)
                _BLOSC.decode(file.read(size), out=chunk)
                if part := whole.overlap(window):
                    out[(..., *part.within(window))] = chunk[(..., *part.within(whole))]
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{path} is damaged ({error}); delete it and run again") from None


def _checksum(data: bytes) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(4, "little")
