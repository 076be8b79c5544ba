"""STAC items for results on a grid: composites, cubes and maps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from cropcube_catalog.products.profile import Band
from cropcube_catalog.publish.items import (
    ZARR,
    Classes,
    Link,
    asset_of,
    item_of,
    legend_of,
)
from cropcube_catalog.scenes import Json

_COG = "image/tiff; application=geotiff; profile=cloud-optimized"
_VRT = "image/vrt"  # none is registered, and STAC loaders take any image/* for a raster
_FOLDER = "inode/directory"


@dataclass(frozen=True)
class Place:
    """The grid of a result, and the ground that it covers."""

    crs: str
    """An authority code such as EPSG:5070, or WKT."""
    transform: tuple[float, ...]
    """In Affine order."""
    shape: tuple[int, int]
    geometry: Json
    """GeoJSON in longitude and latitude."""

    @property
    def bounds(self) -> list[float]:
        """Left, bottom, right and top pixel edges, in the CRS."""
        a, b, c, d, e, f = self.transform[:6]
        corners = [(x, y) for x in (0, self.shape[1]) for y in (0, self.shape[0])]
        xs, ys = [a * x + b * y + c for x, y in corners], [d * x + e * y + f for x, y in corners]
        return [min(xs), min(ys), max(xs), max(ys)]


def stack_item(
    id: str,
    collection: str,
    place: Place,
    start: date,
    end: date,
    href: str,
    bands: Mapping[str, Band],
    axis: str,
    steps: Sequence[str],
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """A composite or cube: a Zarr group of ``(axis, y, x)`` arrays, one per band.

    ``steps`` label the axis. On an axis named "time" they are ISO dates, times or intervals.
    """
    along: Json = {"type": "period", "values": list(steps)}
    if axis == "time":
        times = [_instant(step.partition("/")[0]) for step in steps]
        along = {"type": "temporal", "extent": [min(times), max(times)], "values": times}
    fields = {
        **_projection(place),
        "cube:dimensions": {axis: along, **_spatial_dimensions(place)},
        "cube:variables": {
            name: {"type": "data", "dimensions": [axis, "y", "x"], "unit": band.unit}
            for name, band in bands.items()
        },
    }
    stored = [
        {
            "name": name,
            "data_type": band.dtype,
            "nodata": band.fill,
            "unit": band.unit,
            "raster:scale": band.scale,
            "raster:offset": band.offset,
        }
        for name, band in bands.items()
    ]
    assets = {"data": {**asset_of(href, ZARR, "Zarr store", "data"), "bands": stored}}
    return item_of(
        id, collection, place.geometry, start, end, {**fields, **properties}, assets,
        links=[Link("store", href), *links],
        extensions=("projection", "datacube", "raster"),
    )  # fmt: skip


def map_item(
    id: str,
    place: Place,
    start: date,
    end: date,
    zarr_href: str,
    cog_hrefs: Mapping[str, str],
    thumbnail_href: str | None,
    classes: Classes,
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """A class map, where 0 is no data. COGs whose key starts with "confidence" hold no classes.

    A .vrt in place of a COG is a mosaic of the folder of its name that ends in .tiles.
    """
    legend = legend_of(classes)
    assets = {"data": asset_of(zarr_href, ZARR, "Class and confidence", "data")}
    for key, href in cog_hrefs.items():
        is_classes, is_mosaic = not key.startswith("confidence"), href.endswith(".vrt")
        title = "Classes" if is_classes else "Confidence, in percent"
        assets[key] = {
            **asset_of(href, _VRT if is_mosaic else _COG, title, "data"),
            "bands": [{"name": key, "data_type": "uint8", "nodata": 0}],
            **({"classification:classes": legend} if is_classes else {}),
        }
        if is_mosaic:
            folder = f"{href.removesuffix('.vrt')}.tiles"
            assets[f"{key}-tiles"] = asset_of(folder, _FOLDER, f"{title}: the COG tiles", "tiles")
    if thumbnail_href:
        kind = "jpeg" if thumbnail_href.lower().endswith((".jpg", ".jpeg")) else "png"
        assets["thumbnail"] = asset_of(thumbnail_href, f"image/{kind}", "Thumbnail", "thumbnail")
    fields = {**_projection(place), "classification:classes": legend}
    return item_of(
        id, "maps", place.geometry, start, end, {**fields, **properties}, assets,
        links=[Link("store", zarr_href), *links],
        extensions=("projection", "classification"),
    )  # fmt: skip


def overview_asset(href: str, title: str, transform: list[float], shape: list[int]) -> Json:
    """A small COG in the item's CRS."""
    grid = {"proj:transform": transform, "proj:shape": shape}
    return {**asset_of(href, _COG, title, "overview"), **grid}


def _projection(place: Place) -> Json:
    is_code = re.fullmatch(r"\w+:\w+", place.crs)
    return {
        **({"proj:code": place.crs} if is_code else {"proj:code": None, "proj:wkt2": place.crs}),
        "proj:transform": list(place.transform[:6]),
        "proj:shape": list(place.shape),
        "proj:bbox": place.bounds,
    }


def _spatial_dimensions(place: Place) -> Json:
    left, bottom, right, top = place.bounds
    epsg = re.fullmatch(r"EPSG:(\d+)", place.crs, re.IGNORECASE)
    return {
        axis: {
            "type": "spatial",
            "axis": axis,
            "extent": edges,
            "step": step,
            "reference_system": int(epsg[1]) if epsg else place.crs,
        }
        for axis, edges, step in (
            ("y", [bottom, top], place.transform[4]),
            ("x", [left, right], place.transform[0]),
        )
    }


def _instant(text: str) -> str:
    time = datetime.fromisoformat(text)
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%dT%H:%M:%SZ}"
