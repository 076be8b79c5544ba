"""What a yield model sees: imagery and figures by zone and year."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
State = dict[str, Array]  # all that a fitted model knows

_QUANTILES = (0.1, 0.5, 0.9)
STATISTICS = 2 + len(_QUANTILES)


@dataclass(frozen=True)
class Imagery:
    """The seasons that were observed, one row each. NaN marks a step without pixels."""

    # (row, band, step, statistic). The mean comes first, and alone for regional means.
    statistics: Array
    shares: Array | None = None  # (row, band, step, bin), summing to 1
    known: Array | None = None  # (band,): how many steps exist on the forecast date

    def statistics_of(self, rows: Array) -> Array:
        return self._take(self.statistics, rows)

    def shares_of(self, rows: Array) -> Array:
        assert self.shares is not None
        return self._take(self.shares, rows)

    def _take(self, values: Array, rows: Array) -> Array:
        if self.known is None:
            return values[rows].astype(np.float32, copy=False)
        taken: Array = values[rows, :, : self.known.max()].astype(np.float32)
        taken[:, np.arange(taken.shape[2]) >= self.known[:, None]] = np.nan
        return taken


@dataclass(frozen=True)
class Seasons:
    """Zone-years with imagery. They carry no yields, so a forecast cannot see one."""

    zone: Array  # position among the zones of training; -1 for a zone that was not there
    year: Array
    place: Array  # (season, 2) longitude and latitude; NaN where unknown
    rows: Array
    imagery: Imagery

    def __len__(self) -> int:
        return len(self.zone)

    def __getitem__(self, chosen: Array | slice) -> "Seasons":
        columns = self.zone, self.year, self.place, self.rows
        zone, year, place, rows = (column[chosen] for column in columns)
        return Seasons(zone, year, place, rows, self.imagery)

    @property
    def statistics(self) -> Array:
        return self.imagery.statistics_of(self.rows)


@dataclass(frozen=True)
class Panel:
    years: Array  # consecutive
    target: Array  # (zone, year); NaN where no figure was published
    rows: Array  # (zone, year) into the imagery; -1 where there is none
    places: Array  # (zone, 2)
    imagery: Imagery

    def before(self, year: int) -> "Panel":
        """Nothing of `year` or later is left, neither figures nor imagery."""
        return self._only(self.years < year)

    def recent(self, count: int) -> "Panel":
        """At most `count` years, from and to one that has figures."""
        published = self.years[np.isfinite(self.target).any(axis=0)]
        return self._only(
            (self.years >= max(published[0], published[-1] - count + 1))
            & (self.years <= published[-1])
        )

    def _only(self, kept: Array) -> "Panel":
        return replace(
            self, years=self.years[kept], target=self.target[:, kept], rows=self.rows[:, kept]
        )

    @property
    def labelled(self) -> Array:
        """(zone, year): where there is both imagery and a figure."""
        both: Array = (self.rows >= 0) & np.isfinite(self.target)
        return both

    @property
    def has_history(self) -> Array:
        """(zone,): whether it has any figure."""
        return np.asarray(np.isfinite(self.target).any(axis=1))

    @property
    def labelled_years(self) -> list[int]:
        return [int(year) for year in self.years[self.labelled.any(axis=0)]]

    def seasons(self, where: Array) -> Seasons:
        zone, column = np.nonzero(where)
        return Seasons(zone, self.years[column], self.places[zone], self.rows[where], self.imagery)

    def examples(self, years: list[int]) -> tuple[Seasons, Array]:
        where = self.labelled & np.isin(self.years, years)
        return self.seasons(where), self.target[where]

    def split(self) -> tuple[list[int], list[int]]:
        """Years to fit and to validate on. The paper holds out the last two of nine."""
        years = self.labelled_years
        held = 2 if len(years) >= 6 else 1
        return years[:-held], years[-held:]


@dataclass(frozen=True)
class Settings:
    network: str = "narrow"
    steps: int | None = None  # each network has its default
    seed: int = 0
    production: bool = False  # the target is a total, which spans orders of magnitude
    baseline_bands: tuple[int, ...] = ()  # for the paper's five baselines; none means all


@dataclass(frozen=True)
class Prediction:
    mean: Array
    spread: Array | float = 1.0  # errors are proportional to it


def summarise(counts: Array) -> tuple[Array, Array]:
    """Statistics and shares of histograms (..., bin), which hold counts or any multiple of them.

    The statistics are the mean, the standard deviation, and the distances of the 10th, 50th and
    90th percentiles from the mean, all in bins. An empty histogram gives NaN throughout.
    """
    counts = np.nan_to_num(counts.astype(np.float32), copy=False)
    total = counts.sum(axis=-1, keepdims=True)
    shares = counts / np.where(total > 0, total, np.nan)
    centres = np.arange(counts.shape[-1], dtype=np.float32) + 0.5
    mean = shares @ centres
    statistics = [mean, np.sqrt(np.maximum(shares @ centres**2 - mean**2, 0))]
    below = np.cumsum(shares, axis=-1)
    for level in _QUANTILES:
        index = (below >= level).argmax(axis=-1, keepdims=True)
        excess = np.take_along_axis(below, index, -1) - level
        statistics.append(
            (index + 1 - excess / np.take_along_axis(shares, index, -1))[..., 0] - mean
        )
    return np.stack(statistics, axis=-1).astype(np.float32), shares


def mean_known(values: Array, axis: int | tuple[int, ...], empty: Array | float = 0.0) -> Array:
    """The mean of what is not NaN, or `empty` where all is."""
    count = np.isfinite(values).sum(axis=axis)
    return np.where(count > 0, np.nansum(values, axis=axis) / np.maximum(count, 1), empty)


def of_zones(values: Array, zone: Array, unknown: float = np.nan) -> Array:
    """Rows of a state's array by zone, with `unknown` for zones that training never saw."""
    taken: Array = values[zone]
    taken[zone < 0] = unknown
    return taken
