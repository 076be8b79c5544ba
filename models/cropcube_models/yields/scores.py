"""How good forecasts were."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cropcube_models.yields.panel import Array

_EARTH_KM = 6371.0
_PLACES = 1500  # pairs grow with the square of this


@dataclass(frozen=True)
class Score:
    """Means over the test years of each year's figure. `mre` and `coverage` are fractions.

    They cover the zones that had an earlier figure, since only there do the naive baselines exist.
    """

    rmse: float
    mae: float
    mre: float | None
    r2: float | None
    bias: float
    coverage: float | None  # of the prediction intervals
    width: float | None  # their mean length
    rmse_by_year: dict[str, float]
    rmse_new_zones: float | None  # over all first figures of zones that had none before
    rmse_all: float  # as `rmse`, with those zones too


def score(
    years: Array, observed: Array, is_new: Array, mean: Array, lower: Array, upper: Array
) -> Score:
    """Rows without an observed figure are left out. Every year needs one that is not new."""
    errors, tested = mean - observed, np.isfinite(observed)
    known, first = tested & ~is_new, errors[tested & is_new]
    of_all = [errors[tested & (years == year)] for year in np.unique(years[tested])]
    groups = {str(year): known & (years == year) for year in np.unique(years[known])}
    rmse = {year: float(np.sqrt(np.mean(errors[rows] ** 2))) for year, rows in groups.items()}

    def average(values: Array, where: Array) -> float | None:
        return _mean([values[rows & where].mean() for rows in groups.values() if where[rows].any()])

    spreads = {year: observed[rows].var() for year, rows in groups.items()}
    positive, bounded = observed > 0, np.isfinite(upper)
    return Score(
        rmse=float(np.mean(list(rmse.values()))),
        mae=average(np.abs(errors), known) or 0.0,
        mre=average(np.abs(errors) / np.where(positive, observed, 1), positive),
        r2=_mean(
            [1 - rmse[year] ** 2 / spread for year, spread in spreads.items() if spread > 1e-12]
        ),
        bias=average(errors, known) or 0.0,
        coverage=average((lower <= observed) & (observed <= upper), bounded),
        width=average(upper - lower, bounded),
        rmse_by_year=rmse,
        rmse_new_zones=float(np.sqrt(np.mean(first**2))) if len(first) else None,
        rmse_all=float(np.mean([np.sqrt(np.mean(each**2)) for each in of_all])),
    )


def semivariogram(
    years: Array, places: Array, errors: Array, bins: int = 10
) -> tuple[Array, Array]:
    """Distances in km, and half the mean squared difference of one year's errors that far apart.

    The bins hold equal numbers of pairs.
    """
    usable = np.isfinite(errors) & np.isfinite(places).all(axis=1)
    distances, halves = [np.empty(0)], [np.empty(0)]
    for year in np.unique(years[usable]):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(usable & (years == year)))
        a, b = (rows[index] for index in np.triu_indices(min(len(rows), _PLACES), 1))
        lon, lat = np.radians(places.T)
        across = np.cos(lat[a]) * np.cos(lat[b]) * np.sin((lon[a] - lon[b]) / 2) ** 2
        distances.append(
            2 * _EARTH_KM * np.arcsin(np.sqrt(np.sin((lat[a] - lat[b]) / 2) ** 2 + across))
        )
        halves.append((errors[a] - errors[b]) ** 2 / 2)
    distance, half = np.concatenate(distances), np.concatenate(halves)
    parts = [part for part in np.array_split(distance.argsort(), bins) if len(part)]
    return np.array([distance[p].mean() for p in parts]), np.array([half[p].mean() for p in parts])


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
