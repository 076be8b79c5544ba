"""Labelled points and polygons from the field, in a table or any vector file."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyproj
import shapely
from numpy.typing import NDArray

from cropcube.errors import InputError, as_input_error
from cropcube.reading.field_options import is_table
from cropcube.space import gcj02
from cropcube.space.features import read_features
from cropcube.space.grid import LONLAT, transformer
from cropcube.tables.read import Table, read_table
from cropcube_catalog.paths import AnyPath
from cropcube_models.class_names import classes_of
from cropcube_models.classes import ClassScheme

LABEL = (
    *("label", "crop", "crop type", "crop name", "class", "class name", "reference", "cover"),
    *("作物", "作物类型", "作物名称", "作物种类", "标签", "类别", "地类", "类型", "type"),
)
NO_COLUMN = "none"  # as `label`: the file's columns say nothing about the class
YEAR = ("year", "年份", "年度", "年")
_UNITS = ("", "(°)", "(度)", "(deg)", "(degrees)", "(m)")  # that a header may end in
_LON, _X, _LAT, _Y = (
    [name + unit for unit in _UNITS for name in names]
    for names in (
        ("lon", "longitude", "lng", "long", "经度", "东经"),
        ("x", "point x", "easting"),
        ("lat", "latitude", "纬度", "北纬"),
        ("y", "point y", "northing"),
    )
)
_AXES, _GEOMETRY = (_LON + _X, _LAT + _Y), ("wkt", "geometry")
_DATUM = ("datum", "坐标系", "坐标系统")
# CGCS2000 and WGS 84 agree within a metre or so.
_DATUMS = {"wgs84": None, "cgcs2000": None, "gcj02": gcj02.from_gcj02, "bd09": gcj02.from_bd09}
_ALIASES = {"gps": "wgs84", "高德": "gcj02", "火星": "gcj02", "百度": "bd09", "bd09ll": "bd09"}
_PART = r"(\d+(?:[.,]\d+)?)\s*"
_ANGLE = re.compile(
    rf"([-NSEW]?)\s*{_PART}[°度]\s*(?:{_PART}['\u2032\u2019分]\s*)?"
    rf"(?:{_PART}[\"'\u2032\u201d秒]*)?\s*([NSEW]?)"
)

Shapes = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class FieldData:
    """One entry for each row of `table`. Geometries are in WGS 84 longitude and latitude."""

    path: AnyPath
    geometries: Shapes
    labels: NDArray[np.str_]
    table: Table

    def classes(self, scheme: ClassScheme) -> NDArray[np.uint8]:
        """Class numbers from 1, and 0 where the label is empty. Raises InputError."""
        with as_input_error(f"{self.path}: "):
            return classes_of(self.labels, scheme)

    def of_year(self, year: int | None) -> "FieldData":
        """The rows of that year or of none. Without a year, the rows may not be of several."""
        if (column := self.table.find(*YEAR)) is None:
            return self
        if year is None:
            if len(set(self.table.text(column)) - {""}) > 1:
                raise InputError(f"{self.path} holds several years; give the imagery's with --year")
            return self
        years = self.table.numbers([column])[:, 0]
        kept = (years == year) | np.isnan(years)
        table = Table(self.path, self.table.frame[kept], self.table.separator)
        return FieldData(self.path, self.geometries[kept], self.labels[kept], table)


def read_field_data(
    path: AnyPath,
    *,
    label: str | None = None,
    datum: str | None = None,
    crs: str | None = None,
    layer: str | None = None,
    encoding: str = "utf-8",
    unnamed: str | None = None,
) -> FieldData:
    """`label` names the column of crops; `layer` a layer or sheet; `crs` that of bare coordinates.

    `unnamed` is the label of every row, where there is no column of labels.
    Bare degrees in China need `datum` or a datum column. Raises InputError.
    """
    if is_table(path):
        table, own_crs = read_table(path, encoding=encoding, sheet=layer), None
        shapes = _shapes_in(table)
    else:
        features = read_features(path, layer=layer, encoding=encoding)
        rows = pd.RangeIndex(1, len(features.shapes) + 1)
        table = Table(path, pd.DataFrame(features.fields, rows))
        if features.garbled and label != NO_COLUMN:  # refuse labels in an unnamed encoding
            features.column(table.find(*([label] if label else LABEL)) or min(features.garbled))
        shapes, own_crs = features.shapes, features.crs
        if own_crs is None and not (crs or datum or table.find(*_DATUM)):
            raise InputError(f"{path} names no CRS; give the crs option, or save it with its .prj")
    placed = _is_placed(shapes)
    if unnamed and (label == NO_COLUMN or not (label or table.find(*LABEL))):
        labels = np.where(placed, unnamed, "")
    else:
        labels = table.text(table.require(*([label] if label else LABEL)))
    _refuse(table, ~placed & (labels != ""), "has no coordinates; add them or remove the row")
    if not placed.any():
        raise InputError(f"{path} holds no point or polygon; give a file with some")
    table = Table(path, table.frame[placed], table.separator)
    shapes, labels = shapes[placed], labels[placed]
    _refuse(table, shapely.get_dimensions(shapes) == 1, "is a line; give points or polygons")
    shapes = _to_wgs84(table, shapes, crs or own_crs, datum)
    is_invalid = ~shapely.is_valid(shapes)
    shapes[is_invalid] = shapely.make_valid(shapes[is_invalid], method="structure")
    return FieldData(path, shapes, labels, table)


def places_in(table: Table, crs: str | None, datum: str | None) -> tuple[Shapes, NDArray[np.bool_]]:
    """Each row's place in WGS 84, and whether it has one, in a table that need not give any."""
    shapes = np.full(len(table.frame), None)
    if table.find(*_GEOMETRY) or all(table.find(*names) for names in _AXES):
        found = _shapes_in(table)
        points = shapely.get_coordinates(found)
        # Columns named x and y may as well count pixels, or the metres of an unknown CRS.
        if crs or table.find(*_LON) or ((np.abs(points) <= 180).all() and (points % 1).any()):
            shapes = _to_wgs84(table, found, crs, datum)
    return shapes, _is_placed(shapes)


