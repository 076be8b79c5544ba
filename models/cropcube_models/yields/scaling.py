"""The target on a scale near 1. Totals, which span orders of magnitude, go by their logarithms."""

import numpy as np

from cropcube_models.yields.panel import Array, Prediction


def fit_scale(target: Array, *, logarithm: bool = False) -> Array:
    """Centre, unit, and the offset under the logarithm (NaN for none)."""
    offset = max(0.01 * np.nanmedian(target), 1e-9) if logarithm else np.nan
    values = np.log(target + offset) if logarithm else target
    return np.array([np.nanmean(values), np.nanstd(values) or 1.0, offset])


def scaled(scale: Array, target: Array) -> Array:
    centre, unit, offset = scale
    values: Array = ((target if np.isnan(offset) else np.log(target + offset)) - centre) / unit
    return values


def restored(scale: Array, mean: Array, spread: Array | float = 1.0) -> Prediction:
    centre, unit, offset = scale
    if np.isnan(offset):
        return Prediction(centre + unit * mean, unit * spread)
    total = np.exp(centre + unit * mean)
    return Prediction(total - offset, total * unit * spread)
