"""The default forecaster: members weighted by how they forecast the years before."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from cropcube_models.yields.panel import Array, Prediction

# The first gives the spread, and alone forecasts zones that have no history.
MEMBERS = ("departure", "anomaly-ridge", "anomaly-trees", "anomaly-svr", "history", "last-year")
_RECENCY = 0.9  # a validation year's weight, against the next one's
_CAP = 2  # times the 95th percentile of the best member's misses
_SHARPNESS = 12  # a member with a tenth more error gets a third of the weight


def choose_weights(errors: Sequence[Array]) -> Array:
    """Weights that sum to 1, from each validation year's (zone, member) errors, oldest first.

    Half is the least-squares mix, which can settle on one member. That follows the weather of a
    few years, so the other half is shared among all members that were about as good.
    """
    if not errors:
        return np.asarray(np.array([name in ("departure", "last-year") for name in MEMBERS]) / 2)
    # A figure that every member misses by far is a revision or a typing error, and must not decide.
    least = [np.abs(year).min(axis=1, keepdims=True) for year in errors]
    cap = _CAP * np.quantile(np.concatenate(least), 0.95) + 1e-12
    capped = [year / np.maximum(miss / cap, 1) for year, miss in zip(errors, least, strict=True)]
    moments = np.array([year.T @ year / len(year) for year in capped])
    recency = _RECENCY ** np.arange(len(errors))[::-1]
    losses = recency @ np.sqrt(np.einsum("ymm->ym", moments)) + 1e-12
    shares = (losses.min() / losses) ** _SHARPNESS
    weights: Array = (_best_mix(np.tensordot(recency, moments, 1)) + shares / shares.sum()) / 2
    return weights


def _best_mix(moments: Array) -> Array:
    """The least w'Mw on the simplex: the non-negative minimum of w'Mw - 2 sum(w), rescaled."""
    moments = moments / max(np.diag(moments).max(), 1e-300) + 1e-9 * np.eye(len(moments))
    root = np.linalg.cholesky(moments)
    weights: Array = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    return weights / float(weights.sum())


def combine(weights: Array, members: Sequence[Prediction], has_history: Array) -> Prediction:
    mean = weights @ np.stack([member.mean for member in members])
    return Prediction(np.where(has_history, mean, members[0].mean), members[0].spread)
