"""Reading official figures: long tables, yearbook tables with a column a year, and NASS exports."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.tables.read import Table, read_table
from cropcube.wording import some
from cropcube.yields.columns import TARGETS, YEAR, YEAR_PATTERN, tables_in, years_of, zones_of
from cropcube.yields.options import Options
from cropcube.yields.units import parse_unit
from cropcube_catalog.paths import AnyPath
from cropcube_models.yields.panel import Array

_WITHHELD = ("(D)", "(NA)", "(S)", "(X)", "(Z)", "...", "..", "\u2026", "\u2014", ":")


@dataclass(frozen=True)
class Statistics:
    """`frame` has zone, year, value, and `source`: the row and file, for messages."""

    frame: pd.DataFrame
    unit: str | None
    columns: dict[AnyPath, str]  # that the figures came from, by resolved path


def read_statistics(paths: Sequence[AnyPath], options: Options) -> Statistics:
    """Raises InputError."""
    frames, units, columns = [], set(), {}
    for path in (file for each in paths for file in tables_in(each)):
        table = read_table(path, encoding=options.encoding, sheet=options.sheet)
        if table.find("Data Item") and table.find("State ANSI"):
            frame, found = _quick_stats(table, options)
        else:
            frame, found, columns[path.resolve()] = _plain(table, options)
        frames.append(frame)
        units |= found
    named = sorted({parse_unit(unit) or unit for unit in units if unit})
    if len(named) > 1:
        raise InputError(f"the figures come in {' and '.join(named)}; convert them to one unit")
    unit = named[0] if named else None
    if options.unit:
        given = parse_unit(options.unit) or options.unit
        if unit and parse_unit(unit) and unit != given:
            raise InputError(
                f"the table's figures are in {unit}, not {given}, and are never converted; "
                "remove the unit setting"
            )
        unit = given
    if (frame := pd.concat(frames, ignore_index=True)).empty:
        raise InputError(f"{paths[0]} holds no {options.target} figures; check the table")
    return Statistics(frame, unit, columns)


def _plain(table: Table, options: Options) -> tuple[pd.DataFrame, set[str], str]:
    """The figures, their units, and their column if they have just one."""
    by_year = {c: m for c in table.frame.columns if (m := re.fullmatch(YEAR_PATTERN, c))}
    units, column = set(), ""
    if by_year and not table.find(*YEAR):
        values = table.numbers(list(by_year), missing=_WITHHELD)
        years = np.array([int(match[1]) for match in by_year.values()])[None]
    else:
        column, unit = _value_column(table, options)
        values, units = table.numbers([column], missing=_WITHHELD), {unit}
        years = years_of(table, np.isfinite(values[:, 0]))[:, None]
    used = np.isfinite(values).sum(axis=1) > 0
    if unit_column := table.find("unit", "units", "单位"):
        units |= set(table.text(unit_column)[used].tolist())
    return _rows(table, zones_of(table, used), years, values), units, column


def _value_column(table: Table, options: Options) -> tuple[str, str]:
    """The column of figures, and the unit that its header gives."""
    names = "|".join(TARGETS[options.target])
    headers = {c: unicodedata.normalize("NFKC", c).lower() for c in table.frame.columns}
    units = {}
    for column, header in headers.items():
        bracket = re.search(r"[(\[](.+)[)\]]$", header)
        tail = re.split(f"(?:{names})[ _,:]*", header)[-1]
        units[column] = bracket[1] if bracket else parse_unit(tail) or ""
    if options.column:
        column = table.require(options.column)
        return column, units[column]
    if exact := table.find(*TARGETS[options.target]):
        return exact, ""
    found = [c for c, header in headers.items() if re.search(names, header)]
    if options.target == "yield":
        found = found or [c for c, unit in units.items() if "/" in (parse_unit(unit) or "")]
    if len(found) > 1:
        raise InputError(f"{table.path} has the columns {some(found)}; name one as the column")
    column = found[0] if found else table.require(options.target, "value")
    return column, units[column]


def _quick_stats(table: Table, options: Options) -> tuple[pd.DataFrame, set[str]]:
    """Final county figures of one data item. A state's are taken where there are no counties."""
    items = np.char.upper(table.text(table.require("Data Item")))
    kept = np.char.find(items, f" - {options.target.upper()}, MEASURED IN ") > 0
    kept &= np.char.find(items, "$") < 0
    if options.column:
        kept = items == options.column.upper().strip()
    levels = np.char.upper(table.text(table.require("Geo Level")))
    is_county = (kept & (levels == "COUNTY")).any()
    kept &= levels == ("COUNTY" if is_county else "STATE")
    for name, wanted in (("Period", "YEAR"), ("Domain", "TOTAL"), ("Program", "SURVEY")):
        if column := table.find(name):
            preferred = kept & (np.char.upper(table.text(column)) == wanted)
            kept = preferred if preferred.any() or name == "Period" else kept
    chosen = sorted(set(items[kept].tolist()))
    chosen = [item for item in chosen if not re.search("IRRIGATED|NET PLANTED", item)] or chosen
    if len(chosen) != 1:
        listed = "; ".join((chosen or sorted(set(items.tolist())))[:8])
        raise InputError(
            f"{table.path} has {len(chosen)} yearly {options.target} items for counties or states; "
            f"export one, or name one as the column ({listed})"
        )
    table = replace(table, frame=table.frame[kept & (items == chosen[0])])
    zones = np.char.zfill(table.text(table.require("State ANSI")), 2)
    values = table.numbers([table.require("Value")], missing=_WITHHELD)
    if is_county:
        counties = table.text(table.require("County ANSI"))
        values[counties == ""] = np.nan  # "other (combined) counties"
        zones = np.char.add(zones, np.char.zfill(counties, 3))
    years = years_of(table, np.isfinite(values[:, 0]))[:, None]
    return _rows(table, zones, years, values), {chosen[0].partition("MEASURED IN ")[2].lower()}


def _rows(table: Table, zones: Array, years: Array, values: Array) -> pd.DataFrame:
    row, column = np.nonzero(np.isfinite(values))
    return pd.DataFrame(
        {
            "zone": zones[row],
            "year": np.broadcast_to(years, values.shape)[row, column],
            "value": values[row, column],
            "source": [f"row {number} of {table.path.name}" for number in table.frame.index[row]],
        }
    )
