"""Web Mercator tiles of an item's GeoTIFFs, and the legends that go with them."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from affine import Affine
from morecantile import Tile
from rasterio.transform import from_bounds
from rasterio.warp import reproject, transform_bounds
from rio_tiler.colormap import cmap
from rio_tiler.constants import WEB_MERCATOR_TMS
from rio_tiler.errors import TileOutsideBounds
from rio_tiler.io import Reader
from rio_tiler.models import ImageData

from cropcube.errors import InputError
from cropcube.querying.maps import classes_of
from cropcube.querying.opening import zarr_store
from cropcube.reading.datasets import open_dataset
from cropcube.report.pictures import png, true_colour
from cropcube.report.previews import OUTSIDE, mean_of
from cropcube.results import Json
from cropcube.space.windows import Window
from cropcube.store import mosaic
from cropcube_catalog.access import Access
from cropcube_catalog.hrefs import is_url, resolve

SIZE = 256
_MERCATOR = "EPSG:3857"
_MOST_VALUES = 2**25  # of one variable of a Zarr store, for one tile
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BLANK = png(np.zeros((SIZE, SIZE, 4), np.uint8))


@dataclass(frozen=True)
class Ramp:
    colours: str  # a name in rio-tiler
    low: float
    high: float
    unit: str

    @property
    def legend(self) -> Json:
        stops = [self.colour(self.low + (self.high - self.low) * n / 8) for n in range(9)]
        return {"stops": stops, "low": self.low, "high": self.high, "unit": self.unit}

    def colour(self, value: float) -> str:
        level = round(255 * np.clip((value - self.low) / ((self.high - self.low) or 1), 0, 1))
        table: Any = cmap.get(self.colours)
        return "#" + bytes(table[level][:3]).hex()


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
    classes, ramp = classes_of(item, key), ramp_of(item, key)
    with open_dataset(href, access) as dataset, Reader(None, dataset=dataset) as reader:
        bands = (1, 2, 3) if dataset.count >= 3 and not classes else (1,)
        try:
            image = reader.tile(x, y, z, tilesize=SIZE, indexes=bands)
        except TileOutsideBounds:
            return _BLANK
        if store and (detail := _from_store(item, key, store, x, y, z)) is not None:
            # The store counts 0 beyond the boundary too, where the overview has no data.
            beyond = np.ma.getmaskarray(image.array) & (detail.data == 0)
            image = ImageData(np.ma.masked_where(beyond, detail))
        colours = reader.colormap
        if classes:
            colours = {v: (*bytes.fromhex(each.color[1:]), 255) for v, each in classes.items()}
        elif ramp:
            image.rescale([(ramp.low, ramp.high)])
            colours = cmap.get(ramp.colours)
        elif not colours and (len(bands) == 1 or dataset.dtypes[0] != "uint8"):
            known = reader.preview(indexes=bands, max_size=SIZE).array.compressed()
            low, high = np.nanpercentile(known, [2, 98]) if known.size else (0, 1)
            image.rescale([(low, high if high > low else low + 1)])
    return bytes(image.render(colormap=colours or None, zlevel=1))


def _from_store(item: Json, key: str, store: str, x: int, y: int, z: int) -> Any:
    """Full detail, or None where the overview has as much as the tile can show."""
    properties, asset = item["properties"], item["assets"][key]
    crs = properties["proj:code"] or properties["proj:wkt2"]
    transform, edges = (
        Affine(*properties["proj:transform"]),
        WEB_MERCATOR_TMS.xy_bounds(Tile(x, y, z)),
    )
    step = asset["proj:transform"][0] / transform.a
    west, south, east, north = transform_bounds(_MERCATOR, crs, *edges)
    (left, top), (right, bottom) = ~transform @ (west, north), ~transform @ (east, south)
    if step == 1 or not 0 < right - left < SIZE * step:
        return None
    wanted = Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
    if not (window := wanted.overlap(Window.whole(tuple(properties["proj:shape"])))):
        return None
    group = zarr.open_group(zarr_store(store), mode="r")
    arrays: list[Any] = [group[name] for name in asset["cropcube:variables"]]
    if window.size * arrays[0].shape[0] > _MOST_VALUES:
        return None
    part = (slice(None), *window.slices)
    if key == "clear-count":
        values, empty = arrays[0][part].sum(axis=0, dtype=np.uint16)[None], OUTSIDE
    else:
        names = (("_FillValue", None), ("scale_factor", 1), ("add_offset", 0))
        means = [mean_of(a[part], *(a.attrs.get(*name) for name in names)) for a in arrays]
        picture = np.moveaxis(true_colour(np.stack(means)), 2, 0)
        values, empty = np.maximum(picture[:3], 1) * (picture[3] > 0), 0
    warped = np.full((len(values), SIZE, SIZE), empty, values.dtype)
    reproject(
        values,
        warped,
        src_transform=transform @ Affine.translation(window.left, window.top),
        src_crs=crs,
        dst_transform=from_bounds(*edges, SIZE, SIZE),
        dst_crs=_MERCATOR,
        dst_nodata=empty,
    )
    return np.ma.masked_equal(warped, empty)
