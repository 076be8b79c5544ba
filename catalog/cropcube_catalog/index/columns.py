"""Items as the columns of stac-geoparquet.

A property whose values share no Parquet type is kept as JSON text, so that none is lost.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import shapely

from cropcube_catalog.documents import links_of
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.footprints import on_globe
from cropcube_catalog.index.root import Root
from cropcube_catalog.index.table import POSITION, RESERVED, SOURCE, STAMP
from cropcube_catalog.index.times import instant
from cropcube_catalog.scenes import Json

MOST_COLUMNS = 2000
_MOST_LEAVES = 256  # of one nested column; beyond it, its keys are data and no schema
_TIMES = {"datetime", "start_datetime", "end_datetime", "created", "updated", "expires"}
_TIMES |= {"published", "unpublished"}
_LINK = pa.list_(pa.struct([("rel", pa.string()), ("href", pa.string())]))


class Record(NamedTuple):
    """An item, and the file that holds it. `position` is -1 unless that file is a list."""

    item: Json
    source: str
    position: int
    stamp: int


def is_item(item: Any) -> bool:
    """Whether it has what the index reads of an item, each of the right type."""
    return (
        isinstance(item, dict)
        and isinstance(item.get("id"), str)
        and isinstance(item.get("collection") or "", str)
        and isinstance(item.get("properties"), dict)
        and isinstance(assets := item.get("assets") or {}, dict)
        and all(isinstance(a, dict) and isinstance(a.get("href"), str) for a in assets.values())
        and has_links(item)
    )


def has_links(document: Json) -> bool:
    return isinstance(links := document.get("links") or [], list) and all(
        isinstance(link, dict)
        and isinstance(link.get("href") or "", str)
        and isinstance(link.get("rel"), str)
        for link in links
    )


def tabulate(records: Sequence[Record], root: Root) -> pa.Table:
    """Hrefs become relative to the catalog's folder."""
    items = [record.item for record in records]
    shapes = _shapes(items)
    edges = [pa.array(edge, pa.float64()) for edge in shapely.bounds(shapes).reshape(-1, 4).T]
    assets = [
        {key: {**asset, "href": root.path_of(asset["href"], source)} for key, asset in each.items()}
        for item, source, *_ in records
        for each in [item.get("assets") or {}]
    ]
    links = [
        [
            {"rel": link["rel"], "href": root.path_of(link["href"], source)}
            for link in links_of(item, "collection", "derived_from")
        ]
        for item, source, *_ in records
    ]
    columns = {
        "type": pa.array(["Feature"] * len(items), pa.string()),
        "stac_version": _column([item.get("stac_version") for item in items]),
        "stac_extensions": _column([item.get("stac_extensions") for item in items]),
        "id": pa.array([item["id"] for item in items], pa.string()),
        "collection": pa.array([item.get("collection") or None for item in items], pa.string()),
        "geometry": pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary()),
        "bbox": pa.StructArray.from_arrays(edges, ["xmin", "ymin", "xmax", "ymax"]),
        "links": pa.array(links, _LINK),
        "assets": _column([each or None for each in assets]),
        SOURCE: pa.array([record.source for record in records], pa.string()),
        POSITION: pa.array([record.position for record in records], pa.int64()),
        STAMP: pa.array([record.stamp for record in records], pa.int64()),
    }
    properties = [item["properties"] for item in items]
    names = {"datetime": None} | dict.fromkeys(name for each in properties for name in each)
    _check_width(len(names))
    for name in names:
        values = [each.get(name) for each in properties]
        columns[f"properties.{name}" if name in RESERVED else name] = (
            pa.array(list(map(instant, values)), pa.timestamp("us", "UTC"))
            if name in _TIMES
            else _column(values)
        )
    return pa.table(columns)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """The rows of all, newest first. Columns that no row has any more are dropped."""
    names = dict.fromkeys(name for table in tables for name in table.column_names)
    _check_width(len(names))
    columns = {}
    for name in names:
        parts = [t[name] if name in t.column_names else pa.nulls(len(t)) for t in tables]
        parts = [pa.nulls(len(p)) if _is_void(name, p) else p for p in parts]
        column = _concatenated(parts)
        if name in RESERVED or not _is_void(name, column):
            columns[name] = column
    order = [(name, "ascending") for name in ("collection", "id", SOURCE, POSITION)]
    return pa.table(columns).sort_by([("datetime", "descending"), *order])


def _is_void(name: str, column: pa.Array) -> bool:
    return name not in RESERVED and name != "datetime" and column.null_count == len(column)


def _concatenated(parts: Sequence[pa.Array]) -> pa.ChunkedArray:
    with suppress(pa.ArrowException):
        tables = [pa.table({"": part}) for part in parts]
        if _leaves(
            pa.unify_schemas([t.schema for t in tables], promote_options="permissive")[0].type
        ):
            return pa.concat_tables(tables, promote_options="permissive")[0]
    texts = (part if part.type == pa.json_() else _json(part.to_pylist()) for part in parts)
    return pa.concat_tables(pa.table({"": text}) for text in texts)[0]


def _column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) < 2 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            if _leaves(kind := pa.infer_type(values) if kinds else pa.null()):
                return pa.array(values, kind)
    return _json(values)


def _json(values: list[Any]) -> pa.Array:
    texts = [None if value is None else orjson.dumps(value).decode() for value in values]
    return pa.array(texts, pa.json_())


def _leaves(kind: pa.DataType) -> int:
    """The Parquet columns that a type takes; 0 if it has an empty object or takes too many."""
    if pa.types.is_list(kind):
        return _leaves(kind.value_type)
    if not pa.types.is_struct(kind):
        return 1
    counts = [_leaves(field.type) for field in kind]
    return sum(counts) if all(counts) and sum(counts) <= _MOST_LEAVES else 0


def _shapes(items: Sequence[Json]) -> Any:
    """Geometries as written, except where an item says that it crosses the antimeridian."""
    texts = np.array([orjson.dumps(item.get("geometry")) for item in items], object)
    shapes = shapely.from_geojson(texts, on_invalid="ignore")
    west, _, east, _ = shapely.bounds(shapes).reshape(-1, 4).T
    for row in np.flatnonzero(~((east - west <= 180) & (west >= -180) & (east <= 180))):
        item = items[int(row)]
        box = item.get("bbox") or []
        with suppress(ValueError, TypeError, LookupError):
            if not (west[row] >= -180 and east[row] <= 180) or box[0] > box[len(box) // 2]:
                shapes[row] = on_globe(item["geometry"])
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken])
    return shapely.force_2d(shapes)


def _check_width(count: int) -> None:
    if count > MOST_COLUMNS:
        raise CatalogError(
            f"the items have more than {MOST_COLUMNS} different properties; split the catalog"
        )
