"""Stored values as keys: 16-bit, in the same order, with 0 for missing.

One representation lets every sensor share the same compiled loops.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.reading.kernels import Keys
from cropcube_catalog.products.profile import Band

_BEYOND = 2**20  # outside every 16-bit type
Rule = tuple[int, int, int, int]  # fill, lowest, highest, bias; on the file's own values

AS_IS: Rule = (_BEYOND, -_BEYOND, _BEYOND, 0)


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


def key_rule(band: Band, shift: int) -> Rule:
    """For a file whose values need `shift` added to be on the band's scale."""
    low, high = _span(band)
    return band.fill, low - shift, high - shift, bias(band) + shift


def to_keys(values: NDArray[Any], band: Band) -> Keys:
    keys = values.astype(np.uint16) + np.uint16(bias(band) % 2**16)
    keys[values == band.fill] = 0
    return keys


def from_keys(keys: Keys, band: Band, out: NDArray[Any]) -> None:
    np.subtract(keys, np.uint16(bias(band) % 2**16), out=out, casting="unsafe")
    if band.fill != -bias(band):
        np.copyto(out, band.fill, where=keys == 0)
