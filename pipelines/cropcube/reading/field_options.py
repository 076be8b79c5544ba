"""Which files hold field data and how to read them, known without loading a table library."""

from dataclasses import dataclass
from pathlib import Path

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq")
VECTORS = (".gpkg", ".shp", ".zip", ".geojson", ".json", ".fgb", ".kml")


@dataclass(frozen=True)
class FieldOptions:
    """The keyword arguments of `read_field_data`."""

    label: str | None = None
    datum: str | None = None
    crs: str | None = None
    layer: str | None = None
    encoding: str = "utf-8"


def is_table(path: str | Path) -> bool:
    return Path(path).suffix.lower() in TABLES


def is_field_data(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (*TABLES, *VECTORS)
