"""The paper's Gaussian process on a network's features and the zones' places.

y = h'b + f(place) + noise, with b ~ N(w, prior x I) around the network's last weights w. What is
fitted here is the residual y - h'w. The kernel has as many distinct rows as there are zones, so
the exact posterior comes from a system the size of the features and not of the samples.
"""

from dataclasses import astuple, dataclass
from itertools import product

import numpy as np
from scipy.linalg import solve

from cropcube_models.yields.kernels import radial
from cropcube_models.yields.panel import Array, State, of_zones


@dataclass(frozen=True)
class Hyperparameters:
    """The defaults are the paper's."""

    sigma: float = 1.0
    length: float = 0.5
    noise: float = 0.32  # a standard deviation
    prior: float = 0.01  # a variance


GRID = tuple(
    Hyperparameters(*values)
    for values in product((1.0, 0.3), (0.5, 0.2, 1.0), (0.32, 0.1, 1.0), (0.01, 1e-4, 1.0))
)


@dataclass(frozen=True)
class Points:
    features: Array  # (sample, feature)
    zone: Array  # -1 for a zone outside training
    place: Array  # (sample, 2) in a unit square; NaN makes a zone near only to itself


def fit_processes(
    points: Points, residuals: Array, zones: int, grid: tuple[Hyperparameters, ...]
) -> list[State]:
    """The posterior mean under each setting of the grid."""
    features, width = points.features.astype(float), points.features.shape[1]
    places = np.full((zones, 2), np.nan)
    places[points.zone] = points.place
    sums = np.zeros((zones, width))
    np.add.at(sums, points.zone, features)
    counts = np.bincount(points.zone, minlength=zones)
    totals = np.bincount(points.zone, residuals, zones)
    own, own_moment = features.T @ features, features.T @ residuals

    states = {}
    for length in {setting.length for setting in grid}:
        kernel = radial(places, places, length)
        np.fill_diagonal(kernel, 1)
        values, vectors = np.linalg.eigh(kernel)
        root = vectors[:, values > 1e-12] * np.sqrt(values[values > 1e-12])
        cross = sums.T @ root
        gram = np.block([[own, cross], [cross.T, root.T @ (counts[:, None] * root)]])
        moment = np.concatenate([own_moment, root.T @ totals])
        for setting in (each for each in grid if each.length == length):
            priors = np.repeat([setting.prior, setting.sigma**2], [width, root.shape[1]])
            mean = solve(gram + np.diag(setting.noise**2 / priors), moment, assume_a="pos")
            left = totals - sums @ mean[:width] - counts * (root @ mean[width:])
            states[setting] = {
                "hyperparameters": np.array(astuple(setting)),
                "shift": mean[:width],
                "places": places,
                "pull": left * setting.sigma**2 / setting.noise**2,
            }
    return [states[setting] for setting in grid]


def correction(state: State, points: Points) -> Array:
    """What the process adds to the network's forecast."""
    near = radial(points.place, state["places"], Hyperparameters(*state["hyperparameters"]).length)
    alone = np.isnan(points.place).any(axis=1) * of_zones(state["pull"], points.zone, 0)
    added: Array = points.features @ state["shift"] + near @ state["pull"] + alone
    return added
