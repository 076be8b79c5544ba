"""Covariance functions over years and places."""

import numpy as np

from cropcube_models.yields.panel import Array

_DAMPING = 0.8  # how much of a spell of growth carries into the next year
_MEMORY = 0.6  # how much of a passing departure does


def radial(first: Array, second: Array, length: float) -> Array:
    """exp(-d^2 / 2 length^2) between rows. A row with NaN is near nothing."""
    squares = (first**2).sum(-1)[:, None] + (second**2).sum(-1) - 2 * first @ second.T
    return np.asarray(np.nan_to_num(np.exp(-0.5 * np.maximum(squares, 0) / length**2)))


def over_years(first: Array, second: Array, span: int) -> list[Array]:
    """A level, a straight trend, a random walk, growth in spells, and departures that fade.

    Years count from 0, the first of the `span` that were fitted.
    """
    first, second = np.maximum(first, 0), np.maximum(second, 0)
    steps = np.arange(max(first.max(), second.max()) + 1)
    growth = (_DAMPING ** np.abs(steps[:, None] - steps)).cumsum(0).cumsum(1)
    return [
        np.ones((len(first), len(second))),
        np.outer(first - span / 2, second - span / 2) / span**2,
        (np.minimum.outer(first, second) + 1) / span,
        growth[np.ix_(first, second)] / span**2,
        _MEMORY ** np.abs(first[:, None] - second),
    ]


def basis(covariance: Array, most: int | None = None) -> Array:
    """The matrix that turns covariances with some landmarks into features (Nystrom's method)."""
    values, vectors = np.linalg.eigh(covariance)
    kept = np.flatnonzero(values > 1e-6 * values.max(initial=0))[::-1][:most]
    projection: Array = vectors[:, kept] / np.sqrt(values[kept])
    return projection


def frame(places: Array) -> Array:
    """The origin and extent that put longitudes and latitudes in a unit square, undistorted."""
    known = places[np.isfinite(places).all(axis=1)]
    if not len(known):
        return np.array([[np.nan, np.nan], [1.0, 1.0]])
    degree = np.array([np.cos(np.radians(known[:, 1].mean())), 1])
    return np.stack([known.min(axis=0), max((np.ptp(known, axis=0) * degree).max(), 1e-6) / degree])


def within(places: Array, square: Array) -> Array:
    unit: Array = (places - square[0]) / square[1]
    return unit
