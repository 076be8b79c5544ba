"""`cropcube hectares`: the area of each class inside a polygon, in every map that covers it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely

from cropcube.areas import figures, zones
from cropcube.areas.class_map import ClassMap
from cropcube.areas.tally import tally
from cropcube.commands.search import search
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError, as_input_error
from cropcube.querying.maps import FoundMap, maps_among
from cropcube.reading.datasets import grid_of, open_dataset
from cropcube.results import Json
from cropcube.results.catalog import ClassArea, HectaresResult
from cropcube.space.boundary import Boundary, read_boundary
from cropcube.space.grid import LONLAT, reproject
from cropcube.space.masks import polygons_of
from cropcube.store.cog import MapTags
from cropcube_catalog.index.places import area_of, box_of
from cropcube_catalog.index.query import Names
from cropcube_catalog.index.times import When
from cropcube_catalog.paths import path_of
from cropcube_models.classes import ClassScheme, MapClass


@as_input_error()
def hectares(
    catalog: str | Path,
    polygon: Any = None,
    *,
    bbox: Any = None,
    zone_field: str | None = None,
    datetime: When | tuple[When, When] = None,
    collection: Names = None,
    filter: str | Json | None = None,
) -> HectaresResult:
    """Pixel counts as true ground area, for each map on its own. Raises InputError.

    `polygon` is a vector file, which `zone_field` may divide, or GeoJSON or a shapely geometry in
    degrees. A pixel counts where its centre is. Ground that a map does not cover is "no data".
    """
    if (polygon is None) == (bbox is None):
        raise InputError("give either a polygon or a bbox")
    if isinstance(polygon, str | Path):
        boundary = read_boundary(path_of(polygon), zone_field=zone_field)
    elif zone_field:
        raise InputError("a zone field needs a file of polygons; give one")
    else:
        ground = polygons_of(area_of(box_of(bbox) if polygon is None else polygon))
        boundary = Boundary(ground, LONLAT, {})
    if boundary.geometry.is_empty:
        raise InputError("the polygon has no area; for a point, use `cropcube history`")
    lonlat = reproject(boundary.geometry, boundary.crs, LONLAT)
    hits = search(
        catalog, intersects=lonlat, datetime=datetime, collection=collection, filter=filter
    )
    maps = maps_among((hit.item for hit in hits), hits[0].catalog) if hits else []
    return HectaresResult([area for found in maps for area in _counted(found, boundary)])


def _counted(found: FoundMap, boundary: Boundary) -> Iterator[ClassArea]:
    names = dict.fromkeys(each.name for each in found.classes.values())
    codes = {name: tuple(v for v, c in found.classes.items() if c.name == name) for name in names}
    classes = tuple(MapClass(name, "#000000", codes[name]) for name in names)
    with open_dataset(found.href, found.access) as dataset:
        grid = grid_of(dataset)
    tags = MapTags(
        ClassScheme(found.id, classes, () if 0 in found.classes else (0,)), shapely.Polygon()
    )
    map = ClassMap(
        path_of(found.href), grid, tags, is_coded=True, href=found.href, access=found.access
    )
    area = zones.laid(boundary, map)
    if problem := zones.overlap_in(area):
        raise InputError(f"{problem}; mend them, or leave out the zone field")
    for entry in figures.counted(tally(map, area, thread_pool), ""):
        for name, sizes in entry["classes"].items():
            counts = (sizes["pixels"], sizes["counted"])
            yield ClassArea(found.year, found.id, entry["zone"], name, *counts)
