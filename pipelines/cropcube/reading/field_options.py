"""Which files hold field data and how to read them, known without loading a table library."""

from dataclasses import dataclass
from pathlib import PurePath

from cropcube import tables
from cropcube_catalog.paths import AnyPath

VECTORS = (".gpkg", ".shp", ".zip", ".geojson", ".json", ".fgb", ".kml")


@dataclass(frozen=True)
class FieldOptions:
    """The keyword arguments of `read_field_data`."""

    label: str | None = None
    datum: str | None = None
    crs: str | None = None
    layer: str | None = None
    encoding: str = "utf-8"


def is_table(path: str | AnyPath) -> bool:
    return PurePath(str(path)).suffix.lower() in tables.SUFFIXES


def is_field_data(path: str | AnyPath) -> bool:
    return PurePath(str(path)).suffix.lower() in (*tables.SUFFIXES, *VECTORS)
