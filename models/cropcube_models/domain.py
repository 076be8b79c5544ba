"""What a model's training imagery looked like, and how other imagery departs from it."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cropcube_models.inputs import Inputs
from cropcube_models.season import MIN_PERIODS, Floats, Season, count_changes, ndvi

_QUANTILES = (0.005, 0.995)
_STRANGE_VALUES = 0.2  # a pixel is strange if this share of its values is out of range
_STRANGE_PIXELS, _CLOUDY_PIXELS = 0.25, 0.05
TOLERATED_DAYS = 20  # about as far as training moves the season

Table = tuple[tuple[float | None, ...], ...]


def changes_in(series: Floats, inputs: Inputs) -> NDArray[np.int64] | None:
    """`count_changes` of (pixel, period, band) reflectance; None if it cannot show a season."""
    if inputs.red_nir is None or len(inputs.periods) < MIN_PERIODS:
        return None
    return count_changes(ndvi(*(series[..., band] for band in inputs.red_nir)), inputs.days)


def season_of(series: Floats, inputs: Inputs) -> Season | None:
    counts = changes_in(series, inputs)
    return None if counts is None else Season.of(counts)


@dataclass(frozen=True)
class Domain:
    """`low` and `high` hold 99% of the training reflectance, by period and band."""

    low: Table
    high: Table
    season: Season | None

    @classmethod
    def of(cls, series: Floats, inputs: Inputs) -> Self:
        """From (pixel, period, band) reflectance that is NaN where cloudy."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty period
            limits = np.nanquantile(series.astype(float), _QUANTILES, axis=0).round(4)
        return cls(_table(limits[0]), _table(limits[1]), season_of(series, inputs))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        season = data["season"] and Season(**data["season"])
        return cls(_table(data["low"]), _table(data["high"]), season)

    def widened(self, other: "Domain") -> "Domain":
        """For a model that was fine-tuned on `other`, whose season it is then meant for."""
        low = np.fmin(np.array(self.low, float), np.array(other.low, float))
        high = np.fmax(np.array(self.high, float), np.array(other.high, float))
        return Domain(_table(low), _table(high), other.season)

    def departures(self, series: Floats, inputs: Inputs, *, aligned: bool = False) -> list[str]:
        """Sentences on why a map of these pixels may be poor; none if nothing stands out."""
        found = [self._cloud(series, inputs)]
        if not aligned:
            found += [self._timing(series, inputs), self._range(series, inputs)]
        return [sentence for sentence in found if sentence]

    def _cloud(self, series: Floats, inputs: Inputs) -> str | None:
        if not len(series):
            return None
        needed, when = np.ones(len(inputs.periods), bool), "at all"
        if self.season:
            green = (inputs.days > self.season.green_up) & (inputs.days < self.season.dry_down + 15)
            if green.any():
                needed, when = green, "while the crops are green"
        share = 1 - np.any(np.isfinite(series[:, needed]).all(axis=2), axis=1).mean()
        if share < _CLOUDY_PIXELS:
            return None
        return (
            f"Cloud or missing scenes leave too little to map about {share:.0%} of the pixels: "
            f"they have no clear period {when}. Add another sensor, such as HLS or Sentinel-2."
        )

    def _timing(self, series: Floats, inputs: Inputs) -> str | None:
        theirs = season_of(series, inputs)
        late = theirs.green_up - self.season.green_up if theirs and self.season else 0
        if abs(late) <= TOLERATED_DAYS:
            return None
        return (
            f"The season is outside what the model was trained on: crops green up {abs(late):.0f} "
            f"days {'later' if late > 0 else 'earlier'} here. Align the season, or fine-tune on "
            "field points."
        )

    def _range(self, series: Floats, inputs: Inputs) -> str | None:
        clear = np.isfinite(series)
        low, high = np.array(self.low, float), np.array(self.high, float)
        outside = clear & ~((series >= low) & (series <= high))
        seen = clear.any(axis=(1, 2))
        if not seen.any():
            return None
        strange = outside.sum(axis=(1, 2)) > _STRANGE_VALUES * clear.sum(axis=(1, 2))
        if (share := strange[seen].mean()) < _STRANGE_PIXELS:
            return None
        period, band = np.unravel_index(outside.sum(axis=0).argmax(), low.shape)
        return (
            f"About {share:.0%} of the pixels lie outside what the model was trained on, most of "
            f"all in {inputs.bands[band]} of period {period + 1}. Expect a lower accuracy: check "
            "it on field points, or fine-tune on some."
        )


def _table(values: Any) -> Table:
    """With None for NaN, which JSON lacks."""
    rows = np.array(values, float).tolist()
    return tuple(tuple(value if value == value else None for value in row) for row in rows)
