"""Stored values as keys: 16-bit, in the same order, with 0 for missing.

One representation lets every sensor share the same compiled loops.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled
from cropcube.reading.kernels import Keys
from cropcube_catalog.products.profile import Band

Rule = tuple[int, int, int, int, int]  # two fills, lowest, highest, bias; on the file's own values


def _span(band: Band) -> tuple[int, int]:
    """The values that count. A 16-bit type gives up one end, the fill where possible."""
    limits = np.iinfo(band.dtype)
    low, high = band.valid or (limits.min, limits.max)
    if high - low == 0xFFFF:
        return (low, high - 1) if band.fill == high else (low + 1, high)
    return low, high


def bias(band: Band) -> int:
    """What is added to a stored value to give its key."""
    return 1 - _span(band)[0]


def key_units(band: Band) -> tuple[float, float]:
    """The gain and offset from a key to the physical value."""
    return band.scale, band.offset - bias(band) * band.scale


def key_rule(band: Band, shift: int, nodata: float | None) -> Rule:
    """For a file with its own `nodata`, whose values are `shift` below the band's scale."""
    low, high = _span(band)
    own = int(nodata) if nodata is not None and abs(nodata) < 2**16 else band.fill
    return band.fill, own, low - shift, high - shift, bias(band) + shift


def to_keys(values: NDArray[Any], band: Band) -> Keys:
    keys = values.astype(np.uint16) + np.uint16(bias(band) % 2**16)
    keys[values == band.fill] = 0
    return keys


def from_keys(keys: Keys, band: Band, out: NDArray[Any]) -> None:
    """Write flat keys into the (y, x) array `out` as stored values."""
    _from_keys(keys, bias(band), band.fill, out)


@compiled
def _from_keys(keys: Keys, bias: int, fill: int, out: NDArray[Any]) -> None:
    for row in range(len(out)):
        source, target = keys[row * out.shape[1] :], out[row]
        for col in range(len(target)):
            target[col] = np.int32(source[col]) - np.int32(bias) if source[col] else np.int32(fill)
