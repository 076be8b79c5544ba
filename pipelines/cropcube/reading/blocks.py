"""One band of a file as a grid of blocks that can be fetched and decoded one by one."""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any, cast

import imagecodecs
import numpy as np
import tifffile
from affine import Affine
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.reading import kernels
from cropcube.reading.datasets import HEAD_BYTES, RangeFile, open_dataset
from cropcube.reading.lattice import Lattice
from cropcube.space.windows import Window
from cropcube_catalog.access import Access

_DECODERS: dict[int, str] = {  # imagecodecs loads each library when it is first named
    tifffile.COMPRESSION.ADOBE_DEFLATE: "deflate_decode",
    tifffile.COMPRESSION.DEFLATE: "deflate_decode",
    tifffile.COMPRESSION.LZW: "lzw_decode",
    tifffile.COMPRESSION.ZSTD: "zstd_decode",
}
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_NODATA_TAG = 42113
_GDAL_BLOCK = 512
_BATCH_BYTES = 2**20  # after each call, a thread may have to wait for the interpreter lock

# Everything tifffile logs about a broken file ends in an error that names the file.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

Block = tuple[int, int]


@dataclass(frozen=True)
class Raster:
    """Any file that GDAL reads. `fetch` does the waiting and `decode` the computing."""

    href: str
    access: Access
    lattice: Lattice
    extent: Window  # on the lattice
    dtype: np.dtype[Any]
    block_shape: tuple[int, int]
    nodata: float | None

    @property
    def block_counts(self) -> tuple[int, int]:
        (height, width), (rows, cols) = self.extent.shape, self.block_shape
        return -(-height // rows), -(-width // cols)

    def window(self, block: Block) -> Window:
        """A block's pixels in the file, cut at the file's edge."""
        (height, width), (rows, cols) = self.extent.shape, self.block_shape
        top, left = block[0] * rows, block[1] * cols
        return Window(top, left, min(top + rows, height), min(left + cols, width))

    def fetch(self, blocks: Sequence[Block]) -> Sequence[Any]:
        with open_dataset(self.href, self.access) as dataset:
            windows = (self.window(block) for block in blocks)
            return [dataset.read(1, window=((w.top, w.bottom), (w.left, w.right))) for w in windows]

    def decode(self, fetched: Sequence[Any]) -> Iterator[NDArray[Any]]:
        """The values as (block, y, x), perhaps padded, and a few blocks at a time.

        An array is valid until the next one is taken.
        """
        return (values[None] for values in fetched)


@dataclass(frozen=True)
class TiledTiff(Raster):
    """The archives' own format, read without GDAL: byte ranges and one call to decompress."""

    ranges: NDArray[np.int64]  # (block row, block column, start and end)
    compression: int
    predictor: bool

    def fetch(self, blocks: Sequence[Block]) -> Sequence[Any]:
        rows, cols = zip(*blocks, strict=True)
        return self.access.read_ranges(self.href, self.ranges[rows, cols].tolist())

    def decode(self, fetched: Sequence[Any]) -> Iterator[NDArray[Any]]:
        size = math.prod(self.block_shape) * self.dtype.itemsize
        batch = np.empty((max(1, _BATCH_BYTES // size), *self.block_shape), self.dtype)
        buffers = [values.data.cast("B") for values in batch[: len(fetched)]]
        decompress = getattr(imagecodecs, _DECODERS[self.compression])
        for start in range(0, len(fetched), len(batch)):
            parts = zip(fetched[start : start + len(batch)], buffers, strict=False)
            try:
                whole = all(len(decompress(data, out=buffer)) == size for data, buffer in parts)
            except RuntimeError:  # each codec has its own subclass
                whole = False
            if not whole:
                raise InputError(f"{self.href} is corrupt: a block does not decompress")
            values = batch[: len(fetched) - start]
            if self.predictor:
                kernels.undo_predictor(values.reshape(-1, self.block_shape[1]))
            yield values


@dataclass(frozen=True)
class SharedFile(Raster):
    """One of the bands of a file that holds several. Its blocks are read once for them all."""

    index: int  # from 1
    version: object

    def fetch(self, blocks: Sequence[Block]) -> Sequence[Any]:
        windows = tuple(map(self.window, blocks))
        every = _all_bands(self.href, self.access, self.version, windows)
        return [bands[self.index - 1] for bands in every]


def _size(arrays: Sequence[NDArray[Any]]) -> int:
    return sum(each.nbytes for each in arrays)


@cached(LRUCache(2**28, _size), condition=threading.Condition())
def _all_bands(
    href: str, access: Access, version: object, windows: Sequence[Window]
) -> list[NDArray[Any]]:
    with open_dataset(href, access) as dataset:
        blocks = [dataset.read(window=window.slices) for window in windows]
        is_photo = dataset.dtypes[0] == "uint8" and dataset.colorinterp[0].name == "red"
    for bands in blocks if is_photo else ():
        # Deep shade takes some bands to 0, the fill. Only a pixel that is 0 in all is missing.
        np.maximum(bands, bands.any(axis=0), out=bands)
    return blocks


@lru_cache(maxsize=4096)
def open_raster(
    href: str, access: Access, version: object = None, index: int | None = None
) -> Raster:
    """Read a file's header, once for each process and `version` of the file.

    `index` is the band's number, from 1, in a file that holds several.
    """
    head = access.head(href, HEAD_BYTES)
    if head[0].lstrip()[:1] == b"<":
        raise InputError(f"{href} holds an HTML or XML page, not an image")
    if index is None and (raster := _open_tiled_tiff(href, access, head)):
        return raster
    with open_dataset(href, access, head) as dataset:
        if index and dataset.count < index:
            raise InputError(f"{href} has {dataset.count} band(s), so it has no band {index}")
        if index is None and dataset.count != 1:
            raise InputError(f"{href} has {dataset.count} bands, where each asset must hold one")
        place = _place(href, dataset.crs, dataset.transform, dataset.shape)
        dtype = np.dtype(dataset.dtypes[0])
        common = href, access, *place, dtype, (_GDAL_BLOCK, _GDAL_BLOCK), dataset.nodata
        return SharedFile(*common, index, version) if index else Raster(*common)


_places: LRUCache[object, tuple[Lattice, Window]] = LRUCache(4096)
_places_lock = threading.Lock()


def _open_tiled_tiff(href: str, access: Access, head: tuple[bytes, int]) -> TiledTiff | None:
    try:
        with tifffile.TiffFile(cast(IO[bytes], RangeFile(href, access, *head))) as tiff:
            page = tiff.pages.first
            starts, sizes = np.array(page.dataoffsets), np.array(page.databytecounts)
            nodata = float(page.tags.valueof(_NODATA_TAG, "nan"))
            tags = tuple(page.tags.valueof(code) for code in _GEO_TAGS)
    except (tifffile.TiffFileError, IndexError, ValueError):
        return None
    if not (
        page.is_tiled
        and page.compression in _DECODERS
        and page.predictor in (1, 2)
        and page.samplesperpixel == 1
        and page.bitspersample in (8, 16)
        and page.dtype is not None
        and tiff.byteorder == "<"
        and sizes.size == np.prod(page.chunked)
        and sizes.all()
        and any(tags)
    ):
        return None
    if (starts + sizes).max() > head[1]:
        raise InputError(f"{href} is corrupt: it is cut short at {head[1]:,} bytes")
    # GDAL interprets the georeference, once for all the bands that share it.
    shape = (page.imagelength, page.imagewidth)
    with _places_lock:
        place = _places.get((tags, shape))
    if place is None:
        with open_dataset(href, access, head) as dataset:
            place = _place(href, dataset.crs, dataset.transform, shape)
        with _places_lock:
            _places[tags, shape] = place
    ranges = np.stack([starts, starts + sizes], axis=-1).reshape(*page.chunked, 2)
    block_shape = (page.tilelength, page.tilewidth)
    coding = page.compression, page.predictor == 2
    return TiledTiff(href, access, *place, page.dtype, block_shape, nodata, ranges, *coding)


def _place(href: str, crs: Any, transform: Affine, shape: Sequence[int]) -> tuple[Lattice, Window]:
    if crs is None:
        raise InputError(f"{href} has no CRS")
    lattice, rows, cols = Lattice.of(crs.to_string(), transform)
    return lattice, Window(0, 0, *shape).shifted(-rows, -cols)
