"""Which files hold field data and how to read them, known without loading a table library."""

from dataclasses import dataclass
from pathlib import Path

from cropcube import tables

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
    return Path(path).suffix.lower() in tables.SUFFIXES


def is_field_data(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (*tables.SUFFIXES, *VECTORS)
