"""ENVI spectral libraries, through Spectral Python."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.spectra.extra import optional
from cropcube.spectra.reading.layouts import on_axis
from cropcube.spectra.reading.spectra import Spectra

# The USGS library keeps these among its spectra.
_NO_SAMPLE = re.compile(r"error bars|wavelengths in|resolution +in|bandpass|wavenumber", re.I)


def read_envi(path: Path) -> Spectra:
    """`path` is the .sli or its .hdr."""
    envi = optional("spectral.io.envi", f"reading {path}")
    is_header = path.suffix.lower() == ".hdr"
    beside = (path.with_suffix(".hdr"), path.with_suffix(".HDR"), Path(f"{path}.hdr"))
    if (header := next(filter(Path.is_file, beside), None)) is None:
        raise InputError(f"{path} has no .hdr file beside it; copy that too")
    try:
        with warnings.catch_warnings(action="ignore"):
            library = envi.open(str(header), None if is_header else str(path))
    except (envi.SpyException, ValueError, LookupError) as error:
        raise InputError(
            f"{path} is not a readable ENVI library ({error}); save it again"
        ) from None
    if not isinstance(library, envi.SpectralLibrary) or library.params.offset:
        raise InputError(f"{path} is not a plain spectral library; save its spectra as one in ENVI")
    values = library.spectra.astype(np.float64)
    values[library.spectra == float(library.metadata.get("data ignore value", "nan"))] = np.nan
    values[:, np.array(library.metadata.get("bbl", 1), float) == 0] = np.nan
    scale = float(library.metadata.get("reflectance scale factor", 1))
    kept = [row for row, name in enumerate(library.names) if not _NO_SAMPLE.match(name)]
    centres = np.array(library.bands.centers or range(1, values.shape[1] + 1), np.float64)
    names = pd.DataFrame({"name": [library.names[row] for row in kept]})
    spectra = on_axis(centres, values[kept], names)
    if scale > 1:  # ENVI writes 1 when it knows nothing
        spectra = replace(spectra, values=spectra.values / scale, units="fraction", is_stated=True)
    if left_out := len(values) - len(kept):
        return spectra.noting(f"{left_out:,} records of errors or wavelengths are left out.")
    return spectra
