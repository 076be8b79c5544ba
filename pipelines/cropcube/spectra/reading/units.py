"""Telling fractions from percent from counts, and nanometres from micrometres."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cropcube.errors import InputError
from cropcube.spectra.reading.spectra import Spectra
from cropcube_models.spectra.axis import WATER, Floats, outside

COUNTS = "counts"
FULL_SCALE = {"fraction": 1.0, "percent": 100.0, "per-10000": 10_000.0, COUNTS: 1.0}
_BRIGHTEST = 1.5  # reflectance passes 1 in glint, and over a dirty panel
_SHORTEST_NM = 150  # air absorbs anything shorter
_NO_DATA = -999  # and below: -9999, and the USGS library's -1.23e34


def check_units(units: str) -> None:
    if units not in ("auto", *FULL_SCALE):
        raise InputError(f"there are no units {units!r}; choose auto, {', '.join(FULL_SCALE)}")


def describe(units: str) -> str:
    return "counts or radiance, not reflectance" if units == COUNTS else f"reflectance ({units})"


def nanometres(numbers: Floats) -> tuple[Floats, bool]:
    """The wavelengths in nm; and whether they are really band numbers, which stay as they are."""
    if numbers.max() < 30 and (numbers % 1).any():
        return np.round(numbers * 1000, 6), False
    return numbers, bool(numbers.min() < 100)


def check_wavelengths(spectra: Spectra, path: Path) -> None:
    """In a table without a header, the first spectrum would pass for the wavelengths."""
    numbers = spectra.wavelengths
    if (numbers % 1).any() if spectra.is_numbered else numbers[0] < _SHORTEST_NM:
        raise InputError(
            f"the bands of {path} are named by neither wavelengths nor band numbers; "
            "give it a header, with wavelengths in nm"
        )


def peaks(wavelengths: Floats, values: Floats) -> Floats:
    """Each spectrum's upper decile, away from the water bands' noise. NaN for an empty one."""
    kept = outside(wavelengths, WATER)
    ordered = np.sort(np.abs(values[:, kept] if kept.any() else values), axis=1)
    deciles = (0.9 * np.isfinite(ordered).sum(axis=1)).astype(np.intp)
    return np.take_along_axis(ordered, deciles[:, None], axis=1)[:, 0]


def level(wavelengths: Floats, values: Floats) -> float:
    found = peaks(wavelengths, values)
    return float(np.median(found[found > 0])) if (found > 0).any() else 0.0


def settled(spectra: Spectra, units: str, path: Path) -> Spectra:
    """Reflectance as fractions. Units that neither the file nor the user states go by size."""
    values = np.where(spectra.values <= _NO_DATA, np.nan, spectra.values)
    values[~np.nan_to_num(values).any(axis=1)] = np.nan  # a failed reading
    if not (usual := level(spectra.wavelengths, values)):
        raise InputError(f"{path} holds no values but zeros or empty cells; export it again")
    if spectra.is_stated or units == "auto":
        units = spectra.units
    if not (is_stated := units != "auto"):
        _check_unmixed(peaks(spectra.wavelengths, values), path)
        fitting = (
            name for name in ("fraction", "percent") if usual <= _BRIGHTEST * FULL_SCALE[name]
        )
        units = next(fitting, COUNTS)
    if units != COUNTS and usual > 2 * _BRIGHTEST * FULL_SCALE[units]:
        raise InputError(
            f"{path} peaks near {usual:.4g}, which is not {describe(units)}; export reflectance, "
            f"or give the right units: {', '.join(FULL_SCALE)}"
        )
    values /= FULL_SCALE[units]
    return replace(spectra, values=values, units=units, is_stated=is_stated)


def _check_unmixed(heights: Floats, path: Path) -> None:
    dim, bright = (heights > 0.1) & (heights <= _BRIGHTEST), heights > _BRIGHTEST
    if dim.any() and bright.any() and heights[bright].min() > 20 * heights[dim].max():
        first, second = dim.argmax(), bright.argmax()
        raise InputError(
            f"spectrum {first + 1} of {path} peaks near {heights[first]:.3g} and spectrum "
            f"{second + 1} near {heights[second]:.4g}; put all in the same units, or name the "
            "units if they are"
        )