def _is_placed(shapes: Shapes) -> NDArray[np.bool_]:
    return np.asarray(~(shapely.is_missing(shapes) | shapely.is_empty(shapes)))


def _refuse(table: Table, wrong: NDArray[np.bool_], problem: str) -> None:
    if wrong.any():
        raise InputError(f"row {table.frame.index[int(wrong.argmax())]} of {table.path} {problem}")


def _shapes_in(table: Table) -> Shapes:
    if column := table.find(*_GEOMETRY):
        cells = table.frame[column].to_numpy()
        if pd.api.types.infer_dtype(cells) == "bytes":
            return np.asarray(shapely.from_wkb(cells, on_invalid="ignore"))
        return np.asarray(shapely.from_wkt(table.text(column), on_invalid="ignore"))
    points = np.column_stack([_coordinate(table, names) for names in _AXES])
    return np.where(np.isnan(points).any(axis=1), None, shapely.points(points))  # type: ignore[call-overload,no-any-return]


def _coordinate(table: Table, names: list[str]) -> NDArray[np.float64]:
    """Decimal numbers, or degrees, minutes and seconds."""
    column = table.require(*names)
    try:
        return table.numbers([column])[:, 0]
    except InputError:
        texts = [unicodedata.normalize("NFKC", text).upper() for text in table.text(column)]
        angles = [_ANGLE.fullmatch(text) for text in texts]
        if not all(angle or not text for angle, text in zip(angles, texts, strict=True)):
            raise
    return np.array([_degrees(angle) if angle else np.nan for angle in angles])


def _degrees(angle: re.Match[str]) -> float:
    parts = (float((part or "0").replace(",", ".")) for part in angle.groups()[1:4])
    size = sum(part / 60**n for n, part in enumerate(parts))
    return -size if {angle[1], angle[5]} & {"-", "S", "W"} else size


def _to_wgs84(table: Table, shapes: Shapes, crs: str | None, datum: str | None) -> Shapes:
    points, owner = shapely.get_coordinates(shapes, return_index=True)

    def refuse(wrong: NDArray[np.bool_], problem: str) -> None:
        _refuse(table, np.bincount(owner, wrong, len(shapes)) > 0, problem)

    if crs:
        try:
            is_projected = not pyproj.CRS(crs).is_geographic
            moved = np.column_stack(transformer(crs, LONLAT).transform(*points.T))
        except pyproj.exceptions.ProjError:
            raise InputError(f"{crs!r} is not a CRS; write a code such as EPSG:32652") from None
        if is_projected:
            refuse(~np.isfinite(moved).all(axis=1), f"lies outside {crs}; check the crs")
        points = np.where(np.isfinite(moved), moved, points)
    refuse(np.abs(points).max(axis=1) > 180, "is not in degrees; give the crs option")
    refuse(np.abs(points[:, 1]) > 90, "has a latitude beyond 90; swap longitude and latitude")

    column = table.find(*_DATUM)
    given = table.text(column) if column else np.full(len(shapes), "")
    names, which = np.unique(given, return_inverse=True)
    for number, name in enumerate(names.tolist()):
        rows = which[owner] == number
        if name and datum and datum_named(name) != datum_named(datum):
            refuse(rows, f"has the datum {name}, but the option says {datum}; remove one")
        if not (name or datum or crs):
            refuse(
                rows & gcj02.in_china(points),
                "lies in China, where phone maps shift coordinates by hundreds of metres; give "
                "the datum option or a datum column: wgs84 or cgcs2000 (a GPS receiver), gcj02 "
                "(Amap, Tencent) or bd09 (Baidu)",
            )
        if convert := _DATUMS[datum_named(name or datum or "wgs84")]:
            points[rows] = convert(points[rows])
    return np.asarray(shapely.set_coordinates(shapely.force_2d(shapes), points))


def datum_named(name: str) -> str:
    """Raises InputError for an unknown datum."""
    key = re.sub(r"[\s_-]|坐标系?", "", name).casefold()
    if (key := _ALIASES.get(key, key)) not in _DATUMS:
        raise InputError(f"{name!r} is not a datum; choose from {', '.join(_DATUMS)}")
    return key
