"""Imagery by zone and year, and the part of it that exists on a forecast date."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from cropcube.errors import InputError
from cropcube.job.histograms import day_number
from cropcube_models.yields.panel import Array, Imagery

_COMMON_YEAR = 2001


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
    mask_day: int | None = None  # and from this day on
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
        if not self.has_mask(until):
            raise InputError(
                f"the crop mask of the histograms did not exist by {until}; name a later date, "
                "or make them with an earlier mask"
            )
        return replace(self, imagery=replace(self.imagery, known=known))

    def known(self, until: str | int) -> Array:
        """By band, the number of steps that are complete."""
        lookahead = np.broadcast_to(self.lookahead, len(self.bands))
        if str(until).isdecimal():
            if int(until) > self.steps:
                raise InputError(f"there are {self.steps} steps, not {until}; give fewer, or MM-DD")
            return np.asarray(np.maximum(int(until) - lookahead, 0))
        day, ends, length = self._place(str(until))
        counts: Array = (ends + length * lookahead[:, None] <= day).sum(axis=1)
        return counts

    def has_mask(self, until: str | int) -> bool:
        if self.mask_day is None or self.ends is None:
            return True
        is_steps = str(until).isdecimal()
        day = self.ends[int(until) - 1] if is_steps else self._place(str(until))[0]
        return bool(day >= self.mask_day)

    def _place(self, text: str) -> tuple[int, Array, float]:
        """A date's day, with the steps' ends and length.

        The date is in the harvest year, unless the season holds it in another.
        """
        day = day_of_year(text)
        if self.ends is None:
            raise InputError(
                f"the time axis holds no days of the year, so {text} cannot be placed; "
                "give a number of steps"
            )
        length = float(np.median(np.diff(self.ends))) if self.steps > 1 else 0
        days = (day, day - 365, day + 365) if day > 0 else ()
        inside = (each for each in days if self.ends[0] - length < each <= self.ends[-1])
        return next(inside, day), self.ends, length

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
    try:
        return int(day_number(text))
    except ValueError:
        raise InputError(f"{text!r} is not a date; write month and day, as 07-31") from None


def month_day(day: int) -> str:
    return f"{date(_COMMON_YEAR, 1, 1) + timedelta(day - 1):%m-%d}"
