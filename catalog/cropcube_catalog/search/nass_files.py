"""Cropland Data Layer GeoTIFFs as NASS and CropScape name them, listed as STAC items."""

import re
from collections.abc import Iterator
from pathlib import Path

from cropcube_catalog.documents import Found
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.search.raster_header import describe_raster

# 2021_30m_cdls.tif, 2024_10m_cdls.tif, CDL_2014_17105.tif. Confidence layers are named otherwise.
_NAME = re.compile(r"(\d{4})_\d+m_cdls.*\.tiff?|cdl_(\d{4})(?:\D.*)?\.tiff?", re.IGNORECASE)


def nass_items(location: Path) -> Iterator[Found]:
    """One item for a file, or for each such file in a folder. The name gives the year."""
    paths = sorted(location.rglob("*")) if location.is_dir() else [location]
    years = {path: m[1] or m[2] for path in paths if (m := _NAME.fullmatch(path.name))}
    if not years:
        raise CatalogError(
            f"No Cropland Data Layer was recognised at {location}; unpack it and keep a name "
            "that gives the year, such as 2021_30m_cdls.tif or CDL_2021_17.tif."
        )
    for path, year in years.items():
        geometry, projection = describe_raster(path)
        item = {
            "id": path.stem,
            "geometry": geometry,
            "properties": {"datetime": f"{year}-01-01T00:00:00Z", **projection},
            "assets": {"cropland": {"href": str(path)}},
        }
        yield Found(item, str(path), str(path))
