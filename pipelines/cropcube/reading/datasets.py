"""Opening any raster with GDAL. Remote bytes still come through the catalog's Access."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import rasterio
from odc.geo.geobox import GeoBox
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from cropcube.errors import InputError, as_input_error
from cropcube_catalog.access import Access
from cropcube_catalog.errors import AssetError, UnavailableError
from cropcube_catalog.hrefs import is_url, resolve, unsigned
from cropcube_catalog.paths import AnyPath, is_bucket, path_of

HEAD_BYTES = 2**15  # holds the whole header of a Landsat or Sentinel-2 COG
_CACHE_BYTES = 2**27  # GDAL's default is 5% of the machine's memory in every process
_REMOTE = "remote/"
_RASTERS = (".tif", ".tiff", ".img", ".vrt", ".jp2")
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")
_vrt_lock, _has_remote_vrt = threading.RLock(), threading.Event()

Folder = TypeVar("Folder", bound=AnyPath)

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


class _RemoteFiles:
    """What GDAL may open of a remote raster: the file, and the TIFFs behind a VRT."""

    def __init__(
        self, href: str, access: Access, head: tuple[bytes, int] | None, *, is_scene: bool
    ) -> None:
        self.name = f"{_REMOTE}file{Path(unsigned(href).partition('?')[0]).suffix}"
        self._href, self._access, self._is_scene = href, access, is_scene
        self._heads = {href: head or self._head(href)}
        self._files: list[RangeFile] = []
        self._failure: Exception | None = None

    def open(self, path: str, mode: str = "rb") -> RangeFile:
        href = self._href
        if path != self.name:
            is_part = self.name.lower().endswith(".vrt") and path.lower().endswith(
                (".tif", ".tiff")
            )
            if not is_part:  # GDAL's search for side-car files
                raise FileNotFoundError(path)
            href = resolve(path.removeprefix(_REMOTE), href)
        if href not in self._heads:
            try:
                self._heads[href] = self._head(href)
            except Exception as error:
                self._failure = error
                raise FileNotFoundError(path) from None
        self._files.append(_GdalFile(href, self._access, *self._heads[href]))
        return self._files[-1]

    @as_input_error()
    def raise_failure(self) -> None:
        if failure := next((file.failure for file in self._files if file.failure), self._failure):
            raise failure from None

    @as_input_error()
    def _head(self, href: str) -> tuple[bytes, int]:
        try:
            return self._access.head(href, HEAD_BYTES)
        except AssetError as error:
            is_own = not self._is_scene and not isinstance(error, UnavailableError)
            if is_own and not path_of(href).is_file():
                raise InputError(f"{href} does not exist") from None
            raise


def grid_of(dataset: rasterio.DatasetReader) -> GeoBox:
    """A local CRS places nothing on the Earth, so it counts as none."""
    crs = dataset.crs
    on_earth = crs and (crs.is_projected or crs.is_geographic)
    return GeoBox(dataset.shape, dataset.transform, crs.to_string() if on_earth else None)


@contextmanager
def open_dataset(
    href: str, access: Access | None = None, head: tuple[bytes, int] | None = None
) -> Iterator[rasterio.DatasetReader]:
    """Open a path, a bucket's URL, or any URL through `access`.

    A failure, then or in a read, names the file. It is an InputError unless it may pass.
    """
    name, remote = href, None
    if is_url(href) and (access or is_bucket(href)):
        remote = _RemoteFiles(href, access or Access(href), head, is_scene=access is not None)
        name = remote.name
    elif not Path(href).exists():
        raise InputError(f"{href} does not exist")
    # A VRT's own threads cannot call back into Python, and read a missing source as no data.
    try:
        with (
            _turn(name, is_remote=remote is not None),
            rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, VRT_NUM_THREADS=1),
            rasterio.open(name, opener=remote and remote.open) as dataset,
        ):
            yield dataset
    except RasterioError as error:
        if remote:
            remote.raise_failure()
        cause = error.__cause__ or error
        raise InputError(f"{unsigned(href)} is corrupt or not a raster ({cause})") from None
    if remote:  # GDAL goes on without tags that it could not read
        remote.raise_failure()


def _turn(name: str, *, is_remote: bool) -> AbstractContextManager[object]:
    """Once a process has opened a remote VRT, it opens VRTs one at a time.

    GDAL calls back into Python while it holds the one lock of all VRTs' sources, and another
    thread may wait for that lock while it holds Python's.
    """
    if not name.lower().endswith(".vrt"):
        return nullcontext()
    if is_remote:
        _has_remote_vrt.set()
    return _vrt_lock if _has_remote_vrt.is_set() else nullcontext()


def parts_of(dataset: rasterio.DatasetReader, href: str) -> list[str]:
    """The files behind a VRT."""
    parts = dataset.files[1:] if dataset.driver == "VRT" else []
    return [resolve(part.split(_REMOTE, 1)[-1], href) if is_url(href) else part for part in parts]


def images_in(folder: Folder) -> list[Folder]:
    """Rasters and pictures, but not a picture that is the preview of a raster of its name."""
    files: list[Any] = sorted((path for path in folder.iterdir() if path.name[0] != "."), key=str)
    stems = {path.stem for path in files if path.suffix.lower() in _RASTERS}
    found = [
        path
        for path in files
        if path.suffix.lower() in (_RASTERS if path.stem in stems else _PICTURES)
    ]
    if not found:
        raise InputError(f"the folder {folder} holds no GeoTIFF, PNG or JPEG")
    return found


def rasters_in(folder: Folder) -> list[Folder]:
    """The files that make up one layer. Pictures count only where there is nothing else."""
    found = images_in(folder)
    return [path for path in found if path.suffix.lower() in _RASTERS] or found
