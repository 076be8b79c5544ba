"""Spectral indices, computed on reflectance: an offset does not cancel in a ratio."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.errors import InputError

FILL = -32768


@dataclass(frozen=True)
class Index:
    bands: tuple[str, ...]
    formula: Callable[..., Any]  # takes the bands in that order; NumPy or xarray
    scale: float  # of the stored int16

    def stored(self, *reflectance: NDArray[np.float64]) -> NDArray[np.int16]:
        """The index as integers; FILL where a band is NaN or the value will not fit."""
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.rint(self.formula(*reflectance) / self.scale)
        return np.where(abs(values) <= 32767, values, FILL).astype(np.int16)


INDICES = {
    "ndvi": Index(("nir", "red"), lambda nir, red: (nir - red) / (nir + red), 1e-4),
    "evi": Index(
        ("nir", "red", "blue"),
        lambda nir, red, blue: 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1),
        1e-4,
    ),
    "lswi": Index(("nir", "swir1"), lambda nir, swir1: (nir - swir1) / (nir + swir1), 1e-4),
    "gcvi": Index(("nir", "green"), lambda nir, green: nir / green - 1, 1e-3),
}


def index_named(name: str) -> Index:
    if name not in INDICES:
        raise InputError(f"unknown index {name!r}; choose from {', '.join(INDICES)}")
    return INDICES[name]
