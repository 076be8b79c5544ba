"""What a network reads: a stored composite, or a user's own multi-band raster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError, as_input_error
from cropcube.job.periods import day_pairs
from cropcube.reading.band_names import bands_by_name
from cropcube.reading.datasets import grid_of, open_dataset
from cropcube.space.grid import check_size
from cropcube.space.windows import Window
from cropcube.store.files import digest, fingerprint, stamp
from cropcube.store.tiles import TileStore
from cropcube_models.inputs import Inputs
from cropcube_models.pixels import Pixels

_LONGEST_STRIP = 2048
_FILL = -9999  # and anything lower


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
    files: tuple[str, ...]  # a VRT has several
    grid: GeoBox
    inputs: Inputs
    indexes: tuple[tuple[int, ...], ...]  # the file's band numbers, by period and band
    scale: tuple[float, ...]  # by band of the file
    offset: tuple[float, ...]
    guessed: bool  # neither the file nor the user said what its offset is
    masked: bool  # by an alpha band or a mask
    is_photo: bool  # 8-bit colour, in which shade may take some bands to the nodata value
    assumed_bits: int | None  # of integers whose scale neither the file nor the user gave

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
            check_size(dataset.width, dataset.height, f"{path} is", "cut it into parts")
            grid, dtype = grid_of(dataset), np.dtype(dataset.dtypes[0])
            numbers = [number for number in dataset.indexes if not _is_mask(dataset, number)]
            descriptions = {number: dataset.descriptions[number - 1] for number in numbers}
            scales, offsets, files = dataset.scales, dataset.offsets, tuple(dataset.files)
            files = files if dataset.driver == "VRT" else (path,)  # not side-cars of statistics
            flags = {flag.name for flag in dataset.mask_flag_enums[0]}
            masked = len(numbers) < dataset.count or flags == {"per_dataset"}
            is_photo = dtype == np.uint8 and len(numbers) in (3, 4)
            masked |= is_photo and dataset.nodata is not None
        if not (scale is None or 0 < scale < np.inf):
            raise InputError(f"the scale is {scale}; give a positive number")
        if grid.affine.b or grid.affine.d:
            raise InputError(f"{path} is on a rotated grid; warp it to north-up first")
        untagged = set(scales) == {1} and set(offsets) == {0}
        if untagged:
            usual = 1.0 if dtype.kind == "f" else 1 / 255 if dtype == np.uint8 else 1e-4
            scales = (usual,) * len(scales)
        scales = scales if scale is None else (scale,) * len(scales)
        offsets = offsets if offset is None else (offset,) * len(scales)

        with as_input_error(f"{path}: "):
            by_name = bands_by_name(descriptions)
        if by_name:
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
            if count == 1 and len(set(descriptions.values()) - {None}) == len(numbers):
                bands = tuple(map(str, descriptions.values()))
        if periods and len(periods) != len(indexes):
            raise InputError(f"{path} holds {len(indexes)} periods, but {len(periods)} were given")
        dates = tuple(periods) if periods else (None,) * len(indexes)
        inputs = Inputs(bands, dates, None, bool(by_name))
        guessed = untagged and offset is None and not is_photo
        bits = 8 * dtype.itemsize if untagged and scale is None and dtype.kind != "f" else None
        stored = scales, offsets, guessed, masked, is_photo, bits
        image = cls(path, files, grid, inputs, indexes, *stored)
        # A model that learnt from unnamed bands knows only their total.
        flat = model and not model.named and len(model.periods) == 1 and len(indexes) > 1
        if flat:
            inputs = Inputs(tuple(f"band{n}" for n in numbers), (None,), None, named=False)
            return replace(image, inputs=inputs, indexes=(tuple(numbers),))
        return image

    @property
    def identity(self) -> str:
        """Changes when the pixels may have. A file with no CRS is known by its content alone."""
        if self.grid.crs is None:
            return digest(Path(self.files[0]))
        return fingerprint(*map(stamp, self.files))

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.scale, self.offset

    def retiled(self, copy: Path, *, probed: bool = False) -> "RasterImage":
        """The image, read from a tiled `copy` if the file is in long compressed strips.

        Every window would otherwise decompress the whole width of its rows, and in a PNG or JPEG
        all the rows above. So even a small picture is copied if it is to be `probed`.
        """
        with open_dataset(self.path) as dataset:
            is_long = dataset.block_shapes[0][1] > _LONGEST_STRIP
            if dataset.driver in ("PNG", "JPEG"):
                is_slow = probed or max(dataset.shape) > _LONGEST_STRIP
            else:
                is_slow = is_long and dataset.compression
            if not is_slow:
                return self
            options = {"tiled": True, "compress": "zstd", "zstd_level": 1, "bigtiff": "if_safer"}
            rasterio.shutil.copy(dataset, copy, driver="GTiff", num_threads="all_cpus", **options)
        return replace(self, path=str(copy))

    def select(self, order: Sequence[int]) -> "RasterImage":
        bands = tuple(self.inputs.bands[index] for index in order)
        indexes = tuple(tuple(period[index] for index in order) for period in self.indexes)
        return replace(self, inputs=replace(self.inputs, bands=bands), indexes=indexes)

    def read(self, window: Window) -> Pixels:
        numbers = np.array(self.indexes)
        with open_dataset(self.path) as dataset:
            values = dataset.read(numbers.ravel().tolist(), window=window.slices)
            hidden = dataset.dataset_mask(window=window.slices) == 0 if self.masked else None
            nodata = None if self.is_photo else dataset.nodata
        values = values.reshape(*numbers.shape, *window.shape)
        if nodata is None:
            nodata = _mark_fill(values)
        scale, offset = np.take(self.scale, numbers - 1), np.take(self.offset, numbers - 1)
        if hidden is None and (scale == scale[0]).all() and (offset == offset[0]).all():
            return Pixels(values, tuple(scale[0].tolist()), tuple(offset[0].tolist()), nodata)
        floats: Any = values * scale[..., None, None].astype(np.float32)
        floats += offset[..., None, None]
        floats[values == nodata] = np.nan
        if hidden is not None:
            floats[..., hidden] = np.nan
        return Pixels(floats, (1.0,) * numbers.shape[1], (0.0,) * numbers.shape[1], None)


def _is_mask(dataset: rasterio.DatasetReader, number: int) -> bool:
    """GDAL calls the fourth of four 8-bit bands alpha, even when it is near infrared."""
    if dataset.colorinterp[number - 1].name != "alpha":
        return False
    peek = dataset.read(number, out_shape=tuple(min(side, 256) for side in dataset.shape))
    return bool(np.isin(peek, (0, 255, 65535)).all())


def _mark_fill(values: NDArray[Any]) -> float | None:
    """Give the usual undeclared fills of (period, band, y, x) one value, which is returned."""
    if values.dtype.itemsize == 1:
        return None
    kind = values.dtype.kind
    nodata = np.nan if kind == "f" else _FILL if kind == "i" else 65535
    fill = values <= _FILL
    if values.dtype == np.uint16 and values.shape[:2] in ((1, 3), (1, 4)):
        # In a 16-bit photo, a band that alone is at its limit is bright, not missing.
        is_full = values == nodata
        values -= is_full & ~is_full.all(axis=1, keepdims=True)
    if values.shape[1] > 1:
        fill |= ~values.any(axis=1, keepdims=True)
    np.copyto(values, nodata, where=fill)
    return nodata


Image = CompositeImage | RasterImage
