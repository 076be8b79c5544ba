"""Imagery by zone and year, and the part of it that exists on a forecast date."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from cropcube.errors import InputError
from cropcube_models.yields.panel import Array, Imagery

_COMMON_YEAR = 2001
_EARLY = 5  # days; so that a date in a season of twelve months falls inside it


@dataclass(frozen=True)
class Observations:
    """Days count from 1 January of the harvest year, which is day 1."""

    zones: tuple[str, ...]
    years: Array
    bands: tuple[str, ...]
    rows: Array  # (zone, year) into the imagery; -1 where nothing was seen
    imagery: Imagery
    places: Array  # (zone, 2) longitude and latitude; NaN where unknown
    ends: Array | None  # the last day of each step
    names: tuple[str, ...] | None = None
    lookahead: Array | int = 0  # by band: the later steps that a step depends on
    edges: Array | None = None
    hectares: Array | None = None  # (zone, year)
    mask_in_season: bool = True  # each year's crop mask existed during its season
    simulated: bool = False

    @property
    def steps(self) -> int:
        return int(self.imagery.statistics.shape[2])

    def cut(self, until: str | int | None) -> "Observations":
        """What exists on a date (MM-DD) or after a number of steps. Raises InputError."""
        if until is None:
            return self
        self.check_mask()
        known = self.known(until)
        if not known.any():
            raise InputError(f"no step is complete by {until}; name a later date")
        return replace(self, imagery=replace(self.imagery, known=known))

    def known(self, until: str | int) -> Array:
        """By band, the number of steps that are complete."""
        lookahead = np.broadcast_to(self.lookahead, len(self.bands))
        if str(until).isdecimal():
            if int(until) > self.steps:
                raise InputError(f"there are {self.steps} steps, not {until}; give fewer, or MM-DD")
            return np.asarray(np.maximum(int(until) - lookahead, 0))
        day = day_of_year(str(until))
        if self.ends is None:
            raise InputError(
                f"the time axis holds no days of the year, so {until} cannot be placed; "
                "give a number of steps"
            )
        middle = (self.ends[0] + self.ends[-1]) / 2
        day += 365 * round((middle - _EARLY - day) / 365)  # the occurrence nearest to the season
        length = np.median(np.diff(self.ends)) if self.steps > 1 else 0
        counts: Array = (self.ends + length * lookahead[:, None] <= day).sum(axis=1)
        return counts

    def check_mask(self) -> None:
        if not self.mask_in_season:
            raise InputError(
                "the histograms use each year's own crop mask, which did not exist in its season; "
                "make them with the year before's mask, or use the whole season"
            )

    def reach(self, year: int) -> int:
        """The number of steps up to the last one that was seen in the year."""
        rows = self.rows[:, self.years == year]
        means = self.imagery.statistics[rows[rows >= 0], :, :, 0]
        return int(np.flatnonzero(np.isfinite(means).any(axis=(0, 1))).max(initial=-1)) + 1

    @property
    def seen_years(self) -> list[int]:
        return sorted(int(year) for year in self.years[(self.rows >= 0).any(axis=0)])


def day_of_year(text: str) -> int:
    match = re.fullmatch(r"\s*(\d{1,2})[-/](\d{1,2})\s*", text)
    try:
        month, day = (int(match[1]), int(match[2])) if match else (0, 0)
        return (
            date(_COMMON_YEAR, month, min(day, 28) if (month, day) == (2, 29) else day)
            .timetuple()
            .tm_yday
        )
    except ValueError:
        raise InputError(f"{text!r} is not a date; write month and day, as 07-31") from None


def month_day(day: int) -> str:
    return f"{date(_COMMON_YEAR, 1, 1) + timedelta(day - 1):%m-%d}"
