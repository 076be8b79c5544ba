"""Simulated county histograms of MODIS's 13 bands, with yields of three kinds. Nothing is real.

Each zone mixes healthy and stressed fields. Weather, shared by neighbours, moves the canopy, the
sowing date and the stressed share; haze and cloud spoil whole steps.

    weather   yields follow the season around a rising trend, as US soybean does
    smooth    official figures that creep up, are sometimes revised, and barely follow the season
    shape     yields depend on the stressed share, which leaves the mean unchanged, and on place
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

# Value over bare soil, change under a full canopy, and the range of the bins.
BANDS = {
    "red": (0.14, -0.11, 0, 0.3),
    "nir": (0.22, 0.28, 0, 0.7),
    "blue": (0.07, -0.05, 0, 0.2),
    "green": (0.10, -0.04, 0, 0.25),
    "nir2": (0.28, 0.12, 0, 0.6),
    "swir1": (0.32, -0.12, 0, 0.5),
    "swir2": (0.25, -0.17, 0, 0.4),
    "ndvi": (0.2, 0.7, 0, 1),
    "evi": (0.12, 0.6, 0, 1),
    "lst_day": (308, -10, 280, 325),
    "lst_night": (287, 2, 270, 305),
    "lai": (0.3, 4.5, 0, 7),
    "fpar": (0.15, 0.7, 0, 1),
}
_PIXELS = 100


@dataclass(frozen=True)
class Case:
    histograms: xr.Dataset
    yields: pd.DataFrame

    def write(self, folder: Path) -> tuple[Path, Path]:
        folder.mkdir(parents=True, exist_ok=True)
        self.histograms.to_zarr(folder / "histograms.zarr", mode="w", consolidated=False)
        self.yields.to_csv(folder / "yields.csv", index=False)
        return folder / "histograms.zarr", folder / "yields.csv"


def simulate(
    kind, zones=40, years=range(2010, 2023), seed=0, bands=tuple(BANDS), steps=26, bins=32
):
    random = np.random.default_rng(seed)
    place, shape = random.random((zones, 2)), (zones, len(years))

    def field(count):
        """Standard normal values by zone that vary smoothly over the region, `count` times."""
        waves = np.cos(place @ random.normal(0, 3, (2, 20)) + random.uniform(0, 7, 20))
        return waves @ random.normal(0, 0.32, (20, count))

    def weather():
        shared = 0.5 * random.normal(size=len(years)) + 0.7 * field(len(years))
        return shared + 0.5 * random.normal(size=shape)

    soil, fertility = field(1), 0.7 * field(1) + 0.7 * random.normal(size=(zones, 1))
    rain, sowing, stress, unseen = weather(), weather(), weather(), weather()
    vigour = 0.7 + 0.05 * fertility + (0.01 if kind == "shape" else 0.06) * rain
    stressed = 0.5 / (1 + np.exp(0.5 - stress))
    age, noise = np.arange(len(years)), random.normal(size=shape)
    if kind == "weather":
        drought = 1.5 * np.minimum(rain + 0.5, 0) ** 2
        level = 46 + 4 * fertility + 3 * soil + (0.5 + 0.15 * field(1)) * age
        figures = level + 3.5 * rain - drought - 12 * stressed + 1.5 * unseen + 2 * noise
    elif kind == "smooth":
        revisions = (random.random(shape) < 0.04) * random.normal(0, 0.4, shape)
        growth = 0.12 * np.exp(-age / 8) + 0.06 * random.standard_t(4, shape) + revisions
        figures = 6 + 0.6 * fertility + 0.8 * soil + growth.cumsum(axis=1) + 0.03 * rain
    else:
        figures = 5 - 5 * stressed + 0.7 * soil + 0.15 * noise

    counts = np.zeros((*shape, len(bands), steps, bins), np.uint16)
    days = np.linspace(97, 297, steps).round().astype(int)
    for year in age:
        share = stressed[:, year, None, None]
        is_stressed = random.random((zones, 1, _PIXELS)) < share
        peak = vigour[:, year, None, None] - 0.35 * (is_stressed - share)
        peak = peak + random.normal(0, 0.04, is_stressed.shape)
        middle = 205 + 10 * place[:, 1] + 5 * sowing[:, year]
        canopy = peak * np.exp(-(((days - middle[:, None]) / 55) ** 2))[..., None]
        clear = random.random((zones, steps, 1)) > 0.03
        offsets = bins * np.arange(zones * steps).reshape(zones, steps, 1)
        for index, name in enumerate(bands):
            bare, change, low, high = BANDS[name]
            haze = random.normal(0, 0.02, (zones, steps, 1)) + random.normal(0, 0.012, (steps, 1))
            scatter = 0.03 * random.standard_normal(canopy.shape, np.float32)
            values = (bare + change * canopy - low) / (high - low) + haze + scatter
            cells = np.clip(values * bins, 0, bins - 1).astype(int) + offsets
            tally = np.bincount(cells.ravel(), minlength=zones * steps * bins)
            counts[:, year, index] = tally.reshape(zones, steps, bins) * clear

    codes = [f"{1001 + zone:05}" for zone in range(zones)]
    histograms = xr.Dataset(
        {"histogram": (("zone", "year", "band", "time", "bin"), counts)},
        {
            "zone": np.array(codes, object),
            "year": list(years),
            "band": np.array(bands, object),
            "time": days,
            "lon": ("zone", -96 + 9 * place[:, 0]),
            "lat": ("zone", 38 + 7 * place[:, 1]),
        },
        {"simulated": True},
    )
    table = pd.DataFrame(
        {
            "zone": np.repeat(codes, len(years)),
            "year": np.tile(years, zones),
            "yield": np.maximum(figures, 0.1).ravel().round(2),
        }
    )
    return Case(histograms, table)
