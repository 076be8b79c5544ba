"""Putting a table's figures on the imagery's zones, and finding those that cannot be right."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.wording import some
from cropcube.yields.options import Options
from cropcube.yields.results import Omission
from cropcube.yields.statistics import Statistics
from cropcube_models.yields.panel import Array

_SUFFIX = re.compile(r"(?<=..)(自治县|自治州|地区|[县縣市区區旗盟]|county|parish)$")
_FAR = 5  # times the usual figure; a drought can divide a yield by ten, but nothing multiplies it


@dataclass(frozen=True)
class Matched:
    years: Array  # consecutive
    values: Array  # (zone, year)
    unmatched: tuple[str, ...]
    implausible: tuple[Omission, ...]

    @property
    def warnings(self) -> list[str]:
        notes = []
        if self.unmatched:
            count = len(self.unmatched)
            notes.append(
                f"{count} zone(s) of the table are not in the imagery: {some(self.unmatched)}"
            )
        for kept, verb in ((False, "left out"), (True, "kept")):
            found = [f"{o.zone} {o.year} ({o.value:g})" for o in self.implausible if o.kept == kept]
            if found:
                notes.append(f"{len(found)} implausible figure(s) were {verb}: {some(found)}")
        return notes


def match(
    statistics: Statistics, zones: Sequence[str], names: Sequence[str] | None, options: Options
) -> Matched:
    """Raises InputError if no zone matches, or if one has two figures for a year."""
    frame = statistics.frame
    positions = _positions(frame, zones, names)
    unmatched = tuple(sorted(set(frame["zone"]) - set(positions)))
    if not positions:
        raise InputError(
            f"no zone of the table ({some(unmatched, 3)}) is among the imagery's "
            f"({some(zones, 3)}); use the same codes or names in both"
        )
    frame = frame.assign(at=frame["zone"].map(positions)).dropna()
    frame = frame.drop_duplicates(["at", "year", "value"])
    if (twice := frame.duplicated(["at", "year"], keep=False)).any():
        first, second = frame[twice].sort_values(["at", "year"]).head(2).itertuples()
        raise InputError(
            f"{first.zone!s} has two figures for {first.year!s}, in {first.source!s} and "
            f"{second.source!s}; keep one crop, and one row for each zone and year"
        )
    years = np.arange(frame["year"].min(), frame["year"].max() + 1)
    values = np.full((len(zones), len(years)), np.nan)
    values[frame["at"].astype(int), frame["year"] - years[0]] = frame["value"]
    implausible = _screen(values, years, zones, options)
    if not np.isfinite(values).any():
        raise InputError("every figure is zero or outside the plausible range; check the unit")
    return Matched(years, values, unmatched, implausible)


def _positions(
    frame: pd.DataFrame, zones: Sequence[str], names: Sequence[str] | None
) -> dict[str, int]:
    """Codes compare as text. Failing that, a spelling that fits just one zone is taken for it.

    That covers names, case, the leading zeros that spreadsheets drop, and 中宁 for 中宁县.
    """
    years = {str(zone): set(group) for zone, group in frame.groupby("zone")["year"]}
    exact = {zone: at for at, zone in enumerate(zones)}
    full, bare = defaultdict(set), defaultdict(set)
    for at, text in (*enumerate(zones), *enumerate(names or ())):
        full[_key(text)].add(at)
        bare[_SUFFIX.sub("", _key(text))].add(at)
    positions = {}
    for text in years:
        key = _key(text)
        fits = full[key] or bare[key] or full[_SUFFIX.sub("", key)]
        if text in exact:
            positions[text] = exact[text]
        # "1" is another zone than "01" in a table that has figures for both in one year.
        elif len(fits) == 1 and not years[text] & years.get(zones[min(fits)], set()):
            positions[text] = min(fits)
    return positions


def _key(text: str) -> str:
    key = re.sub(r"[\s'\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", key)


def _screen(
    values: Array, years: Array, zones: Sequence[str], options: Options
) -> tuple[Omission, ...]:
    """Blank what cannot be right. A year is judged by earlier ones, so nothing leaks backwards."""
    low, high = options.plausible or (-np.inf, np.inf)
    is_yield, found = options.target == "yield", []
    for column, year in enumerate(years):
        now, earlier = values[:, column], pd.DataFrame(values[:, :column])
        own = earlier.median(axis=1).to_numpy(float)
        others = own if np.isfinite(own).any() else now
        usual = pd.Series(others).median()
        wild = np.where(np.isnan(own), now > 2 * _FAR * usual, now > _FAR * np.maximum(own, usual))
        rules = (
            (now <= 0 if is_yield else now < 0, "not above zero", False),
            ((now < low) | (now > high), f"outside {low:g} to {high:g}", False),
            (wild & is_yield & (not options.plausible), "many times the usual yield", False),
            ((now > _FAR * own) | (now < own / _FAR), "far from the zone's earlier figures", True),
        )
        for wrong, reason, kept in rules:
            for zone in np.flatnonzero(wrong & np.isfinite(now)).tolist():
                found.append(Omission(zones[zone], int(year), float(now[zone]), reason, kept))
                now[zone] = now[zone] if kept else np.nan
    return tuple(found)
