"""CNN-S-GPR: the attention network, corrected by the Gaussian process."""

import numpy as np

from cropcube_models.yields.kernels import frame, within
from cropcube_models.yields.neural import outputs
from cropcube_models.yields.panel import Array, Panel, Prediction, Seasons, State
from cropcube_models.yields.process import GRID, Points, correction, fit_processes
from cropcube_models.yields.scaling import restored, scaled


def fit(network: State, panel: Panel) -> State:
    """Search the grid on the network's validation years, then condition on every year."""
    state = network | {"frame": frame(panel.places[panel.has_history])}
    early, late = panel.split()
    seasons, observed = panel.examples(early + late)
    predicted, points = _points(state, seasons)
    residuals, zones = scaled(state["target_scale"], observed) - predicted, len(panel.target)
    held = np.isin(seasons.year, late)
    before, after = (
        Points(points.features[m], points.zone[m], points.place[m]) for m in (~held, held)
    )
    trials = fit_processes(before, residuals[~held], zones, GRID)
    errors = np.array([residuals[held] - correction(trial, after) for trial in trials])
    best = int((errors**2).sum(axis=1).argmin())
    [process] = fit_processes(points, residuals, zones, (GRID[best],))
    return state | process | {"errors": errors[best] * state["target_scale"][1]}


def predict(state: State, seasons: Seasons) -> Prediction:
    predicted, points = _points(state, seasons)
    return Prediction(restored(state["target_scale"], predicted + correction(state, points)).mean)


def _points(state: State, seasons: Seasons) -> tuple[Array, Points]:
    predicted, features = outputs("cnn-s", state, seasons)
    return predicted, Points(features, seasons.zone, within(seasons.place, state["frame"]))
