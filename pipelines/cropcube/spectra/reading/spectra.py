"""Spectra as they are read."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from cropcube.errors import InputError
from cropcube_models.spectra.axis import Floats


class NoSampleError(InputError):
    """A file that holds no sample's spectrum. In a folder it is passed over."""


@dataclass(frozen=True, eq=False)
class Spectra:
    wavelengths: Floats  # nm, ascending; or band numbers
    values: Floats  # (spectrum, wavelength): fractions, unless `units` is counts; NaN if missing
    columns: pd.DataFrame  # whatever else is known of each spectrum, as text
    units: str = "auto"  # as the file has them
    is_stated: bool = False  # the file or the user gave the units, so they are no guess
    is_numbered: bool = False
    notes: tuple[str, ...] = ()

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))
