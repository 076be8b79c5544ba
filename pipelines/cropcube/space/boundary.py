"""Reading a boundary and its zones from any vector file."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError, as_input_error
from cropcube.space.features import read_features
from cropcube.space.grid import metres_a_unit
from cropcube.space.masks import polygons_of
from cropcube_catalog.paths import AnyPath

_EQUATOR, _LEAST_FIELD = 40_100_000, 30  # metres; degrees that are called metres span fewer
_NO_ZONE = "(no zone)"


@dataclass(frozen=True)
class Boundary:
    geometry: BaseGeometry
    crs: str
    zones: dict[str, BaseGeometry]


def read_boundary(
    path: AnyPath,
    *,
    layer: str | None = None,
    where: str | None = None,
    zone_field: str | None = None,
    encoding: str = "utf-8",
) -> Boundary:
    """The union of a file's polygons, repaired where invalid, and their union by zone."""
    if not path.exists():
        raise InputError(f"the boundary {path} does not exist; paths are relative to the job file")
    with as_input_error("the boundary "):
        features = read_features(path, layer=layer, where=where, encoding=encoding)
    shapes, broken = features.shapes.copy(), ~shapely.is_valid(features.shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    for number in np.flatnonzero(~(shapely.area(shapes) > 0)):
        values = [zone_code(column[number]) for column in features.fields.values()]
        if shapes[number] is not None or set(values) - {_NO_ZONE, ""}:  # not just an empty row
            raise InputError(
                f"feature {number + 1} of {path} ({', '.join(values[:3])}) holds no polygon; "
                "repair it, or leave it out with `where`"
            )
    geometry = _joined(shapes)
    if geometry.is_empty:
        raise InputError(f"{path} holds no polygon" + (f" where {where}" if where else ""))
    if not features.crs:
        raise InputError(f"{path} names no CRS; save it with one (a shapefile needs its .prj)")
    if pyproj.CRS(features.crs).is_geographic:
        check_lonlat(geometry.bounds, str(path))
    else:
        _check_projected(geometry.bounds, features.crs, path)

    zones: dict[str, BaseGeometry] = {}
    if zone_field is not None:
        codes = np.array([zone_code(value) for value in features.column(zone_field)])
        for code in np.unique(codes):
            zones[str(code)] = _joined(shapes[codes == code])
    return Boundary(geometry, features.crs, zones)


def _check_projected(bounds: tuple[float, float, float, float], crs: str, path: AnyPath) -> None:
    west, south, east, north = bounds
    span = max(east - west, north - south) * metres_a_unit(crs)
    if span > _EQUATOR or (max(map(abs, bounds)) <= 180 and span < _LEAST_FIELD):
        raise InputError(
            f"{path} would be {span:,.0f} m across in {pyproj.CRS(crs).name}; give its true CRS"
        )


def _joined(shapes: NDArray[np.object_]) -> BaseGeometry:
    """A union takes a second for a detailed coast, even if there is nothing to join it to."""
    is_alone = len(shapes) == 1 and isinstance(shapes[0], shapely.Polygon | shapely.MultiPolygon)
    return polygons_of(shapes[0] if is_alone else shapely.union_all(shapes))


def check_lonlat(bounds: tuple[float, float, float, float], what: str) -> None:
    west, south, east, north = bounds
    if max(abs(west), abs(east)) > 360 or max(abs(south), abs(north)) > 180:
        raise InputError(f"{what} should be in degrees but holds {bounds}; give its true CRS")
    if max(abs(south), abs(north)) > 90:
        raise InputError(f"{what} has latitudes beyond 90; longitude and latitude look swapped")
    if max(abs(west), abs(east)) > 180 or east - west > 180:
        raise InputError(f"{what} crosses the 180th meridian; make a site of each side")


def zone_code(value: object) -> str:
    if value is None or value != value:
        return _NO_ZONE
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value)).strip()
