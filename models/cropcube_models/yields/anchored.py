"""Ridge, trees and support vectors on anomalies, for the departure from level and trend."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cropcube_models.yields.anomalies import Description, describe, fit_anomalies
from cropcube_models.yields.departure import YEARS
from cropcube_models.yields.kernels import radial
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
from cropcube_models.yields.scaling import fit_scale, restored, scaled

_PENALTIES = 10.0 ** np.arange(-1, 4.1, 0.5)
_ROUNDS = 3
_SVR_ROWS = 2000
_SVR_GAMMA = 0.3
_TREES = 100
_TREE_ROWS = 1500  # drawn for each tree, which bounds its time and size


@dataclass(frozen=True)
class Problem:
    """What the three models share, which is a good part of their work."""

    state: State
    seasons: Seasons
    described: Description
    departures: Array


def fit_ridge(problem: Problem, _: Settings) -> State:
    return problem.state


def predict_ridge(state: State, seasons: Seasons) -> Prediction:
    x = np.concatenate(describe(state, seasons).groups, axis=1)
    return restored(state["target_scale"], _expected(state, seasons) + x @ state["slopes"])


def fit_svr(problem: Problem, settings: Settings) -> State:
    from sklearn.svm import SVR

    rows = np.random.default_rng(settings.seed).permutation(len(problem.seasons))[:_SVR_ROWS]
    x, y = _points(problem.described)[rows], problem.departures[rows]
    model = SVR(gamma=_SVR_GAMMA, epsilon=0.2).fit(x, y)
    fitted = {
        "support": model.support_vectors_,
        "pull": model.dual_coef_[0],
        "bias": model.intercept_,
    }
    return problem.state | fitted


def predict_svr(state: State, seasons: Seasons) -> Prediction:
    near = radial(_points(describe(state, seasons)), state["support"], (2 * _SVR_GAMMA) ** -0.5)
    departure = near @ state["pull"] + state["bias"]
    return restored(state["target_scale"], _expected(state, seasons) + departure)


def fit_trees(problem: Problem, settings: Settings) -> State:
    from sklearn.ensemble import ExtraTreesRegressor

    x = _columns(problem.state, problem.seasons, problem.described)
    many = len(x) > _TREE_ROWS
    forest = ExtraTreesRegressor(
        _TREES,
        min_samples_leaf=3,
        max_features=min(x.shape[1] // 3 + 1, 40),
        bootstrap=many,
        max_samples=_TREE_ROWS if many else None,
        random_state=settings.seed % 2**32,
    ).fit(x, problem.departures)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])[:-1]
    children = [np.stack([tree.children_left, tree.children_right], axis=1) for tree in trees]
    return problem.state | {
        "roots": roots,
        "children": np.concatenate([c + root for c, root in zip(children, roots, strict=True)]),
        "column": np.concatenate([tree.feature for tree in trees]),  # negative in a leaf
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate([tree.value.ravel() for tree in trees]),
    }


def predict_trees(state: State, seasons: Seasons) -> Prediction:
    """The trees are walked here, since scikit-learn could store them only by pickling."""
    x = _columns(state, seasons, describe(state, seasons))
    node = np.tile(state["roots"], (len(x), 1))
    for _ in range(len(state["column"])):
        row, tree = np.nonzero(state["column"][node] >= 0)
        if not len(row):
            break
        at = node[row, tree]
        right = x[row, state["column"][at]] > state["threshold"][at]
        node[row, tree] = state["children"][at, right.astype(int)]
    departure = state["value"][node].mean(axis=1)
    return restored(state["target_scale"], _expected(state, seasons) + departure)


def anchor(panel: Panel, settings: Settings) -> Problem:
    panel = panel.recent(YEARS)
    state = fit_anomalies(panel)
    state["target_scale"] = fit_scale(panel.target, logarithm=settings.production)
    target = scaled(state["target_scale"], panel.target)
    seasons, labelled = panel.seasons(panel.labelled), panel.labelled
    described = describe(state, seasons)
    x = np.concatenate(described.groups, axis=1)
    # The trend shows more clearly once the seasons are accounted for, and the other way round.
    explained, ridge = np.zeros(target.shape), _ridge(x, seasons.year)
    for _ in range(_ROUNDS):
        state["trend"] = np.array(_trend(target - explained, panel.years))
        levels = mean_known(target - explained - state["trend"] * panel.years, 1, np.nan)
        state["level"] = np.array(np.nanmean(levels))
        state["levels"] = np.nan_to_num(levels - state["level"])
        departures = target[labelled] - _expected(state, seasons)
        state["slopes"] = ridge(departures)
        explained[labelled] = x @ state["slopes"]
    return Problem(state, seasons, described, departures)


def _ridge(x: Array, years: Array) -> Callable[[Array], Array]:
    """From targets to slopes, under the penalty that best predicts each year from the others."""
    gram, folds = x.T @ x, [years == year for year in np.unique(years)]
    whole, *parts = map(np.linalg.eigh, [gram, *(gram - x[held].T @ x[held] for held in folds)])

    def slopes(y: Array) -> Array:
        moment, losses = x.T @ y, np.zeros(len(_PENALTIES))
        for held, part in zip(folds, parts, strict=True):
            found = _ridges(*part, moment - x[held].T @ y[held])
            losses += ((x[held] @ found - y[held, None]) ** 2).sum(axis=0)
        return _ridges(*whole, moment)[:, losses.argmin()]

    return slopes


def _trend(target: Array, years: Array) -> float:
    """The slope that all zones share, shrunk to nothing where good and bad years explain it."""
    times = np.where(np.isfinite(target), years, np.nan)
    times, values = (each - mean_known(each, 1)[:, None] for each in (times, target))
    slope = np.nansum(times * values) / max(np.nansum(times**2), 1)
    count = np.isfinite(target).any(axis=0).sum()
    if count < 3 or slope == 0:
        return 0.0
    shocks = mean_known(values - slope * times, 0)
    variance = (shocks**2).sum() / (count - 2) / years.var() / count
    return float(slope * max(0, 1 - 2 * variance / slope**2))


def _expected(state: State, seasons: Seasons) -> Array:
    levels = state["level"] + of_zones(state["levels"], seasons.zone, 0)
    expected: Array = levels + state["trend"] * seasons.year
    return expected


def _ridges(values: Array, vectors: Array, moment: Array) -> Array:
    slopes: Array = vectors @ ((vectors.T @ moment)[:, None] / (values[:, None] + _PENALTIES))
    return slopes


def _points(described: Description) -> Array:
    anomalies = np.concatenate(described.groups, axis=1) / np.sqrt(len(described.groups))
    return np.column_stack([anomalies, described.usual])


def _columns(state: State, seasons: Seasons, described: Description) -> Array:
    level = of_zones(state["levels"], seasons.zone, 0)
    columns = [described.windows, described.usual[:, :4], level, np.nan_to_num(seasons.place)]
    return np.column_stack(columns).astype(np.float32)
