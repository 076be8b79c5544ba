"""One measurement of a field spectrometer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.spectra.reading.spectra import Spectra
from cropcube.spectra.reading.units import COUNTS
from cropcube_models.spectra.axis import Floats


@dataclass(frozen=True, eq=False)
class Scan:
    wavelengths: Floats  # nm, detector by detector
    target: Floats | None = None
    reference: Floats | None = None  # the white panel, in the target's units
    reflectance: Floats | None = None  # fractions, if the instrument worked them out
    holds: str = "raw counts"  # what `target` is

    def spectra(self, path: Path, units: str) -> Spectra:
        """Reflectance, unless counts are asked for. Raises InputError where there is none."""
        notes: tuple[str, ...] = ()
        if units == COUNTS and self.target is not None:
            values = self.target
        elif self.reflectance is not None:
            values, units = self.reflectance, "fraction"
        elif self.target is not None and self.reference is not None:
            values = self.target / np.where(self.reference > 0, self.reference, np.nan)
            units, notes = "fraction", ("Targets are divided by their files' white references.",)
        else:
            raise InputError(
                f"{path} holds {self.holds} and no white reference, so no reflectance; convert it "
                "in the instrument's software, or set the units to counts to use it as it is"
            )
        # Where detectors overlap they disagree by several percent, so only the first is kept.
        kept = np.diff(np.maximum.accumulate(self.wavelengths), prepend=0) > 0
        columns = pd.DataFrame(index=range(1))
        return Spectra(
            self.wavelengths[kept], values[None, kept], columns, units, True, notes=notes
        )
