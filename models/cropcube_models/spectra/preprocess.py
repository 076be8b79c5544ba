"""What is done to each spectrum before a classifier sees it. Nothing here is learnt."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cropcube_models.errors import ModelError
from cropcube_models.spectra.axis import Floats, segments, spacing

_WINDOW_NM = 15
_NUMBERED_NM = 3.0  # the spacing that stands in for unknown wavelengths


def _savitzky_golay(values: Floats, wavelengths: Floats, derivative: int) -> Floats:
    """A parabola through 15 nm, or five channels if that is more. It never spans a gap."""
    from scipy.signal import savgol_filter

    step = spacing(wavelengths) or 1.0
    window = max(5, round(_WINDOW_NM / step) | 1)
    parts = [values[:, run] for run in segments(wavelengths)]
    return np.hstack(
        [
            savgol_filter(
                part, window, 2, derivative, mode="interp" if part.shape[1] >= window else "nearest"
            )
            for part in parts
        ]
    )


def _normal_variate(values: Floats, _: Floats) -> Floats:
    spread = values.std(axis=1, keepdims=True)
    result: Floats = (values - values.mean(axis=1, keepdims=True)) / np.where(spread, spread, 1)
    return result


def _absorbance(values: Floats, _: Floats) -> Floats:
    # Noise takes dark channels below zero.
    floor = 1e-3 * np.abs(values).mean(axis=1, keepdims=True) + 1e-12
    result: Floats = -np.log10(np.maximum(values, floor))
    return result


PREPROCESSINGS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "none": lambda values, _: values,
    "savgol": partial(_savitzky_golay, derivative=0),
    "deriv2": partial(_savitzky_golay, derivative=2),
    "snv": _normal_variate,
    "log": _absorbance,
}
PUBLISHED = ("none", "savgol", "deriv2", "snv")


def check_preprocessing(name: str) -> None:
    if name not in PREPROCESSINGS:
        raise ModelError(f"There is no preprocessing '{name}'; choose {', '.join(PREPROCESSINGS)}.")


def preprocess(name: str, values: Floats, wavelengths: Floats | None) -> Floats:
    """`wavelengths` ascend; None if the channels are only numbered. Raises ModelError."""
    check_preprocessing(name)
    if wavelengths is None:
        wavelengths = _NUMBERED_NM * np.arange(values.shape[1], dtype=np.float64)
    return PREPROCESSINGS[name](values, wavelengths)
