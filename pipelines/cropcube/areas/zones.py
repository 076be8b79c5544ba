"""The ground that a map's figures are about, and its zones."""

from dataclasses import replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cropcube.areas.class_map import ClassMap
from cropcube.errors import InputError
from cropcube.results import Json
from cropcube.space import grid as grids
from cropcube.space.area import Area
from cropcube.space.boundary import Boundary, read_boundary
from cropcube.space.masks import outline, polygons_of
from cropcube.store import formats
from cropcube.store.files import fingerprint
from cropcube_catalog.paths import AnyPath

SUFFIX = ".zones.json"
_OVERLAP = 0.01  # of the smaller zone; slivers between neighbours are less


def area_of(
    map: ClassMap,
    zones: AnyPath | None,
    field: str | None = None,
    where: str | None = None,
    encoding: str = "utf-8",
) -> Area:
    """The zones of a file that touch the map, each whole.

    Without a file: the boundary and zones of the job that made the map, or else the whole raster.
    """
    if zones is None:
        if field or where:
            raise InputError("a zone field or filter needs a file of zones; give --zones")
        record = formats.ZONES.made_from(map.path.with_suffix(SUFFIX), _identity(map))
        return laid(from_json(record), map) if record else Area.of_grid(map.grid)
    if not zones.exists():
        raise InputError(f"the zones {zones} do not exist; check the path")
    boundary = read_boundary(zones, where=where, zone_field=field, encoding=encoding)
    parts = boundary.zones or {"": boundary.geometry}
    extent = outline(map.whole).buffer(-0.25)
    shapes = zip(parts, _to_pixels(list(parts.values()), boundary.crs, map), strict=True)
    touching = {name: shape for name, shape in shapes if shape.intersects(extent)}
    if not touching:
        raise InputError(f"no polygon of {zones} overlaps the map {map.path}; check both CRSs")
    whole = polygons_of(shapely.union_all(list(touching.values())))
    area = Area(map.grid, whole, whole, touching if field else {})
    if problem := overlap_in(area):
        raise InputError(f"{problem}; keep one level of zones with --where, or mend {zones}")
    return area


def overlap_in(area: Area) -> str:
    """Names two zones that share ground, if any do."""
    names, shapes = list(area.zones), np.array(list(area.zones.values()), object)
    sizes = shapely.area(shapes)
    if not names or abs(sizes.sum() - area.boundary.area) < _OVERLAP * sizes.min():
        return ""
    first, second = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    first, second = first[first < second], second[first < second]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    pairs = np.flatnonzero(shared > _OVERLAP * np.minimum(sizes[first], sizes[second]) + 1)
    return next((f"the zones {names[first[n]]} and {names[second[n]]} overlap" for n in pairs), "")


def laid(boundary: Boundary, map: ClassMap) -> Area:
    whole, *zones = _to_pixels([boundary.geometry, *boundary.zones.values()], boundary.crs, map)
    return Area(map.grid, whole, whole, dict(zip(boundary.zones, zones, strict=True)))


def lifted(area: Area) -> Boundary:
    """The inverse of `laid`."""
    zones = {name: grids.apply(area.grid.affine, zone) for name, zone in area.zones.items()}
    return Boundary(grids.apply(area.grid.affine, area.boundary), grids.crs_of(area.grid), zones)


def with_zones(area: Area, other: Area) -> Area:
    """`area` divided by the zones of `other`."""
    kept = {name: zone for name, zone in other.zones.items() if zone.intersects(area.boundary)}
    return replace(area, zones=kept)


def save_beside(map: ClassMap, area: Area) -> None:
    """A job's map is empty outside its boundary, and that ground is not unmapped land."""
    record = {"fingerprint": _identity(map), **to_json(lifted(area))}
    formats.ZONES.write(map.path.with_suffix(SUFFIX), record)


def to_json(boundary: Boundary) -> Json:
    zones = {name: zone.wkb_hex for name, zone in boundary.zones.items()}
    return {"crs": boundary.crs, "boundary": boundary.geometry.wkb_hex, "zones": zones}


def from_json(record: Json) -> Boundary:
    zones = {name: shapely.from_wkb(zone) for name, zone in record["zones"].items()}
    return Boundary(shapely.from_wkb(str(record["boundary"])), record["crs"], zones)


def _identity(map: ClassMap) -> str:
    return fingerprint([float(n) for n in map.grid.affine[:6]], map.whole.shape)


def _to_pixels(shapes: list[BaseGeometry], crs: str, map: ClassMap) -> list[BaseGeometry]:
    """All in one pass. A shape that the map's CRS cannot show comes out empty."""
    together: BaseGeometry = shapely.GeometryCollection(shapes)
    if crs != map.crs:
        together = grids.reproject(together, crs, map.crs)
    inverse = ~map.grid.affine
    with np.errstate(invalid="ignore"):
        together = shapely.transform(together, lambda xy: np.column_stack(inverse @ tuple(xy.T)))
    moved = shapely.get_parts(together)
    moved[~np.isfinite(shapely.area(moved))] = shapely.Polygon()
    for number in np.flatnonzero(~shapely.is_valid(moved)):
        moved[number] = polygons_of(shapely.make_valid(moved[number]))
    return list(moved)
