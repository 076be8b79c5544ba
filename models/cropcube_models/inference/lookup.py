"""The features of 16-bit pixels in one pass, where `Features` takes twenty. Needs numba.

What depends on one stored value alone is looked up in tables that `Features` fills, and the rest
is its own formulas, compiled. So the two agree bit for bit.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload_method
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models import features as formulas
from cropcube_models.features import Features, planes_of, tensor
from cropcube_models.pixels import Pixels
from cropcube_models.season import ndvi

_CODES = 2**16

_jit: Callable[[Any], Any] = numba.njit(error_model="numpy")
_ndvi, _cover, _shown, _greenness = map(
    _jit, (ndvi, formulas.cover_of, formulas.shown_of, formulas.greenness_of)
)


@overload_method(numba.types.Float, "clip")
def _clip(x: Any, min: Any, max: Any = np.inf) -> Any:
    def clip(x: Any, min: Any, max: Any = np.inf) -> Any:
        low, high = np.float32(min), np.float32(max)
        return low if x < low else high if x > high else x

    return clip


def looker(
    features: Features, pixels: Pixels, dtype: torch.dtype
) -> Callable[[slice, Tensor, Tensor], None]:
    """What fills, for some rows, (y, period, x, channel) features and a plane of 1 for data.

    Several threads may call it.
    """
    tables = _tables(features, pixels.values.dtype, tuple(pixels.scale), tuple(pixels.offset))
    fill = _compiled(dtype.itemsize)
    red, nir = features.inputs.red_nir or (0, 0)

    def look_up(rows: slice, out: Tensor, has_data: Tensor) -> None:
        held = pixels.crop((rows, slice(None)))
        valid = held.valid()
        valid.any(axis=0, out=has_data.numpy().view(bool))
        bits = out.view(torch.uint16 if out.itemsize == 2 else torch.uint32).numpy()
        fill(held.values.view(np.uint16), valid, *tables, red, nir, bits)

    return look_up


@lru_cache(4)
def _tables(
    features: Features, dtype: np.dtype[Any], scale: tuple[float, ...], offset: tuple[float, ...]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """(band, code): what the planes hold, and its `logarithms`."""
    codes = np.tile(np.arange(_CODES, dtype=np.uint16), (1, 1, len(scale), 1, 1))
    arrays = codes.view(dtype), np.ones((1, 1, 1, _CODES), bool), *features.affine(scale, offset)
    spectra = planes_of(*(tensor(array, torch.device("cpu")) for array in arrays))[:, :, :-1]
    return spectra[0, 0, :, 0].numpy(), features.logarithms(spectra.clone())[0, 0, :, 0].numpy()


@numba.njit
def _gather(table: Any, codes: Any, line: Any) -> None:
    for x in range(len(line)):
        line[x] = table[codes[x]]


@numba.njit
def _store(line: Any, weights: Any, out: Any) -> None:
    """The products as float32, or as the nearest bfloat16 with ties to even. Overwrites `line`."""
    for x in range(len(line)):
        line[x] *= weights[x]
    bits = line.view(np.uint32)
    if out.itemsize == 2:
        for x in range(len(line)):
            bits[x] = np.uint32(bits[x] + 0x7FFF + (bits[x] >> 16 & 1)) >> 16
    for x in range(len(line)):
        out[x] = bits[x]


@cache
def _compiled(itemsize: int) -> Any:
    """For arrays of any strides, so that it is compiled once and kept on disk."""
    codes = numba.types.Array(numba.uint16, 4, "A", readonly=True)
    table, bits = numba.float32[:, ::1], numba.uint16 if itemsize == 2 else numba.uint32
    types = codes, numba.boolean[:, :, ::1], table, table, numba.intp, numba.intp, bits[:, :, :, :]
    return numba.njit(types, nogil=True, cache=True, error_model="numpy")(_fill)


# Each inner loop does one thing along a row, so that the arithmetic is vectorised.
def _fill(codes: Any, valid: Any, planes: Any, logs: Any, red: int, nir: int, out: Any) -> None:
    periods, bands, rows, columns = codes.shape
    is_canopy = out.shape[3] > bands + 1
    present = np.empty((periods, columns), np.float32)
    green, cover = np.empty_like(present), np.empty_like(present)
    line = np.empty(columns, np.float32)
    other, most, ones = np.empty_like(line), np.empty_like(line), np.ones_like(line)
    for y in range(rows):
        most[:] = 0
        for period in range(periods):
            for x in range(columns):
                present[period, x] = valid[period, y, x]
            if is_canopy:
                _gather(planes[red], codes[period, red, y], line)
                _gather(planes[nir], codes[period, nir, y], other)
                for x in range(columns):
                    green[period, x] = _ndvi(line[x], other[x])
                for x in range(columns):
                    cover[period, x] = _cover(green[period, x], present[period, x])
                    most[x] = max(most[x], cover[period, x])
        for period in range(periods):
            table, weights = planes, present[period]
            if is_canopy:
                table, weights = logs, other
                for x in range(columns):
                    other[x] = _shown(cover[period, x], most[x], present[period, x])
                for x in range(columns):
                    line[x] = _greenness(green[period, x], present[period, x])
                _store(line, ones, out[y, period, :, bands])
            for band in range(bands):
                _gather(table[band], codes[period, band, y], line)
                _store(line, weights, out[y, period, :, band])
            _store(present[period], ones, out[y, period, :, -1])
