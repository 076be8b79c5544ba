"""Forecasts that need no imagery. A zone with no history gets the mean of the other zones."""

from collections.abc import Callable

import numpy as np

from cropcube_models.yields.panel import (
    Array,
    Panel,
    Prediction,
    Seasons,
    Settings,
    State,
    mean_known,
    of_zones,
)

Rule = Callable[[Array, Array], Array]  # (zone, year) figures and their years from now, to (zone,)

VALIDATION_YEARS = 8


def last_year(figures: Array, ages: Array) -> Array:
    """The latest figure, where last year's is missing."""
    latest = np.where(np.isfinite(figures), ages, -np.inf).argmax(axis=1)
    return np.asarray(figures[np.arange(len(figures)), latest])


def zone_mean(figures: Array, ages: Array) -> Array:
    return mean_known(figures, 1, np.nan)


def zone_trend(figures: Array, ages: Array) -> Array:
    """Each zone's least-squares line, or its mean below three figures."""
    times = np.where(np.isfinite(figures), ages, np.nan)
    centre = mean_known(times, 1)
    offsets = times - centre[:, None]
    slope = np.nansum(offsets * figures, axis=1) / np.maximum(np.nansum(offsets**2, axis=1), 1)
    enough = np.isfinite(figures).sum(axis=1) >= 3
    line: Array = zone_mean(figures, ages) - enough * slope * centre
    return line


def fit(rule: Rule, panel: Panel, settings: Settings) -> State:
    state = {"figures": panel.target, "years": panel.years}
    seasons, observed = panel.examples(panel.labelled_years[1:][-VALIDATION_YEARS:])
    return state | {"errors": observed - predict(rule, state, seasons).mean}


def predict(rule: Rule, state: State, seasons: Seasons) -> Prediction:
    predicted = np.full(len(seasons), np.nan)
    for year in np.unique(seasons.year):
        earlier, now = state["years"] < year, seasons.year == year
        if np.isfinite(state["figures"][:, earlier]).any():
            values = rule(state["figures"][:, earlier], state["years"][earlier] - year)
            own = of_zones(values, seasons.zone[now])
            predicted[now] = np.where(np.isnan(own), np.nanmean(values), own)
    return Prediction(predicted)
