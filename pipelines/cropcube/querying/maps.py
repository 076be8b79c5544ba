"""The class maps among a catalog's items, and what they say at a point."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cropcube.errors import InputError
from cropcube.querying.opening import format_of
from cropcube.reading.datasets import grid_of, open_dataset
from cropcube.results import Json
from cropcube.results.catalog import Sighting
from cropcube.space import grid as grids
from cropcube_catalog.access import Access

_GREY = "#999999"


@dataclass(frozen=True)
class Class:
    name: str
    color: str


@dataclass(frozen=True)
class FoundMap:
    """`confidence` is the href of a raster in percent, if there is one."""

    id: str
    year: int | None
    href: str
    confidence: str | None
    classes: dict[int, Class]
    access: Access

    def at(self, lon: float, lat: float) -> Sighting:
        value = self._value(self.href, lon, lat)
        if value is None:
            return Sighting(self.year, None, None, None, self.id)
        found = self.classes.get(value, Class(f"code {value}", _GREY))
        sure = self._value(self.confidence, lon, lat) if self.confidence else None
        return Sighting(self.year, found.name, sure, found.color, self.id)

    def _value(self, href: str, lon: float, lat: float) -> int | None:
        with open_dataset(href, self.access) as dataset:
            if (grid := grid_of(dataset)).crs is None:
                raise InputError(f"{self.id} has no CRS, so it lies nowhere; save it with one")
            place = grids.transformer(grids.LONLAT, grids.crs_of(grid)).transform(lon, lat)
            col, row = ~grid.affine @ place
            if not (0 <= col < grid.width and 0 <= row < grid.height):
                return None
            value = dataset.read(1, window=((int(row), int(row) + 1), (int(col), int(col) + 1)))
            return (
                None if value == dataset.nodata or math.isnan(value.item()) else int(value.item())
            )


def classes_of(item: Json, key: str) -> dict[int, Class]:
    """The legend of a GeoTIFF asset, wherever the classification extension lets it stand."""
    asset = item["assets"][key]
    if format_of(asset) != "tif" or key.startswith("confidence"):
        return {}
    bands = asset.get("bands") or asset.get("raster:bands") or ()
    lists = (each.get("classification:classes") for each in (asset, *bands, item["properties"]))
    return {
        each["value"]: Class(
            str(each.get("title") or each.get("name") or each.get("description") or each["value"]),
            f"#{hint}"
            if re.fullmatch("[0-9A-Fa-f]{6}", hint := str(each.get("color_hint")))
            else _GREY,
        )
        for each in next(filter(None, lists), ())
        if "value" in each and not each.get("nodata")
    }


def year_of(item: Json) -> int | None:
    properties = item["properties"]
    time = properties.get("datetime") or properties.get("start_datetime")
    year: Any = str(properties.get("cropcube:year") or time)[:4]
    return int(year) if year.isdecimal() else None


def maps_among(items: Iterable[Json], catalog: str) -> list[FoundMap]:
    """Oldest first. The items' hrefs are absolute."""
    found = []
    for item in items:
        assets = item.get("assets") or {}
        if key := next((key for key in assets if classes_of(item, key)), None):
            confidence = assets.get("confidence", {}).get("href")
            where = (assets[key]["href"], confidence)
            legend = classes_of(item, key)
            found.append(FoundMap(item["id"], year_of(item), *where, legend, Access(catalog)))
    return sorted(found, key=lambda each: (each.year or 0, each.id))
