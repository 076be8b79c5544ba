"""The columns that yield tables and tables of regional means have in common."""

import re

import numpy as np

from cropcube.errors import InputError
from cropcube.tables import SUFFIXES
from cropcube.tables.read import Table
from cropcube_catalog.paths import AnyPath
from cropcube_models.yields.panel import Array

ZONE = (
    "zone", "zone_id", "zone_code", "adm_id", "fips", "geoid", "adcode", "code", "county_code",
    "行政区划代码", "区划代码", "代码", "county", "district", "prefecture", "region", "zone_name",
    "name", "县", "县名", "区县", "县区", "市县", "县(市、区)", "地区", "名称", "id",
)  # fmt: skip
YEAR = ("year", "harvest_year", "年份", "年", "年度")
TARGETS = {
    "yield": ("yield", "单产", "單產", "亩产", "单位面积产量"),
    "production": ("production", "总产量", "总产", "产量"),
}
YEAR_PATTERN = r"((?:19|20|21)\d\d)(?:年|[.,]0+|-\d\d-\d\d(?: 00:00:00)?)?"


def tables_in(path: AnyPath) -> list[AnyPath]:
    """The file itself, or the tables of a folder."""
    if not path.is_dir():
        return [path]
    listed: list[AnyPath] = sorted(path.iterdir(), key=str)
    files = (file for file in listed if not file.name.startswith((".", "~$")))
    if not (found := [file for file in files if file.suffix.lower() in SUFFIXES]):
        raise InputError(f"{path} holds neither a Zarr store nor tables; check the path")
    return found


def zones_of(table: Table, used: Array) -> Array:
    column = table.require(*ZONE)
    zones = table.text(column)
    if (empty := used & (zones == "")).any():
        row = table.frame.index[empty.argmax()]
        raise InputError(f"row {row} of {table.path} has no {column}; fill it in or remove the row")
    return zones


def years_of(table: Table, used: Array) -> Array:
    texts, inverse = np.unique(table.text(table.require(*YEAR)), return_inverse=True)
    matches = (re.fullmatch(YEAR_PATTERN, re.sub(r"^(\d)[, .](\d{3})$", r"\1\2", t)) for t in texts)
    years = np.array([int(match[1]) if match else 0 for match in matches], int)[inverse]
    if (wrong := used & (years == 0)).any():
        raise InputError(
            f"{str(texts[inverse][wrong][0])!r} in row {table.frame.index[wrong.argmax()]} of "
            f"{table.path} is not a year; write the harvest year, as 2020"
        )
    return years
