"""What a network reads: a stored composite, or a user's own multi-band raster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError
from cropcube.job.periods import day_pairs
from cropcube.reading.datasets import grid_of, open_dataset
from cropcube.space.windows import Window
from cropcube.store.files import digest, fingerprint, stamp
from cropcube.store.tiles import TileStore
from cropcube_models.pixels import Pixels
from cropcube_models.spec import Inputs

_ALIASES = {
    "nir08": "nir",
    "swir16": "swir1",
    "swir22": "swir2",
    "swir_1": "swir1",
    "swir_2": "swir2",
}
# A band's name, then perhaps the number or date of its period.
_DESCRIPTION = re.compile(r"(blue|green|red|nir08|nir|swir16|swir22|swir[12])(?:[_ -]+(\S.*))?")


@dataclass(frozen=True)
class CompositeImage:
    store: TileStore
    bands: tuple[str, ...]
    sensor: str

    @property
    def grid(self) -> GeoBox:
        return self.store.layout.grid

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.bands, day_pairs(self.store.layout.periods), self.sensor, named=True)

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        variables = [self.store.layout.variables[band] for band in self.bands]
        return tuple(v.scale for v in variables), tuple(v.offset for v in variables)

    def select(self, order: Sequence[int]) -> "CompositeImage":
        return replace(self, bands=tuple(self.bands[index] for index in order))

    def read(self, window: Window) -> Pixels:
        variables = [self.store.layout.variables[band] for band in self.bands]
        values, fill = self.store.read(self.bands, window), variables[0].fill
        if len({(variable.dtype, variable.fill) for variable in variables}) > 1:
            values, fill = values.astype(np.float32), None
            for band, variable in zip(values, variables, strict=True):
                band[band == variable.fill] = np.nan
        return Pixels(values.swapaxes(0, 1), *self.scaling, fill)


@dataclass(frozen=True)
class RasterImage:
    path: str
    grid: GeoBox
    inputs: Inputs
    indexes: tuple[tuple[int, ...], ...]  # the file's band numbers, by period and band
    scale: tuple[float, ...]  # by band of the file
    offset: tuple[float, ...]

    @classmethod
    def open(
        cls,
        path: str,
        *,
        periods: Sequence[tuple[str, str]] | None = None,
        model: Inputs | None = None,
        scale: float | None = None,
        offset: float | None = None,
    ) -> "RasterImage":
        """Work out the file's bands, periods and scaling.

        Unnamed bands run period by period, in as many periods as `periods` or else `model` has.
        Without scale tags, 8-bit values are divided by 255, and other integers by 10,000.
        """
        with open_dataset(path) as dataset:
            grid, dtype = grid_of(dataset), np.dtype(dataset.dtypes[0])
            roles = zip(dataset.indexes, dataset.colorinterp, strict=True)
            numbers = [
                n for n, role in roles if role.name != "alpha" or dataset.descriptions[n - 1]
            ]
            descriptions = {number: dataset.descriptions[number - 1] for number in numbers}
            scales, offsets = dataset.scales, dataset.offsets
        if grid.affine.b or grid.affine.d:
            raise InputError(f"{path} is on a rotated grid; warp it to north-up first")
        if set(scales) == {1} and set(offsets) == {0}:
            usual = 1.0 if dtype.kind == "f" else 1 / 255 if dtype == np.uint8 else 1e-4
            scales = (usual,) * len(scales)
        scales = scales if scale is None else (scale,) * len(scales)
        offsets = offsets if offset is None else (offset,) * len(scales)

        if by_name := _named(descriptions):
            bands, indexes = tuple(by_name), tuple(zip(*by_name.values(), strict=True))
        else:
            count = len(periods) if periods else len(model.periods) if model else 1
            if len(numbers) % count:
                raise InputError(
                    f"{path} has {len(numbers)} bands, which is no whole number for each of the "
                    f"{count} periods{'' if periods else ' of the model'}"
                )
            indexes = tuple(tuple(row) for row in np.reshape(numbers, (count, -1)).tolist())
            bands = tuple(f"band{number}" for number in range(1, len(indexes[0]) + 1))
        if periods and len(periods) != len(indexes):
            raise InputError(f"{path} holds {len(indexes)} periods, but {len(periods)} were given")
        dates = tuple(periods) if periods else (None,) * len(indexes)
        image = cls(path, grid, Inputs(bands, dates, None, bool(by_name)), indexes, scales, offsets)
        # A model that learnt from unnamed bands knows only their total.
        flat = model and not model.named and len(model.periods) == 1 and len(indexes) > 1
        if flat and not periods:
            inputs = Inputs(tuple(f"band{n}" for n in numbers), (None,), None, named=False)
            return replace(image, inputs=inputs, indexes=(tuple(numbers),))
        return image

    @property
    def identity(self) -> str:
        """Changes when the pixels may have. A file with no CRS is known by its content alone."""
        if self.grid.crs is None:
            return digest(Path(self.path))
        return fingerprint(stamp(self.path))

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.scale, self.offset

    def select(self, order: Sequence[int]) -> "RasterImage":
        bands = tuple(self.inputs.bands[index] for index in order)
        indexes = tuple(tuple(period[index] for index in order) for period in self.indexes)
        return replace(self, inputs=replace(self.inputs, bands=bands), indexes=indexes)

    def read(self, window: Window) -> Pixels:
        numbers = np.array(self.indexes)
        with open_dataset(self.path) as dataset:
            flags = {flag.name for flag in dataset.mask_flag_enums[numbers[0, 0] - 1]}
            values = dataset.read(numbers.ravel().tolist(), window=window.slices)
            hidden = (
                dataset.dataset_mask(window=window.slices) == 0 if "per_dataset" in flags else None
            )
            nodata = dataset.nodata
        values = values.reshape(*numbers.shape, *window.shape)
        scale, offset = np.take(self.scale, numbers - 1), np.take(self.offset, numbers - 1)
        if hidden is None and (scale == scale[0]).all() and (offset == offset[0]).all():
            return Pixels(values, tuple(scale[0].tolist()), tuple(offset[0].tolist()), nodata)
        floats: Any = values * scale[..., None, None].astype(np.float32)
        floats += offset[..., None, None]
        floats[values == nodata] = np.nan
        if hidden is not None:
            floats[..., hidden] = np.nan
        return Pixels(floats, (1.0,) * numbers.shape[1], (0.0,) * numbers.shape[1], None)


def _named(descriptions: dict[int, str | None]) -> dict[str, list[int]] | None:
    """The band numbers of each name through the periods, or None if the bands name no colours."""
    found: dict[str, list[tuple[str, int]]] = {}
    spectral = False
    for number, description in descriptions.items():
        text = (description or "").strip().lower()
        if not text:
            return None
        if match := _DESCRIPTION.fullmatch(_ALIASES.get(text, text)):
            name, period, spectral = _ALIASES.get(match[1], match[1]), match[2] or "", True
        else:
            name, _, period = text.rpartition("_") if re.search(r"_\d+$", text) else (text, "", "")
        found.setdefault(name, []).append((period, number))
    if not spectral:
        return None
    periods = max(map(len, found.values()))
    for bands in found.values():
        if all(period.isdigit() for period, _ in bands):
            bands.sort(key=lambda band: int(band[0]))
    return {name: [n for _, n in bands] for name, bands in found.items() if len(bands) == periods}


Image = CompositeImage | RasterImage
