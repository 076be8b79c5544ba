"""Wavelengths: the ranges to drop, the gaps between runs of channels, and resampling."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ranges = Sequence[tuple[float, float]]

WATER = ((1350.0, 1450.0), (1800.0, 1950.0), (2450.0, 2500.0))
BRIDGED_NM = 12.0  # a leaf's spectrum has nothing much narrower
_SAME_NM = 0.006  # headers are often rounded to two decimals


def outside(wavelengths: Floats, ranges: Ranges) -> NDArray[np.bool_]:
    """Which wavelengths lie in none of the ranges, whose ends are inclusive."""
    kept = np.ones(len(wavelengths), bool)
    for low, high in ranges:
        kept &= (wavelengths < low) | (wavelengths > high)
    return kept


def spacing(wavelengths: Floats) -> float:
    return float(np.median(np.diff(wavelengths))) if len(wavelengths) > 1 else 0.0


def is_too_coarse(source: Floats, target: Floats) -> bool:
    """Whether resampling would have to invent the target's detail."""
    return spacing(source) > max(BRIDGED_NM, 1.5 * spacing(target))


def segments(wavelengths: Floats, step: float | None = None) -> list[slice]:
    """The runs of ascending wavelengths that no gap interrupts. `step` is their usual spacing."""
    widest = max(3 * (step or spacing(wavelengths)), BRIDGED_NM)
    breaks = np.flatnonzero(np.diff(wavelengths) > widest) + 1
    return [slice(*ends) for ends in pairwise([0, *breaks.tolist(), len(wavelengths)])]


def ascending(wavelengths: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Channels sorted by wavelength; those that share one are averaged."""
    if (np.diff(wavelengths) > 0).all():
        return wavelengths, values
    order = np.argsort(wavelengths, kind="stable")
    unique, starts, counts = np.unique(wavelengths[order], return_index=True, return_counts=True)
    return unique, np.add.reduceat(values[:, order], starts, axis=1) / counts


def resample(values: Floats, source: Floats, target: Floats) -> Floats:
    """Spectra on other ascending wavelengths, by cubic (Akima) interpolation.

    Short runs of NaN are bridged. The result is NaN in gaps, and more than a step beyond the ends.
    """
    known = np.isfinite(values)
    if known.all():
        return _resample(values, source, target, spacing(source))
    rows_by_pattern: dict[bytes, list[int]] = {}
    for row, pattern in enumerate(known):
        rows_by_pattern.setdefault(pattern.tobytes(), []).append(row)
    result = np.full((len(values), len(target)), np.nan)
    for rows in rows_by_pattern.values():
        if (used := known[rows[0]]).any():
            result[rows] = _resample(values[rows][:, used], source[used], target, spacing(source))
    return result


def _resample(values: Floats, source: Floats, target: Floats, step: float) -> Floats:
    nearest = np.searchsorted((source[:-1] + source[1:]) / 2, target)
    distance = np.abs(source[nearest] - target)
    result = values[:, nearest]
    if (distance <= _SAME_NM).all():
        return result
    from scipy.interpolate import Akima1DInterpolator

    result[:, distance > min(step, BRIDGED_NM) + _SAME_NM] = np.nan
    for run in segments(source, step):
        knots = source[run]
        between = (target > knots[0]) & (target < knots[-1]) & (distance > _SAME_NM)
        if len(knots) > 2 and between.any():
            for start in range(0, len(values), 256):  # its tables take ten times the values
                rows = slice(start, start + 256)
                curve = Akima1DInterpolator(knots, values[rows, run], axis=1, method="makima")
                result[rows, between] = curve(target[between])
    return result
