"""Reading features, and a boundary, from any vector file."""

import json
import unicodedata
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError, as_input_error
from cropcube.space.masks import polygons_of
from cropcube.store.inputs import on_disk
from cropcube_catalog.paths import AnyPath

MAX_UNPACKED = 4 * 2**30  # a shapefile's two large parts end at 2 GiB each
_NO_ZONE = "(no zone)"


@dataclass(frozen=True)
class Boundary:
    geometry: BaseGeometry
    crs: str
    zones: dict[str, BaseGeometry]


@dataclass(frozen=True, eq=False)
class Features:
    shapes: NDArray[np.object_]
    crs: str | None
    fields: dict[str, NDArray[Any]]


def read_features(
    path: AnyPath, *, layer: str | None = None, where: str | None = None, encoding: str = "utf-8"
) -> Features:
    """One layer of a vector file. `encoding` is for shapefiles that do not name theirs."""
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    # Rings that are open or hold no numbers are repaired or refused later, without GDAL's warning.
    with on_disk(path) as file, warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return _features(file, layer, where, encoding)


def _features(path: Path, layer: str | None, where: str | None, encoding: str) -> Features:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    is_zip = path.suffix.lower() in (".zip", ".kmz") and zipfile.is_zipfile(path)
    source = _inside(path) if is_zip else path
    if path.suffix.lower() in (".geojson", ".json"):
        _check_types(path)
    try:
        layers = [name for name, kind in pyogrio.list_layers(source) if kind]
        if layer is None and len(layers) > 1:
            raise InputError(f"{path} has the layers {', '.join(layers)}; choose one with `layer`")
        meta, _, wkb, fields = pyogrio.raw.read(
            source,
            layer=layer or next(iter(layers), None),
            where=where,
            force_2d=True,
            encoding=None if encoding == "utf-8" else encoding,
        )
    except (DataSourceError, DataLayerError, ValueError, LookupError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    shapes = np.asarray(shapely.from_wkb([] if wkb is None else wkb, on_invalid="fix"), object)
    return Features(shapes, meta["crs"], dict(zip(meta["fields"], fields, strict=True)))


def _check_types(path: Path) -> None:
    """GDAL passes over a GeoJSON feature whose type is misspelt, and says nothing."""
    content = path.read_bytes()
    if content.count(b'"geometry"') <= content.count(b'"Feature"'):
        return
    try:
        document = json.loads(content)
        features = document["features"] if document["type"] == "FeatureCollection" else ()
        kinds = [feature.get("type") for feature in features]
    except (ValueError, LookupError, TypeError, AttributeError):
        return  # another format, or damage that GDAL does report
    for number, kind in enumerate(kinds, 1):
        if kind != "Feature":
            raise InputError(f'feature {number} of {path} has the type {kind!r}; write "Feature"')


def _inside(path: Path) -> str | Path:
    """GDAL looks only at the top of a zip file, and people zip the folder."""
    with zipfile.ZipFile(path) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_UNPACKED:
            raise InputError(
                f"{path} unpacks to {size / 2**30:.1f} GiB, over the limit of "
                f"{MAX_UNPACKED >> 30} GiB; unpack it, or export just the features that you need"
            )
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    folders = {name.rpartition("/")[0] for name in names if name.lower().endswith(".shp")}
    return f"/vsizip/{path}/{folders.pop()}" if len(folders) == 1 else path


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
    shapes = shapely.make_valid(features.shapes, method="structure", keep_collapsed=False)
    for number in np.flatnonzero(~(shapely.area(shapes) > 0)):
        values = [zone_code(column[number]) for column in features.fields.values()]
        if shapes[number] is not None or set(values) - {_NO_ZONE, ""}:  # not just an empty row
            raise InputError(
                f"feature {number + 1} of {path} ({', '.join(values[:3])}) holds no polygon; "
                "repair it, or leave it out with `where`"
            )
    geometry = polygons_of(shapely.union_all(shapes))
    if geometry.is_empty:
        raise InputError(f"{path} holds no polygon" + (f" where {where}" if where else ""))
    if not features.crs:
        raise InputError(f"{path} names no CRS; save it with one (a shapefile needs its .prj)")
    if pyproj.CRS(features.crs).is_geographic:
        check_lonlat(geometry.bounds, str(path))

    zones: dict[str, BaseGeometry] = {}
    if zone_field is not None:
        names = list(features.fields)
        matches = [name for name in names if name.casefold() == zone_field.casefold()]
        if not matches:
            raise InputError(f"{path} has no field {zone_field!r}; it has {', '.join(names)}")
        codes = np.array([zone_code(value) for value in features.fields[matches[0]]])
        for code in np.unique(codes):
            zones[str(code)] = polygons_of(shapely.union_all(shapes[codes == code]))
    return Boundary(geometry, features.crs, zones)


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
