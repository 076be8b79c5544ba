"""Reading regional means: tables with a zone, a date, and a column for each band."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.tables.read import Table, read_table
from cropcube.yields.columns import TARGETS, YEAR, ZONE, tables_in, years_of, zones_of
from cropcube.yields.observations import Observations, day_of_year
from cropcube_catalog.paths import AnyPath
from cropcube_models.yields.panel import Array, Imagery

_DATE, _DAY, _MONTH = ("date", "time", "日期"), ("doy", "day_of_year"), ("month", "月份")
_PLACE = (("lon", "longitude", "经度"), ("lat", "latitude", "纬度"))
# Figures of the harvest must never become inputs, and a nameless column is a row number.
_NO_BAND = re.compile(
    "|".join((*TARGETS["yield"], *TARGETS["production"]))
    + r"|harvest|(?<!leaf)(?<!leaf.)area|(?<!叶)面积|^column \d|^unnamed",
    re.I,
)
_MONTH_ENDS = np.cumsum([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DEKAD_ENDS = np.column_stack([np.r_[0, _MONTH_ENDS[:-1]][:, None] + [10, 20], _MONTH_ENDS]).ravel()
_SPELLINGS = (
    "%Y-%m-%d", "%Y%m%d", "%Y-%m", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%b-%d-%Y", "%d-%B-%Y",
    "%B-%d-%Y",
)  # fmt: skip
_MOST_CELLS = 2**29
_FILL = -9999  # and anything lower


def read_series(
    paths: Sequence[AnyPath],
    encoding: str,
    season_start: str | None,
    targets: Mapping[AnyPath, str],
) -> Observations:
    """Means by ten-day step, or by month where the rows are monthly. Raises InputError.

    Tables of longitudes and latitudes place the zones; other tables of a folder are passed over.
    `targets` are the columns, by file, that are to be forecast, and so are no bands.
    """
    frames = []
    places: dict[str, Array] = {}
    for path in paths:
        for file in tables_in(path):
            table = read_table(file, encoding=encoding)
            if target := targets.get(file.resolve()):
                table = replace(table, frame=table.frame.drop(columns=target))
            found = _places(table)
            places |= found
            if table.find(*_DATE, *_DAY, *_MONTH) or (file == path and not found):
                frames.append(_long(table))
    if not frames or (data := pd.concat(frames).dropna()).empty:
        raise InputError(
            f"{paths[0]} holds no series; give columns zone, date and one for each band"
        )

    dates = pd.DatetimeIndex(data["date"])
    gaps = np.diff(np.unique(dates)) / np.timedelta64(1, "D")
    if len(gaps) and np.median(gaps) < 28:
        step, ends = 3 * (dates.month - 1) + np.minimum((dates.day - 1) // 10, 2), _DEKAD_ENDS
    else:
        step, ends = dates.month - 1, _MONTH_ENDS
    # A season that starts in autumn belongs to the next year's harvest.
    first = int(np.searchsorted(ends, (day_of_year(season_start or "01-01") - 1) % 365 + 1))
    years, year = np.unique(dates.year + ((step >= first) & (first > 0)), return_inverse=True)
    ends = np.concatenate([ends[first:] - 365 * (first > 0), ends[:first]])
    (zone, zones), (band, bands) = (pd.factorize(data[key], sort=True) for key in ("zone", "band"))
    shape = len(zones), len(years), len(bands), len(ends)
    if np.prod(shape) > _MOST_CELLS:
        raise InputError(f"{paths[0]} has {shape[0]:,} zones and {shape[2]:,} bands; give fewer")

    cell = np.ravel_multi_index((zone, year, band, (step - first) % len(ends)), shape)
    counts = np.bincount(cell, minlength=np.prod(shape))
    means = np.bincount(cell, data["value"], len(counts)) / np.where(counts, counts, np.nan)
    seen = counts.reshape(shape).any(axis=(2, 3))
    return Observations(
        tuple(zones),
        years,
        tuple(bands),
        np.where(seen, seen.cumsum().reshape(seen.shape) - 1, -1),
        Imagery(means.reshape(shape)[seen][..., None].astype(np.float32)),
        np.array([places.get(name, (np.nan, np.nan)) for name in zones]),
        ends,
    )


def _places(table: Table) -> dict[str, Array]:
    zone, lon, lat = (table.find(*names) for names in (ZONE, *_PLACE))
    if not (zone and lon and lat):
        return {}
    return dict(zip(table.text(zone).tolist(), table.numbers([lon, lat]), strict=True))


def _long(table: Table) -> pd.DataFrame:
    band, value = table.find("band", "variable"), table.find("value", "mean")
    keys = {
        table.find(name) for names in (ZONE, YEAR, _DATE, _DAY, _MONTH, *_PLACE) for name in names
    }
    columns = [value] if band and value else [c for c in table.frame if _is_band(table, c, keys)]
    if not columns:
        raise InputError(f"{table.path} has no column of values; add one for each band, as ndvi")
    values = table.numbers([str(column) for column in columns])
    values[values <= _FILL] = np.nan
    used = np.isfinite(values).sum(axis=1) > 0
    zones, dates = zones_of(table, used), _dates(table, used)
    data = pd.concat(
        pd.DataFrame(
            {
                "zone": zones,
                "date": dates,
                "band": np.char.lower(table.text(band)) if band and value else str(column).lower(),
                "value": numbers,
            }
        )
        for column, numbers in zip(columns, values.T, strict=True)
    )
    return data[~data["band"].isin([n for n in data["band"].unique() if _NO_BAND.search(n)])]


def _is_band(table: Table, column: object, keys: set[str | None]) -> bool:
    if column in keys or _NO_BAND.search(str(column)):
        return False
    cells = table.frame[str(column)].astype(str)
    return bool(cells.str.fullmatch(r"\s*[-+\u2212]?[\d.,]*\d([eE][-+]?\d+)?\s*").any())


def _dates(table: Table, used: Array) -> Array:
    if not table.find(*_DATE) and (column := table.find(*_DAY, *_MONTH)):
        starts = (years_of(table, used) - 1970).astype("datetime64[Y]")
        numbers, is_day = table.numbers([column])[:, 0], column == table.find(*_DAY)
        wrong = used & ~((numbers >= 1) & (numbers <= (366 if is_day else 12)))
        offsets = (np.nan_to_num(numbers) - 1).astype(f"timedelta64[{'D' if is_day else 'M'}]")
        dates: Array = (starts + offsets).astype("datetime64[s]")
    else:
        column = table.require(*_DATE)
        texts, inverse = np.unique(table.text(column), return_inverse=True)
        dates = _parse(table, texts)[inverse]
        wrong = used & np.isnat(dates)
    if wrong.any():
        raise InputError(
            f"{str(table.text(column)[wrong][0])!r} in row {table.frame.index[wrong][0]} of "
            f"{table.path} is not a valid {column}; write dates as 2020-07-31"
        )
    return dates


def _parse(table: Table, texts: Array) -> Array:
    """By the one spelling that reads the most dates."""
    days = (re.sub(r"[T ]\d\d?:\d\d.*|日", "", text) for text in texts.tolist())
    plain = [re.sub(r"[-/., 年月]+", "-", day).strip("-") for day in days]
    readings = [
        pd.to_datetime(plain, format=form, errors="coerce").to_numpy("datetime64[s]")
        for form in _SPELLINGS
    ]
    best, second = sorted(readings, key=lambda dates: int(np.isnat(dates).sum()))[:2]
    read = ~np.isnat(best)
    if read.sum() == (~np.isnat(second)).sum() and (best[read] != second[read]).any():
        raise InputError(
            f"the dates of {table.path} could start with the day or the month; write 2020-07-31"
        )
    return best
