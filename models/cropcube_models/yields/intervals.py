"""Prediction intervals from the errors of earlier forecasts (split conformal prediction)."""

import numpy as np
from scipy.special import stdtrit

from cropcube_models.yields.panel import Array


def half_width(errors: Array, level: float) -> float:
    """The size that a new error stays under with probability `level`. NaN below three errors.

    Too few errors to reach that far into the tail are extended by Student's distribution.
    """
    sizes = np.sort(np.abs(errors))
    rank = int(np.ceil((len(sizes) + 1) * level - 1e-9))
    if len(sizes) < 3:
        return np.nan
    if rank <= len(sizes):
        return float(sizes[rank - 1])
    return float(max(sizes[-1], stdtrit(len(sizes), (1 + level) / 2) * np.sqrt(np.mean(sizes**2))))
