"""The layers of four MODIS 6.1 land products, and how each follows from what the sensor saw."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.simulate.noise import Floats
from cropcube.simulate.sky import Mask, Sky

Pixels = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class View:
    """One period over one window."""

    reflectance: Mapping[str, Floats]
    sky: Sky
    water: Mask
    warmth: float  # 0 in midwinter and 1 in midsummer

    @property
    def ndvi(self) -> Floats:
        red, nir = self.reflectance["red"], self.reflectance["nir"]
        ndvi: Floats = (nir - red) / np.maximum(nir + red, 0.01)
        return ndvi

    @property
    def greenness(self) -> Floats:
        """The share of the ground under green leaves."""
        return np.clip((self.ndvi - 0.2) / 0.72, 0, 0.97)


@dataclass(frozen=True)
class Layer:
    dtype: str
    fill: int | None
    scale: float | None = None


@dataclass(frozen=True)
class Product:
    prefix: str  # MOD is Terra, MYD is Aqua and MCD is both
    days: int
    coarseness: int  # the side of a pixel, in 463 m pixels
    layers: Mapping[str, Layer]
    measure: Callable[[View], Pixels]  # in physical units


_REFLECTANCE = {
    f"sur_refl_b{number:02d}": band
    for number, band in enumerate(("red", "nir", "blue", "green", "nir2", "swir1", "swir2"), 1)
}
_VI_REFLECTANCE = {
    f"500m_16_days_{name}_reflectance": band
    for name, band in (("red", "red"), ("NIR", "nir"), ("blue", "blue"), ("MIR", "swir2"))
}


def _surface_reflectance(view: View) -> Pixels:
    sky = view.sky
    land, inland_water, low_aerosol = 1 << 3, 5 << 3, 1 << 6
    state = np.where(view.water, inland_water, land) | low_aerosol
    state |= sky.cloud * (1 | 1 << 10) | sky.shadow * (1 << 2) | sky.fringe * (1 << 13)
    return {key: view.reflectance[band].clip(-0.01, 1.6) for key, band in _REFLECTANCE.items()} | {
        "sur_refl_state_500m": state,
        "sur_refl_qc_500m": np.full(state.shape, 1 << 30),
    }


def _vegetation_indices(view: View) -> Pixels:
    sky = view.sky
    blue, red, nir = (view.reflectance[band] for band in ("blue", "red", "nir"))
    evi = 2.5 * (nir - red) / np.maximum(nir + 6 * red - 7.5 * blue + 1, 0.1)
    doubtful = sky.fringe | sky.shadow
    quality = np.select([sky.cloud, doubtful], [2 | 12 << 2, 1 | 3 << 2], 0) | 1 << 6
    quality |= sky.fringe * (1 << 8) | np.where(view.water, 5, 1) << 11 | sky.shadow * (1 << 15)
    return {key: view.reflectance[band].clip(0, 1) for key, band in _VI_REFLECTANCE.items()} | {
        "500m_16_days_NDVI": view.ndvi.clip(-0.2, 1),
        "500m_16_days_EVI": evi.clip(-0.2, 1),
        "500m_16_days_VI_Quality": quality,
        "500m_16_days_pixel_reliability": np.select([sky.cloud, doubtful], [3, 1], 0),
    }


def _surface_temperature(view: View) -> Pixels:
    sky = view.sky
    # Leaves cool the ground by day, as they transpire.
    day = 274 + 38 * view.warmth - 11 * view.greenness - 8 * view.water
    night = 262 + 29 * view.warmth + view.greenness + 4 * view.water
    quality = np.select([sky.cloud, sky.fringe | sky.shadow], [2, 1 | 1 << 6], 0)
    return {
        "LST_Day_1km": np.where(sky.cloud, 0, day),
        "LST_Night_1km": np.where(sky.cloud, 0, night),
        "QC_Day": quality,
        "QC_Night": quality,
    }


def _leaf_area(view: View) -> Pixels:
    sky, water_code = view.sky, 254
    quality = np.select([view.water, sky.cloud], [1 | 4 << 5, 1 | 1 << 3 | 3 << 5], 0)
    extra = np.where(view.water, 2, 1 << 7) | sky.cloud * (1 << 5) | sky.shadow * (1 << 6)
    return {
        "Lai_500m": np.where(view.water, water_code * 0.1, -np.log1p(-view.greenness) / 0.55),
        "Fpar_500m": np.where(view.water, water_code * 0.01, 0.95 * view.greenness),
        "FparLai_QC": quality,
        "FparExtra_QC": extra,
    }


PRODUCTS = {
    "09A1": Product(
        "MOD",
        days=8,
        coarseness=1,
        layers={
            **dict.fromkeys(_REFLECTANCE, Layer("int16", -28672, 1e-4)),
            "sur_refl_state_500m": Layer("uint16", 65535),
            "sur_refl_qc_500m": Layer("uint32", 4294967295),
        },
        measure=_surface_reflectance,
    ),
    "13A1": Product(
        "MOD",
        days=16,
        coarseness=1,
        layers={
            **dict.fromkeys(_VI_REFLECTANCE, Layer("int16", -1000, 1e-4)),
            "500m_16_days_NDVI": Layer("int16", -3000, 1e-4),
            "500m_16_days_EVI": Layer("int16", -3000, 1e-4),
            "500m_16_days_VI_Quality": Layer("uint16", 65535),
            "500m_16_days_pixel_reliability": Layer("int8", -1),
        },
        measure=_vegetation_indices,
    ),
    "11A2": Product(
        "MYD",
        days=8,
        coarseness=2,
        layers={
            "LST_Day_1km": Layer("uint16", 0, 0.02),
            "LST_Night_1km": Layer("uint16", 0, 0.02),
            "QC_Day": Layer("uint8", None),
            "QC_Night": Layer("uint8", None),
        },
        measure=_surface_temperature,
    ),
    "15A2H": Product(
        "MCD",
        days=8,
        coarseness=1,
        layers={
            "Lai_500m": Layer("uint8", 255, 0.1),
            "Fpar_500m": Layer("uint8", 255, 0.01),
            "FparLai_QC": Layer("uint8", 255),
            "FparExtra_QC": Layer("uint8", 255),
        },
        measure=_leaf_area,
    ),
}
