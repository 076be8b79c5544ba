"""When the summer crops of a place green up and dry down, from its imagery alone.

A season is dated by its earliest fields. Climate decides when those are sown, whereas the later
ones depend on which crops are grown.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_PERIODS = 4
MIN_PIXELS = 100
DAYS = 1000  # bins of a count: a season may start in the year before

_EARLIEST = 0.1  # the share of the fields that date a season
_BARE, _GREEN = 0.4, 0.75  # NDVI of an annual crop outside its season, and at its peak
_LONGEST_GAP = 65  # days between the two clear periods that bracket a change
_LATE = 60  # days after the first period; a crop this late may outlast the last one
_STRETCH = (0.75, 1.33)

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Season:
    """Days, counted as `Inputs.days` counts them, at the middle of each change."""

    green_up: float
    dry_down: float

    @classmethod
    def of(cls, counts: NDArray[Any]) -> "Season | None":
        """From `count_changes`, or a weighted sum of them. None if too few pixels show a crop."""
        if counts.sum(axis=1).min() < MIN_PIXELS:
            return None
        edges = np.arange(DAYS + 1)
        shares = np.pad(counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True), ((0, 0), (1, 0)))
        return cls(*(round(float(np.interp(_EARLIEST, row, edges)), 1) for row in shares))

    def days_in(self, other: "Season", days: Floats, *, stretch: bool) -> Floats:
        """The days of another season at which its crops are as far on as ours are on `days`."""
        ratio = (other.dry_down - other.green_up) / max(self.dry_down - self.green_up, 1)
        return other.green_up + (days - self.green_up) * (
            np.clip(ratio, *_STRETCH) if stretch else 1
        )


def ndvi(red: Any, nir: Any) -> Any:
    """For NumPy arrays and tensors alike. The floor keeps deep shadow and water in range."""
    return ((nir - red) / (nir + red).clip(min=0.02)).clip(-1, 1)


def count_changes(greenness: Floats, days: Floats) -> NDArray[np.int64]:
    """(2, DAYS): the pixels that green up, and those that dry down, on each day.

    `greenness` is NDVI as (pixel, period), NaN where cloudy. Only annual crops count: land that is
    bare when first seen, fully green later, and bare again, or green so late that it is no grass.
    """
    clear = np.isfinite(greenness)
    first = np.take_along_axis(greenness, clear.argmax(axis=1)[:, None], axis=1)[:, 0]
    series = greenness[(first < _BARE) & (greenness > _GREEN).any(axis=1)]
    up, down = _half_way(series, days), _half_way(series[:, ::-1], days[::-1])
    down[np.isnan(down) & (up > days[0] + _LATE)] = days[-1]
    annual = np.isfinite(up + down)
    return np.stack([np.bincount(day[annual].astype(int), minlength=DAYS) for day in (up, down)])


def _half_way(series: Floats, days: Floats) -> Floats:
    """The last day before its peak on which each pixel passes half of its rise; NaN if unseen."""
    rows, periods = np.arange(len(series)), np.arange(len(days))
    clear = np.isfinite(series)
    peak = np.where(clear, series, -np.inf).argmax(axis=1)
    rising = clear & (periods <= peak[:, None])
    low = np.where(rising, series, np.inf).min(axis=1)
    half = (series[rows, peak] + low) / 2
    before = np.where(rising & (series < half[:, None]), periods, 0).max(axis=1)
    after = (clear & (periods > before[:, None])).argmax(axis=1)
    seen = (low < _BARE) & (np.abs(days[after] - days[before]) <= _LONGEST_GAP)
    rise = np.where(seen, series[rows, after] - series[rows, before], np.nan)
    day: Floats = days[before] + (half - series[rows, before]) / rise * (days[after] - days[before])
    return day
