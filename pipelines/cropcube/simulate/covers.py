"""What each kind of land looks like through the year.

A *kind* is a cover together with a field's traits, packed into one small integer. A picture is
then a map of kinds, which holds all year, and one small table of spectra for each date.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cropcube.simulate.noise import Coordinates, Floats

BANDS = ("blue", "green", "red", "nir", "nir2", "swir1", "swir2")
Spectrum = tuple[float, float, float, float, float, float, float]

_SOIL: Spectrum = (0.070, 0.100, 0.125, 0.205, 0.270, 0.305, 0.245)
_STRAW: Spectrum = (0.075, 0.115, 0.160, 0.280, 0.350, 0.350, 0.230)
_LITTER: Spectrum = (0.040, 0.060, 0.075, 0.180, 0.240, 0.230, 0.140)
_PADDY: Spectrum = (0.050, 0.075, 0.075, 0.100, 0.090, 0.070, 0.045)
_WATER: Spectrum = (0.030, 0.045, 0.032, 0.020, 0.016, 0.013, 0.011)
_PAVED: Spectrum = (0.115, 0.140, 0.155, 0.210, 0.240, 0.250, 0.215)
_LAWN: Spectrum = (0.036, 0.072, 0.052, 0.370, 0.360, 0.220, 0.105)


@dataclass(frozen=True)
class Cover:
    """A land cover. Days are days of the year, at the middle of the change."""

    code: int  # in the Cropland Data Layer
    bare: Spectrum
    canopy: Spectrum
    green_up: int
    dry_down: int
    closure: float  # the share of the ground that leaves hide at their peak
    spread: int = 4  # days by which the earliest and latest fields differ from the usual


CORN = Cover(1, _SOIL, (0.022, 0.046, 0.026, 0.450, 0.390, 0.170, 0.068), 168, 258, 0.93, 13)
SOYBEAN = Cover(5, _SOIL, (0.022, 0.052, 0.024, 0.530, 0.470, 0.225, 0.090), 184, 262, 0.94, 14)
RICE = Cover(3, _PADDY, (0.024, 0.055, 0.030, 0.430, 0.350, 0.150, 0.060), 176, 256, 0.92, 10)
WHEAT = Cover(23, _SOIL, (0.026, 0.056, 0.034, 0.420, 0.350, 0.160, 0.075), 140, 208, 0.88, 12)
GRASS = Cover(176, _STRAW, _LAWN, 118, 288, 0.78, 12)
FOREST = Cover(141, _LITTER, (0.018, 0.040, 0.021, 0.380, 0.360, 0.160, 0.060), 128, 288, 0.96)
WATER = Cover(111, _WATER, _WATER, 120, 290, 0.0)
TOWN = Cover(123, _PAVED, _LAWN, 118, 292, 0.35)
ROAD = Cover(121, _PAVED, _LAWN, 118, 292, 0.45)
COVERS = (CORN, SOYBEAN, RICE, WHEAT, GRASS, FOREST, WATER, TOWN, ROAD)

# Levels of sowing date, vigour, variety and soil brightness.
_LEVELS = (8, 8, 8, 4)
TRAITS = int(np.prod(_LEVELS))
KINDS = len(COVERS) * TRAITS
CDL_CODES = np.repeat([cover.code for cover in COVERS], TRAITS).astype(np.uint8)

# How a variety changes a canopy. It lies along the difference between corn and soybean, so that
# the two overlap on any one date, as they do in real fields.
_VARIETY: Spectrum = (0.04, 0.10, 0.04, 0.10, 0.11, 0.16, 0.16)


def pack_traits(
    sowing: Coordinates, vigour: Coordinates, variety: Coordinates, soil: Coordinates
) -> NDArray[np.intp]:
    """Traits in [0, 1) as one number below `TRAITS`. A kind is that plus `first_kind(cover)`."""
    traits = (sowing, vigour, variety, soil)
    levels = [(trait * n).astype(np.intp) for trait, n in zip(traits, _LEVELS, strict=True)]
    return np.asarray(np.ravel_multi_index(levels, _LEVELS))


def traits_of(kinds: NDArray[np.uint16]) -> list[Coordinates]:
    """Sowing date, vigour, variety and soil, each from 0 to 1."""
    levels = np.unravel_index(kinds % TRAITS, _LEVELS)
    return [level / (n - 1) for level, n in zip(levels, _LEVELS, strict=True)]


def first_kind(cover: Cover) -> int:
    return COVERS.index(cover) * TRAITS


def spectra(day: float) -> Floats:
    """Reflectance of every kind on a day of the year, shaped (BANDS, KINDS)."""
    sowing, vigour, variety, soil = (
        np.linspace(-1, 1, n)[level]
        for n, level in zip(_LEVELS, np.indices(_LEVELS).reshape(len(_LEVELS), -1), strict=True)
    )
    tables = []
    for cover in COVERS:
        age = day - cover.spread * sowing
        risen = 1 / (1 + np.exp((cover.green_up - age) / 8))
        dried = 1 / (1 + np.exp((cover.dry_down - age) / 8))
        gone = 1 / (1 + np.exp((cover.dry_down + 30 - age) / 8))
        leaves = cover.closure * (0.88 + 0.12 * vigour) * risen
        green, brown = leaves * (1 - dried), leaves * dried * (1 - 0.6 * gone)
        tables.append(
            np.outer(cover.bare, (1 - green - brown) * (1 + 0.2 * soil))
            + np.outer(cover.canopy, green) * (1 + np.outer(_VARIETY, variety))
            + np.outer(_LITTER if cover is FOREST else _STRAW, brown)
        )
    return np.hstack(tables).astype(np.float32)
