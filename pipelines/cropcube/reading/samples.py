"""Tables of point samples: a row for each pixel, with columns such as `blue_1` ... `swir2_7`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cropcube.errors import InputError, as_input_error
from cropcube.reading.band_names import COLOURS, bands_by_name
from cropcube.tables.read import Table, read_table
from cropcube_catalog.paths import AnyPath
from cropcube_models.inputs import Inputs, match_inputs

# Other columns may be numbered too, and cdl_2020 beside cdl_2021 would give the answer away.
_REFLECTANCE = re.compile("|".join([*COLOURS, "coastal", r"red[ _-]?edge[ _-]?\d?"]))
_FILL = -9999  # and anything lower
_BRIGHTEST = 1.5  # a typical value above this is not reflectance
_POSSIBLE = (-0.5, 2.5)  # reflectance; beyond it lie marks for no data, such as -999 and 65535


@dataclass(frozen=True, eq=False)
class Samples:
    """`columns` has those of each band, by period, and `inputs` only the bands of reflectance."""

    table: Table
    inputs: Inputs
    columns: dict[str, list[str]]
    scale: float
    offset: float

    def series(self, model: Inputs) -> NDArray[np.float32]:
        """(row, period, band) in the model's order, NaN where cloudy. Raises InputError."""
        wanted = {*self.inputs.bands, *map(str.casefold, model.bands)}
        offered = replace(self.inputs, bands=tuple(band for band in self.columns if band in wanted))
        with as_input_error(f"{self.table.path}: "):
            bands = [offered.bands[index] for index in match_inputs(model, offered)]
        series = np.empty((len(self.table.frame), len(offered.periods), len(bands)), np.float32)
        for period, values in enumerate(series.swapaxes(0, 1)):
            with np.errstate(over="ignore"):  # the lowest double marks no data too
                values[:] = self.table.numbers([self.columns[band][period] for band in bands])
            values[(values <= _FILL) | ~values.any(axis=1, keepdims=True)] = np.nan
        series *= np.float32(self.scale)
        series += np.float32(self.offset)

        is_colour = np.array([band in self.inputs.bands for band in bands])
        colours = series[:: len(series) // 1000 + 1, :, is_colour]
        if (clear := colours[np.isfinite(colours)]).size and not 0 < np.median(clear) < _BRIGHTEST:
            raise InputError(
                f"the values of {self.table.path} read as about {np.median(clear):.4g}, which is "
                "not reflectance from 0 to 1; give --scale and --offset (0.0001 and 0 for x 10,000,"
                " 0.01 for percent, 0.0000275 and -0.2 for raw Landsat Collection 2)"
            )
        series[((series < _POSSIBLE[0]) | (series > _POSSIBLE[1])) & is_colour] = np.nan
        return series


def _are_all_bands(names: list[str]) -> bool:
    """Then a row is known only by its place, and an empty one is a pixel under cloud."""
    return len(names) > 1 and all(re.search(r"\D\d{1,3}$", name) for name in names)


def read_samples(
    path: AnyPath,
    *,
    periods: Sequence[tuple[str, str]] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    encoding: str = "utf-8",
) -> Samples:
    """Reflectance is value * `scale` + `offset`. Raises InputError."""
    table = read_table(path, encoding=encoding, keeps_empty=_are_all_bands)
    names = list(table.frame.columns)
    with as_input_error(f"{path}: "):
        found = bands_by_name({number: name for number, name in enumerate(names) if name}) or {}
    columns = {band: [names[number] for number in numbers] for band, numbers in found.items()}
    if not (bands := tuple(filter(_REFLECTANCE.fullmatch, columns))):
        raise InputError(
            f"{path} has no columns of reflectance; name them by band and period, as in "
            f"{', '.join(f'{band}_1' for band in COLOURS)}, blue_2"
        )
    count = len(columns[bands[0]])
    if periods and len(periods) != count:
        raise InputError(f"{path} holds {count} periods, but {len(periods)} were given")
    if not len(table.frame):
        raise InputError(f"{path} has a header but no rows")
    inputs = Inputs(bands, tuple(periods) if periods else (None,) * count, None, named=True)
    return Samples(table, inputs, columns, 1 if scale is None else scale, offset or 0)
