"""STAC 1.1 items for results by zone: histograms, and the yields forecast from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import PurePosixPath
from typing import Any

from cropcube_catalog.publish.items import _ZARR, Link, _asset, _item, file_asset
from cropcube_catalog.scenes import Json

_AXES = {
    "zone": "The code of the zone",
    "year": "The year in which the season ends",
    "band": "The band",
    "time": "The day of the year on which the step starts",
}


@dataclass(frozen=True)
class TableFile:
    href: str
    columns: Mapping[str, str]
    """Types by name. A column named geometry makes it GeoParquet."""
    rows: int


def histogram_item(
    id: str,
    geometry: Json,
    start: date,
    end: date,
    href: str,
    outlines: TableFile,
    axes: Mapping[str, Sequence[str | int]],
    bins: int,
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """A Zarr store of ``histogram(zone, year, band, time, bin)``. ``axes`` label the first four."""
    dimensions: Json = {
        name: {
            "type": "bands" if name == "band" else name,
            "description": description,
            "values": list(axes[name]),
        }
        for name, description in _AXES.items()
    }
    dimensions["bin"] = {"type": "bin", "extent": [0, bins - 1], "step": 1}
    dimensions["edge"] = {"type": "bin", "extent": [0, bins], "step": 1}
    variables = {
        "histogram": {"type": "data", "dimensions": [*_AXES, "bin"], "unit": "pixels"},
        "crop_hectares": {"type": "data", "dimensions": ["zone", "year"], "unit": "ha"},
        "bin_edges": {"type": "auxiliary", "dimensions": ["band", "edge"]},
    }
    fields = {"cube:dimensions": dimensions, "cube:variables": variables, **_table(outlines)}
    assets = {
        "data": _asset(href, _ZARR, "Zarr store", "data"),
        "zones": _table_asset(outlines, "Outlines of the zones"),
    }
    return _item(
        id, "histograms", geometry, start, end, {**fields, **properties}, assets,
        links=[Link("store", href), *links],
        extensions=("datacube", "table"),
    )  # fmt: skip


def yield_item(
    id: str,
    geometry: Json,
    start: date,
    end: date,
    tables: Mapping[str, TableFile],
    figures: Mapping[str, str],
    model: Sequence[str],
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """``tables`` go by asset key and include "forecasts"; ``figures`` are PNG hrefs by caption.

    ``model`` are the hrefs of the trained forecaster's files.
    """
    assets = {
        key: _table_asset(table, key.replace("_", " ").capitalize())
        for key, table in tables.items()
    }
    for caption, href in figures.items():
        name = PurePosixPath(href).stem
        key, role = ("thumbnail",) * 2 if name == "map" else (f"figure-{name}", "graphic")
        assets[key] = _asset(href, "image/png", caption, role)
    for href in model:
        name = PurePosixPath(href).name
        assets[f"model-{name}"] = file_asset(href, f"The forecaster's {name}", "metadata")
    fields = _table(tables["forecasts"])
    return _item(
        id, "yields", geometry, start, end, {**fields, **properties}, assets,
        links=links,
        extensions=("table",),
    )  # fmt: skip


def _table(table: TableFile) -> Json:
    columns = [{"name": name, "type": kind} for name, kind in table.columns.items()]
    spatial = {"table:primary_geometry": "geometry"} if "geometry" in table.columns else {}
    return {"table:columns": columns, "table:row_count": table.rows, **spatial}


def _table_asset(table: TableFile, title: str) -> Json:
    return file_asset(table.href, title, "data") | _table(table)
