"""The boxes and geometries of queries, in longitude and latitude."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from cropcube_catalog.errors import CatalogError

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry


class Box(NamedTuple):
    """Across the antimeridian, west is above east."""

    west: float
    south: float
    east: float
    north: float

    @property
    def parts(self) -> list["Box"]:
        if self.west <= self.east:
            return [self]
        return [self._replace(east=180), self._replace(west=-180)]


def box_of(edges: str | Sequence[float]) -> Box:
    """From four numbers, or six with heights, which are ignored. Raises CatalogError."""
    try:
        parts = edges.strip("[]() ").split(",") if isinstance(edges, str) else edges
        numbers = [float(part) for part in parts]
    except (TypeError, ValueError, OverflowError):
        numbers = []
    if len(numbers) not in (4, 6) or not all(map(math.isfinite, numbers)):
        raise CatalogError(f"the bbox {str(edges)[:80]} is not four numbers; write W,S,E,N")
    box = Box(*numbers[:2], *numbers[len(numbers) // 2 :][:2])
    if max(abs(box.west), abs(box.east)) > 180 or not -90 <= box.south <= box.north <= 90:
        raise CatalogError(
            f"the bbox {edges} is not west, south, east, north in degrees; check their order"
        )
    return box


def area_of(geometry: Any) -> "BaseGeometry":
    """From a Box, GeoJSON (a geometry or features) or anything with `__geo_interface__`."""
    import shapely

    from cropcube_catalog.footprints import on_globe

    if isinstance(geometry, Box):
        # A hull stays valid where the box is a line or a point.
        corners = ([(w, s), (e, s), (e, n), (w, n)] for w, s, e, n in geometry.parts)
        return shapely.union_all([shapely.MultiPoint(each).convex_hull for each in corners])
    match getattr(geometry, "__geo_interface__", geometry):
        case {"type": "FeatureCollection", "features": [_, *_] as features}:
            return shapely.union_all([area_of(feature) for feature in features])
        case {"type": "Feature", "geometry": inner}:
            return area_of(inner)
        case geojson:
            try:
                area = on_globe(geojson)  # which checks it
            except ValueError as error:
                raise CatalogError(
                    f"the area is refused: {error}; give GeoJSON in degrees"
                ) from None
            # GeoJSON's edges are straight in longitude, even those over half a turn long.
            written = shapely.geometry.shape(geojson)
            within = written.bounds[0] >= -180 and written.bounds[2] <= 180
            return shapely.make_valid(written) if within else area
