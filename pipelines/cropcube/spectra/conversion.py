"""`cropcube spectra convert`."""

from pathlib import Path

import pandas as pd

from cropcube.errors import InputError, as_input_error
from cropcube.spectra.outputs import check_table, is_within
from cropcube.spectra.reading.readings import averaged
from cropcube.spectra.reading.sources import Source, read
from cropcube.spectra.results import Converted, summary_of
from cropcube.tables.write import write_table


@as_input_error()
def convert(
    input: Source,
    output: Source,
    *,
    average: str | int | None = None,
    label: str | None = None,
    units: str = "auto",
    prefix: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> Converted:
    """Write one spectrum to a row, in nm and fractions. Averages keep each `label` apart."""
    path, output = Path(input), Path(output)
    if is_within(output, path):
        raise InputError(f"{output} would be read as more spectra; write it outside {path}")
    check_table(output, path, overwrite)
    spectra = read(path, units=units, prefix=prefix, sheet=sheet, encoding=encoding)
    spectra = averaged(spectra, average, path, label)
    names = [f"{wavelength:.10g}" for wavelength in spectra.wavelengths]
    bands = pd.DataFrame(spectra.values.astype("float32"), columns=names)
    write_table(output, pd.concat([spectra.columns, bands], axis=1))
    return Converted(output, summary_of(spectra, len(bands), spectra.wavelengths))
