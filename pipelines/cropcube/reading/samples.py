"""Tables of point samples: a row for each pixel, with columns such as `blue_1` ... `swir2_7`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cropcube.errors import InputError, as_input_error
from cropcube.reading.band_names import COLOURS, bands_by_name
from cropcube.tables.read import Table, read_table
from cropcube_models.inputs import Inputs, match_inputs

_FILL = -9999  # and anything lower
_BRIGHTEST = 1.5  # a typical value above this is not reflectance


@dataclass(frozen=True, eq=False)
class Samples:
    """`series` is (row, period, band) reflectance, NaN where a period is cloudy."""

    table: Table
    inputs: Inputs
    series: NDArray[np.float32]

    def matched(self, model: Inputs) -> "Samples":
        """With the model's bands, in its order. Raises InputError."""
        with as_input_error(f"{self.table.path}: "):
            order = list(match_inputs(model, self.inputs))
        inputs = replace(self.inputs, bands=tuple(self.inputs.bands[index] for index in order))
        return Samples(self.table, inputs, self.series[..., order])


def read_samples(
    path: Path,
    *,
    periods: Sequence[tuple[str, str]] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    encoding: str = "utf-8",
) -> Samples:
    """Reflectance is value * `scale` + `offset`. Raises InputError."""
    table = read_table(path, encoding=encoding)
    names = list(table.frame.columns)
    with as_input_error(f"{path}: "):
        found = bands_by_name({number: name for number, name in enumerate(names) if name})
    # Beside a single period, any column could pass for a band.
    bands = {band: at for band, at in (found or {}).items() if band in COLOURS or len(at) > 1}
    if not bands:
        raise InputError(
            f"{path} has no columns of reflectance; name them by band and period, as in "
            f"{', '.join(f'{band}_1' for band in COLOURS)}, blue_2"
        )
    columns = np.array(list(bands.values())).T
    if periods and len(periods) != len(columns):
        raise InputError(f"{path} holds {len(columns)} periods, but {len(periods)} were given")
    if not len(table.frame):
        raise InputError(f"{path} has a header but no rows")
    values = table.numbers([names[number] for number in columns.ravel()]).astype(np.float32)
    values = values.reshape(-1, *columns.shape)
    values[~np.isfinite(values) | (values <= _FILL) | ~values.any(axis=2, keepdims=True)] = np.nan
    series = values * np.float32(1 if scale is None else scale) + np.float32(offset or 0)
    colours = series[:: len(series) // 1000 + 1, :, [band in COLOURS for band in bands]]
    if (clear := colours[np.isfinite(colours)]).size and not 0 < np.median(clear) < _BRIGHTEST:
        raise InputError(
            f"the values of {path} read as about {np.median(clear):.4g}, which is not reflectance "
            "from 0 to 1; give --scale and --offset (0.0001 and 0 for x 10,000, 0.01 for percent, "
            "0.0000275 and -0.2 for raw Landsat Collection 2)"
        )
    dates = tuple(periods) if periods else (None,) * len(columns)
    return Samples(table, Inputs(tuple(bands), dates, None, named=True), series)
