"""STAC items for figures by zone or site: tables, histograms and yields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import PurePosixPath
from typing import Any

from cropcube_catalog.paths import AnyPath, fetched
from cropcube_catalog.publish.items import ZARR, Link, asset_of, file_asset, item_of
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

    @classmethod
    def of(cls, path: AnyPath, href: str) -> "TableFile":
        """From a Parquet or CSV file."""
        import pyarrow.csv
        import pyarrow.parquet

        if path.suffix == ".parquet":
            table = pyarrow.parquet.ParquetFile(fetched(path)).read()
        else:
            as_text = pyarrow.csv.ConvertOptions(column_types={"zone": pyarrow.string()})
            table = pyarrow.csv.read_csv(fetched(path), convert_options=as_text)
        return cls(href, {field.name: str(field.type) for field in table.schema}, table.num_rows)


def table_item(
    id: str,
    collection: str,
    geometry: Json,
    start: date,
    end: date,
    files: Mapping[str, AnyPath],
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """One table in several formats, by href. Parquet is the main asset, or else CSV."""
    hrefs = sorted(files, key=lambda href: (not href.endswith(".parquet"), href))
    keys = ["data", *(files[href].suffix[1:] for href in hrefs[1:])]
    assets = {k: file_asset(h, files[h].name, "data") for k, h in zip(keys, hrefs, strict=True)}
    fields = _table(TableFile.of(files[hrefs[0]], hrefs[0]))
    return item_of(
        id, collection, geometry, start, end, {**fields, **properties}, assets,
        links=links,
        extensions=("table",),
    )  # fmt: skip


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
        "data": asset_of(href, ZARR, "Zarr store", "data"),
        "zones": _table_asset(outlines, "Outlines of the zones"),
    }
    return item_of(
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
        assets[key] = asset_of(href, "image/png", caption, role)
    for href in model:
        name = PurePosixPath(href).name
        assets[f"model-{name}"] = file_asset(href, f"The forecaster's {name}", "metadata")
    fields = _table(tables["forecasts"])
    return item_of(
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
