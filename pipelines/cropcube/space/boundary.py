"""Reading a boundary from any vector file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyproj
import shapely
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError
from cropcube.space.masks import polygons_of

_NO_ZONE = "(no zone)"


@dataclass(frozen=True)
class Boundary:
    geometry: BaseGeometry
    crs: str
    zones: dict[str, BaseGeometry]


def read_boundary(
    path: Path, *, layer: str | None = None, where: str | None = None, zone_field: str | None = None
) -> Boundary:
    """The union of a file's polygons, repaired where invalid, and their union by zone."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise InputError(f"the boundary {path} does not exist; paths are relative to the job file")
    try:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind]
        if layer is None and len(layers) > 1:
            raise InputError(f"{path} has the layers {', '.join(layers)}; choose one with `layer`")
        meta, _, wkb, fields = pyogrio.raw.read(
            path, layer=layer or next(iter(layers), None), where=where, force_2d=True
        )
    except (DataSourceError, DataLayerError, ValueError) as error:
        raise InputError(f"the boundary {path} cannot be read: {error}") from None

    shapes = shapely.from_wkb([] if wkb is None else wkb, on_invalid="fix")
    shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    for number in np.flatnonzero(~(shapely.area(shapes) > 0)):
        values = [_zone_code(column[number]) for column in fields]
        if shapes[number] is not None or set(values) - {_NO_ZONE, ""}:  # not just an empty row
            raise InputError(
                f"feature {number + 1} of {path} ({', '.join(values[:3])}) holds no polygon; "
                "repair it, or leave it out with `where`"
            )
    geometry = polygons_of(shapely.union_all(shapes))
    if geometry.is_empty:
        raise InputError(f"{path} holds no polygon" + (f" where {where}" if where else ""))
    if not meta["crs"]:
        raise InputError(f"{path} names no CRS; save it with one (a shapefile needs its .prj)")
    if pyproj.CRS(meta["crs"]).is_geographic:
        check_lonlat(geometry.bounds, str(path))

    zones: dict[str, BaseGeometry] = {}
    if zone_field is not None:
        names = list(meta["fields"])
        matches = [name for name in names if name.casefold() == zone_field.casefold()]
        if not matches:
            raise InputError(f"{path} has no field {zone_field!r}; it has {', '.join(names)}")
        codes = np.array([_zone_code(value) for value in fields[names.index(matches[0])]])
        for code in np.unique(codes):
            zones[str(code)] = polygons_of(shapely.union_all(shapes[codes == code]))
    return Boundary(geometry, meta["crs"], zones)


def check_lonlat(bounds: tuple[float, float, float, float], what: str) -> None:
    west, south, east, north = bounds
    if max(abs(west), abs(east)) > 360 or max(abs(south), abs(north)) > 180:
        raise InputError(f"{what} should be in degrees but holds {bounds}; give its true CRS")
    if max(abs(south), abs(north)) > 90:
        raise InputError(f"{what} has latitudes beyond 90; longitude and latitude look swapped")
    if max(abs(west), abs(east)) > 180 or east - west > 180:
        raise InputError(f"{what} crosses the 180th meridian; make a site of each side")


def _zone_code(value: object) -> str:
    if value is None or value != value:
        return _NO_ZONE
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
