"""Geometries in longitude and latitude, made safe at the antimeridian."""

import json
import math

import numpy as np
import shapely
from shapely import MultiPolygon, Polygon
from shapely.affinity import translate
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from cropcube_catalog.scenes import Json

_WORLD = shapely.box(-180, -90, 180, 90)
_MOST_VERTICES = 200


def on_globe(geometry: Json) -> BaseGeometry:
    """A valid geometry within -180 to 180. Raises ValueError unless it is GeoJSON in degrees.

    Parts that run past 180, or jump from 179 to -179, are split there.
    """
    try:
        parsed = shape(geometry)
    except (AttributeError, LookupError, TypeError, shapely.errors.ShapelyError) as error:
        raise ValueError("its geometry is not GeoJSON") from error
    west, south, east, north = parsed.bounds
    if not (west >= -540 and east <= 540 and south >= -90.5 and north <= 90.5):
        raise ValueError("its geometry is empty or not in longitude and latitude")
    if east - west <= 180 and west >= -180 and east <= 180:
        return parsed if parsed.is_valid else shapely.make_valid(parsed)
    pieces = []
    for part in shapely.get_parts(parsed):
        whole = shapely.make_valid(_unwrapped(part) if isinstance(part, Polygon) else part)
        cut = (translate(whole, turn).intersection(_WORLD) for turn in (-360, 0, 360))
        kind = shapely.get_dimensions(whole)
        pieces += [piece for piece in cut if shapely.get_dimensions(piece) == kind]
    return shapely.union_all(pieces)


def _unwrapped(polygon: Polygon) -> Polygon:
    shell, *holes = (np.array(ring.coords)[:, :2] for ring in shapely.get_rings(polygon))
    for ring in (shell, *holes):
        steps = np.abs(np.diff(ring[:, 0]))
        # An edge of a whole turn belongs to a box around the globe, and is meant as written.
        if not np.any(steps >= 360):
            ring[:, 0] = np.unwrap(ring[:, 0], period=360)
        ring[:, 0] += 360 * round((shell[:, 0].mean() - ring[:, 0].mean()) / 360)
    if abs(shell[-1, 0] - shell[0, 0]) > 180:  # it goes round a pole, so close it there
        pole = math.copysign(90, shell[:, 1].mean())
        shell = np.vstack([shell, (shell[-1, 0], pole), (shell[0, 0], pole)])
    return Polygon(shell, holes)


def extent(geometry: BaseGeometry) -> tuple[float, float, float, float]:
    """West, south, east, north. Across the antimeridian west is above east, as in GeoJSON."""
    west, south, east, north = geometry.bounds
    if east - west > 180:
        parts = shapely.bounds(shapely.get_parts(geometry))
        eastern = parts[:, 0] + parts[:, 2] > 0
        if eastern.any() and not eastern.all():
            start, stop = float(parts[eastern, 0].min()), float(parts[~eastern, 2].max())
            if stop + 360 - start < east - west:
                west, east = start, stop
    return west, south, east, north


def middle_longitude(geometry: BaseGeometry) -> float:
    west, _, east, _ = extent(geometry)
    middle = (west + east) / 2
    return middle if west <= east else middle - math.copysign(180, middle)


def outline(area: BaseGeometry) -> BaseGeometry:
    """A shape that covers the area and is small enough to send to a server."""
    simple, tolerance = area, 0.001
    if area.geom_type == "GeometryCollection":
        simple = area.buffer(tolerance, quad_segs=1).intersection(_WORLD)
    while shapely.get_num_coordinates(simple) > _MOST_VERTICES:
        # Each round grows the shape by more than it then cuts off.
        grown = simple.simplify(tolerance).buffer(3 * tolerance, quad_segs=2)
        simple = grown.simplify(tolerance).intersection(_WORLD)
        tolerance *= 2
    return shapely.orient_polygons(simple) if isinstance(simple, Polygon | MultiPolygon) else simple


def geojson(geometry: BaseGeometry) -> Json:
    """With lists, not tuples, so that it equals itself after a trip through JSON."""
    record: Json = json.loads(shapely.to_geojson(geometry))
    return record
