"""The bands and periods of some imagery, and whether they fit a model."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from cropcube_models.errors import ModelError

Period = tuple[str, str]
"""First and last day as 'MM-DD'. A period may run over New Year."""

_YEAR_DAYS = 366
_MIN_SHIFT_DAYS, _MAX_SHIFT_DAYS = 5, 45
_SEASON = (92, 306)  # April to October


@dataclass(frozen=True)
class Inputs:
    """Bands and periods (None where undated). `named` is false if band names are placeholders."""

    bands: tuple[str, ...]
    periods: tuple[Period | None, ...]
    sensor: str | None
    named: bool

    def __post_init__(self) -> None:
        if not self.bands or not self.periods:
            raise ModelError("The imagery has no bands or no periods; give at least one of each.")
        for period in self.periods:
            for day in period or ():
                _day_of_year(day)

    @property
    def red_nir(self) -> tuple[int, int] | None:
        """Where the two bands of NDVI are."""
        names = [band.lower() for band in self.bands]
        return (names.index("red"), names.index("nir")) if {"red", "nir"} <= set(names) else None

    @property
    def is_series(self) -> bool:
        """Whether NDVI can be followed through a season. Two periods need all their spectra."""
        return len(self.periods) > 2 and self.red_nir is not None

    @property
    def days(self) -> NDArray[np.float64]:
        """The middle of each period, as a day of the year that counts on past New Year.

        Undated periods are taken to share April to October equally.
        """
        dated = [_span(period)[0] for period in self.periods if period]
        if len(dated) < len(self.periods):
            return np.linspace(*_SEASON, 2 * len(self.periods) + 1)[1::2]
        return np.array([dated[0] + (day - dated[0]) % _YEAR_DAYS for day in dated])


def match_inputs(model: Inputs, offered: Inputs) -> tuple[int, ...]:
    """Indices of the offered bands in the model's order.

    Raises ModelError if the bands or the periods are not those that the model was trained on.
    """
    _match_periods(model.periods, offered.periods)
    wanted = model.bands
    names = [band.casefold() for band in offered.bands]
    same_names = sorted(names) == sorted(band.casefold() for band in wanted)
    if not (same_names or (model.named and offered.named)):
        if len(offered.bands) != len(wanted):
            listed = f" ({', '.join(wanted)})" if model.named else ""
            raise ModelError(
                f"The model takes {len(wanted)} band(s) a period{listed} but the imagery has "
                f"{len(offered.bands)}; give the bands it was trained on, in the same order."
            )
        return tuple(range(len(wanted)))
    missing = [band for band in wanted if band.casefold() not in names]
    if missing:
        raise ModelError(
            f"The model needs the band(s) {', '.join(missing)} but the imagery has "
            f"{', '.join(offered.bands)}; add them, or train a model on these bands."
        )
    repeated = [band for band in wanted if names.count(band.casefold()) > 1]
    if repeated:
        raise ModelError(f"The imagery has several bands named {repeated[0]}; keep one a period.")
    return tuple(names.index(band.casefold()) for band in wanted)


def _match_periods(wanted: tuple[Period | None, ...], offered: tuple[Period | None, ...]) -> None:
    if len(wanted) != len(offered):
        dates = ", ".join(" to ".join(period) for period in wanted if period)
        raise ModelError(
            f"The model takes {len(wanted)} period(s){f' ({dates})' if dates else ''} but the "
            f"imagery has {len(offered)}; use the model's periods, or train a model on these."
        )
    for number, (ours, theirs) in enumerate(zip(wanted, offered, strict=True), 1):
        if ours is None or theirs is None:
            continue
        (middle, length), (other_middle, other_length) = _span(ours), _span(theirs)
        shift = abs(middle - other_middle) % _YEAR_DAYS
        # Within half its length, the middle of the shorter period still lies in the longer.
        allowed = min(max(length / 2, other_length / 2, _MIN_SHIFT_DAYS), _MAX_SHIFT_DAYS)
        if min(shift, _YEAR_DAYS - shift) > allowed:
            raise ModelError(
                f"Period {number} of the imagery ({' to '.join(theirs)}) is another season than "
                f"the model's ({' to '.join(ours)}); use periods within {allowed:.0f} days of "
                "the model's, or train a model on these."
            )


def _span(period: Period) -> tuple[float, int]:
    """The middle as a day of the year, and the length in days."""
    first, last = map(_day_of_year, period)
    days = (last - first) % _YEAR_DAYS
    return first + days / 2, days + 1


def _day_of_year(day: str) -> int:
    try:
        return date.fromisoformat(f"2000-{day}").timetuple().tm_yday  # a leap year has 02-29
    except ValueError:
        raise ModelError(f"'{day}' is not a day of the year; write it as MM-DD.") from None
