"""The paper's lasso, ridge and support vector baselines, on series of band means."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from cropcube_models.yields.kernels import radial
from cropcube_models.yields.panel import (
    Array,
    Panel,
    Prediction,
    Seasons,
    Settings,
    State,
    mean_known,
)
from cropcube_models.yields.scaling import fit_scale, restored, scaled

_SVR_ROWS = 3000  # its time grows with the square of the rows, or faster


def fit_series(seasons: Seasons, bands: Sequence[int] | None) -> State:
    chosen = np.array(bands or range(seasons.imagery.statistics.shape[1]))
    means = seasons.statistics[..., 0][:, chosen]
    centre = mean_known(means, 0, np.nan)
    deviation = np.sqrt(mean_known((means - centre) ** 2, 0))
    return {
        "bands": chosen,
        "centre": centre,
        "scale": np.where(deviation > 1e-6, deviation, np.inf),
    }


def series(state: State, seasons: Seasons) -> Array:
    """Standardised (season, band, step) means. A missing step is the training mean."""
    means = seasons.statistics[..., 0][:, state["bands"]]
    return np.asarray(np.nan_to_num((means - state["centre"]) / state["scale"]).astype(np.float32))


def fit(kind: str, panel: Panel, settings: Settings) -> State:
    """Choose the penalty on the validation years, then fit on every year."""
    early, late = panel.split()
    held, observed = panel.examples(late)
    training = panel.examples(early)
    trials = []
    for penalty in {"lasso": (0.3, 0.1, 0.03, 0.01, 0.003), "svr": (0.3, 1, 3, 10)}.get(
        kind, (1e4, 1e3, 100, 10, 1)
    ):
        errors = observed - predict(_fit(kind, penalty, *training, settings), held).mean
        trials.append((float(np.mean(errors**2)), penalty, errors))
    _, penalty, errors = min(trials, key=lambda trial: trial[0])
    state = _fit(kind, penalty, *panel.examples(early + late), settings)
    return state | {"errors": errors}


def predict(state: State, seasons: Seasons) -> Prediction:
    x = series(state, seasons).reshape(len(seasons), -1).astype(float)
    if "support" in state:
        x = radial(x, state["support"], np.sqrt(x.shape[1] / 2))
    return Prediction(restored(state["target_scale"], x @ state["slopes"] + state["bias"]).mean)


def _fit(kind: str, penalty: float, seasons: Seasons, observed: Array, settings: Settings) -> State:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Lasso, Ridge
    from sklearn.svm import SVR

    state = fit_series(seasons, settings.baseline_bands) | {"target_scale": fit_scale(observed)}
    x = series(state, seasons).reshape(len(seasons), -1).astype(float)
    y = scaled(state["target_scale"], observed)
    model: Any
    if kind == "svr":
        rows = np.random.default_rng(settings.seed).permutation(len(y))[:_SVR_ROWS]
        model = SVR(C=penalty, gamma=1 / x.shape[1]).fit(x[rows], y[rows])
        state |= {"support": model.support_vectors_, "slopes": model.dual_coef_[0]}
    else:
        model = Lasso(penalty, precompute=True, tol=1e-3) if kind == "lasso" else Ridge(penalty)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            state["slopes"] = model.fit(x, y).coef_
    return state | {"bias": np.array(model.intercept_).reshape(())}
