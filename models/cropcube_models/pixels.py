"""Imagery as it is stored, with what it takes to read it as reflectance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cropcube_models.errors import ModelError

Window = tuple[slice, slice]
"""Rows and columns."""


@dataclass(frozen=True, eq=False)
class Pixels:
    """`values` is (period, band, y, x) in any numeric type; reflectance is value * scale + offset.

    `scale` and `offset` have one entry a band. `nodata`, NaN and infinities are missing.
    """

    values: NDArray[Any]
    scale: tuple[float, ...]
    offset: tuple[float, ...]
    nodata: float | None

    def __post_init__(self) -> None:
        if self.values.ndim != 4 or self.values.dtype.kind not in "iuf":
            raise ModelError(
                f"The pixels are {self.values.dtype} of shape {self.values.shape}; "
                "give real numbers arranged as (period, band, y, x)."
            )
        if not len(self.scale) == len(self.offset) == self.values.shape[1]:
            raise ModelError(
                f"The pixels have {self.values.shape[1]} bands, {len(self.scale)} scales and "
                f"{len(self.offset)} offsets; give one scale and one offset for each band."
            )

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.values.shape[2], self.values.shape[3]

    def crop(self, window: Window) -> Self:
        """A view of part of the image."""
        return replace(self, values=self.values[:, :, window[0], window[1]])

    def valid(self) -> NDArray[np.bool_]:
        """(period, y, x): true where the period has every band."""
        valid = np.ones((len(self.values), *self.shape), bool)
        self.strike_missing(valid, self.values, np.isfinite)
        return valid

    def strike_missing(self, valid: Any, values: Any, isfinite: Callable[[Any], Any]) -> None:
        """Clear `valid` where a band is missing. For the values as an array or as a tensor."""
        fill = self._fill()
        for band in values.swapaxes(0, 1):
            if self.values.dtype.kind == "f":
                valid &= isfinite(band)
            if fill is not None:
                valid &= band != fill

    def _fill(self) -> float | None:
        """`nodata` as the stored type holds it, so that no pixel is converted to be compared."""
        if self.nodata is None:
            return None
        nodata, dtype = float(self.nodata), self.values.dtype
        if dtype.kind == "f":
            with np.errstate(over="ignore"):  # float32 rasters may declare float64's minimum
                return float(dtype.type(nodata))
        # torch would wrap a number that is out of range onto one that is in it.
        is_held = nodata.is_integer() and np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max
        return int(nodata) if is_held else None

    def series(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[np.float32]:
        """Reflectance of some pixels as (pixel, period, band), NaN where a period is missing."""
        picked = replace(self, values=self.values[:, :, None, rows, columns])
        with np.errstate(over="ignore"):  # a fill value may be the largest float
            series = picked.values[:, :, 0].transpose(2, 0, 1) * self.scale + self.offset
        return np.where(picked.valid()[:, 0].T[..., None], series, np.nan).astype(np.float32)

    def require(self, periods: int, bands: int) -> None:
        """Raise ModelError unless there are this many periods and bands."""
        if self.values.shape[:2] != (periods, bands):
            raise ModelError(
                f"The model takes {periods} period(s) of {bands} band(s) but the imagery has "
                f"{self.values.shape[0]} of {self.values.shape[1]}; give imagery that matches."
            )
