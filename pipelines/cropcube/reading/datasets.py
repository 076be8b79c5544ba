"""Opening any raster with GDAL. Remote bytes still come through the catalog's Access."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from odc.geo.geobox import GeoBox
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from cropcube.errors import InputError
from cropcube_catalog.access import Access
from cropcube_catalog.hrefs import is_url, unsigned

HEAD_BYTES = 2**15  # holds the whole header of a Landsat or Sentinel-2 COG
_CACHE_BYTES = 2**27  # GDAL's default is 5% of the machine's memory in every process
_RASTERS = (".tif", ".tiff", ".img", ".vrt", ".jp2")
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class RangeFile(io.RawIOBase):
    """A read-only file over range requests, whose first bytes are already at hand."""

    def __init__(self, href: str, access: Access, head: bytes, size: int) -> None:
        self._href, self._access, self._size, self._at = href, access, size, 0
        self._held = [(0, head), (0, b"")]
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        start = min(self._at, self._size)
        self._at = self._size if size < 0 else min(start + size, self._size)
        for first, data in self._held:
            if first <= start and self._at <= first + len(data):
                return data[start - first : self._at - first]
        if start == self._at:
            return b""
        end = min(max(self._at, start + HEAD_BYTES), self._size)
        self._held[1] = start, bytes(self._access.read_ranges(self._href, [(start, end)])[0])
        return self._held[1][1][: self._at - start]

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)


class _GdalFile(RangeFile):
    """An exception cannot cross GDAL's C code, so it is kept, and GDAL sees a short read."""

    def read(self, size: int = -1) -> bytes:
        try:
            return super().read(size)
        except Exception as error:
            self.failure = error
            return b""


def grid_of(dataset: rasterio.DatasetReader) -> GeoBox:
    """A local CRS places nothing on the Earth, so it counts as none."""
    crs = dataset.crs
    on_earth = crs and (crs.is_projected or crs.is_geographic)
    return GeoBox(dataset.shape, dataset.transform, crs.to_string() if on_earth else None)


def gdal_settings() -> rasterio.Env:
    return rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_NUM_THREADS="ALL_CPUS")


@contextmanager
def open_dataset(
    href: str, access: Access | None = None, head: tuple[bytes, int] | None = None
) -> Iterator[rasterio.DatasetReader]:
    """Open a path, or a URL through `access`. A failure, then or in a read, names the file."""
    files: list[RangeFile] = []
    name, opener = href, None
    if access is not None and is_url(href):
        name, known = "remote" + Path(unsigned(href)).suffix, head or access.head(href, HEAD_BYTES)

        def opener(path: str, mode: str = "rb") -> RangeFile:
            if path != name:  # GDAL's search for side-car files
                raise FileNotFoundError(path)
            files.append(_GdalFile(href, access, *known))
            return files[-1]

    elif not Path(href).exists():
        raise InputError(f"{href} does not exist")
    try:
        with (
            rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
            rasterio.open(name, opener=opener) as dataset,
        ):
            yield dataset
    except RasterioError as error:
        cause = next((file.failure for file in files if file.failure), error.__cause__ or error)
        raise InputError(f"{unsigned(href)} is corrupt or not a raster ({cause})") from None


def images_in(folder: Path) -> list[Path]:
    """Rasters and pictures, but not a picture that is the preview of a raster of its name."""
    files = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    stems = {path.stem for path in files if path.suffix.lower() in _RASTERS}
    found = [
        path
        for path in files
        if path.suffix.lower() in (_RASTERS if path.stem in stems else _PICTURES)
    ]
    if not found:
        raise InputError(f"the folder {folder} holds no GeoTIFF, PNG or JPEG")
    return found


def rasters_in(folder: Path) -> list[Path]:
    """The files that make up one layer. Pictures count only where there is nothing else."""
    found = images_in(folder)
    return [path for path in found if path.suffix.lower() in _RASTERS] or found
