"""STAC items for simulated scenes, in the form that Planetary Computer serves."""

import json
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry import mapping
from shapely.geometry.base import BaseGeometry

from cropcube.simulate.raster import Raster
from cropcube.simulate.region import reproject
from cropcube.space.grid import LONLAT

Json = dict[str, Any]


def season_dates(year: int, season: tuple[str, str]) -> tuple[date, date]:
    first, last = (date.fromisoformat(f"{year}-{day}") for day in season)
    if last < first:
        raise ValueError(f"The season ends ({season[1]}) before it starts ({season[0]})")
    return first, last


def asset(href: str, roles: list[str], band: Json) -> Json:
    return {
        "href": href,
        "type": "image/tiff; application=geotiff; profile=cloud-optimized",
        "roles": roles,
        "raster:bands": [band],
    }


def item(
    item_id: str,
    collection: str,
    raster: Raster,
    footprint: BaseGeometry,
    properties: Json,
    assets: dict[str, Json],
) -> Json:
    """An item whose `footprint` is given in the raster's CRS."""
    outline = shapely.orient_polygons(reproject(footprint, raster.crs, LONLAT))
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": [
            f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json"
            for name in ("projection", "raster", "eo")
        ],
        "id": item_id,
        "collection": collection,
        "bbox": outline.bounds,
        "geometry": mapping(outline),
        "properties": {
            **properties,
            "proj:shape": raster.shape,
            "proj:transform": tuple(raster.transform)[:6],
            "cropcube:simulated": True,
        },
        "assets": assets,
        "links": [],
    }


def write_items(folder: Path, items: Iterable[Json]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "items.json"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": list(items)}))
    return path
