"""Web Mercator tiles of an item's GeoTIFFs, and the legends that go with them."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio import DatasetReader
from rasterio.enums import ColorInterp

from cropcube.errors import InputError
from cropcube.querying.maps import classes_of
from cropcube.querying.opening import zarr_store
from cropcube.reading.datasets import open_dataset
from cropcube.report.pictures import png, true_colour
from cropcube.results import Json
from cropcube.store import mosaic
from cropcube.viewer.mercator import SIZE, Masked, Tile, View
from cropcube_catalog.access import Access
from cropcube_catalog.hrefs import is_url, resolve

_MOST_VALUES = 2**25  # of one variable of a Zarr store, for one tile
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BLANK = png(np.zeros((SIZE, SIZE, 4), np.uint8))


@dataclass(frozen=True)
class Ramp:
    colours: str  # a name in matplotlib
    low: float
    high: float
    unit: str

    @property
    def legend(self) -> Json:
        stops = [self.colour(self.low + (self.high - self.low) * n / 8) for n in range(9)]
        return {"stops": stops, "low": self.low, "high": self.high, "unit": self.unit}

    def colour(self, value: float) -> str:
        return "#" + bytes(self.painted(np.array(value))[:3]).hex()

    def painted(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        from matplotlib import colormaps

        return colormaps[self.colours](_levels(values, self.low, self.high), bytes=True)


def _levels(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    shares = np.nan_to_num((values.astype(np.float32) - low) / ((high - low) or 1))
    return np.asarray((255 * shares.clip(0, 1)).round().astype(np.uint8))


def ramp_of(item: Json, key: str) -> Ramp | None:
    if key.startswith("confidence"):
        return Ramp("viridis", 0, 100, "%")
    if key == "clear-count":
        most = item["assets"][key].get("statistics", {}).get("maximum", 20)
        return Ramp("cividis", 0, max(most, 1), "clear views")
    return None


def check_tiff(href: str, access: Access) -> None:
    """GDAL's other formats, such as VRT, can name further files and hosts.

    A mosaic passes if it names only GeoTIFFs in its own folder of tiles.
    """
    if not href.endswith(mosaic.SUFFIX):
        _check_tiffs([href], access)
    elif is_url(href):
        _check_remote_parts(href, access.read(href), access)
    else:
        folder = Path(href).resolve().parent
        parts = [Path(href).parent / name for name in mosaic.parts_of(access.read(href)).values()]
        if not all(part.resolve().is_relative_to(folder) for part in parts):
            raise InputError("a tile of the mosaic lies outside its folder")
        _check_tiffs([str(part) for part in parts], access)


@lru_cache(maxsize=64)  # a tile is named after its content, and each check is a request
def _check_remote_parts(href: str, content: bytes, access: Access) -> None:
    _check_tiffs([resolve(name, href) for name in mosaic.parts_of(content).values()], access)


def _check_tiffs(hrefs: list[str], access: Access) -> None:
    if any(access.head(href, 4)[0] not in _TIFF for href in hrefs):
        raise InputError("the asset is not a GeoTIFF")


def tile(
    item: Json, key: str, href: str, store: str | None, access: Access, x: int, y: int, z: int
) -> bytes:
    """A PNG. `store` is the Zarr store that the asset is an overview of, if any."""
    check_tiff(href, access)
    place, classes = Tile(x, y, z), classes_of(item, key)
    with open_dataset(href, access) as dataset:
        if not (dataset.crs and (dataset.crs.is_projected or dataset.crs.is_geographic)):
            raise InputError("the asset has no CRS, so it lies nowhere")
        view = View.of(place, dataset.crs.to_wkt(), dataset.transform, dataset.shape)
        if view is None:
            return _BLANK
        bands = (1, 2, 3) if dataset.count >= 3 and not classes else (1,)
        image = view.read(dataset, bands)
        if store and (detail := _from_store(item, key, store, place)) is not None:
            # The store counts 0 beyond the boundary too, where the overview has no data.
            image = np.ma.masked_where(np.ma.getmaskarray(image) & (detail.data == 0), detail)
        legend = {v: (*bytes.fromhex(each.color[1:]), 255) for v, each in classes.items()}
        rgba = _painted(image.data, legend, ramp_of(item, key), dataset, bands)
    rgba.view(np.uint32)[(np.ma.getmaskarray(image) | np.isnan(image.data)).all(axis=0)] = 0
    return bytes(imagecodecs.png_encode(rgba, level=1, filter=imagecodecs.PNG.FILTER.NONE))


def _painted(
    values: NDArray[Any],
    legend: dict[int, tuple[int, ...]],
    ramp: Ramp | None,
    dataset: DatasetReader,
    bands: tuple[int, ...],
) -> NDArray[np.uint8]:
    """RGBA by the first of: a legend, a ramp, the file's colours, and a stretch of its values."""
    if ramp and not legend:
        return ramp.painted(values[0])
    if not legend and dataset.colorinterp[0] == ColorInterp.palette:
        legend = dataset.colormap(1)
    if legend:
        codes = np.array(sorted(legend))
        colours = np.array([legend[code] for code in codes.tolist()], np.uint8).view(np.uint32)
        at = np.searchsorted(codes[:-1], values[0])
        packed = colours.take(at) * (codes.take(at) == values[0])
        return np.asarray(packed[..., None].view(np.uint8))
    if len(bands) == 1 or values.dtype != np.uint8:
        shape = len(bands), *(min(size, SIZE) for size in dataset.shape)
        known = np.ma.masked_invalid(dataset.read(bands, out_shape=shape, masked=True)).compressed()
        values = _levels(values, *(np.percentile(known, [2, 98]) if known.size else (0, 1)))
    opaque = np.full((SIZE, SIZE), 255, np.uint8)
    return np.stack([*np.broadcast_to(values, (3, SIZE, SIZE)), opaque], axis=2)


def _from_store(item: Json, key: str, store: str, place: Tile) -> Masked | None:
    """Full detail, or None where the overview has as much as the tile can show."""
    import zarr

    from cropcube.report.previews import mean_of

    properties, asset = item["properties"], item["assets"][key]
    crs = properties["proj:code"] or properties["proj:wkt2"]
    transform = Affine(*properties["proj:transform"])
    step = asset["proj:transform"][0] / transform.a
    view = None if step == 1 else View.of(place, crs, transform, properties["proj:shape"])
    if view is None or view.stride >= step:
        return None
    group, window = zarr.open_group(zarr_store(store), mode="r"), view.window()
    arrays: list[Any] = [group[name] for name in asset["cropcube:variables"]]
    if window.size * arrays[0].shape[0] > _MOST_VALUES:
        return None
    part = (slice(None), *window.slices)
    if key == "clear-count":
        counts = arrays[0][part].sum(axis=0, dtype=np.uint16)
        return view.take(np.ma.MaskedArray(counts[None]), window)
    names = (("_FillValue", None), ("scale_factor", 1), ("add_offset", 0))
    means = [mean_of(a[part], *(a.attrs.get(*name) for name in names)) for a in arrays]
    picture = np.moveaxis(true_colour(np.stack(means)), 2, 0)
    return view.take(np.ma.masked_equal(np.maximum(picture[:3], 1) * (picture[3] > 0), 0), window)
