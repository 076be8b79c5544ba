"""Clouds, their shadows and haze over one picture."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cropcube.simulate.noise import Floats, fractal
from cropcube.simulate.raster import Raster

Mask = NDArray[np.bool_]

CLOUD_REFLECTANCE = {
    "blue": 0.62,
    "green": 0.60,
    "red": 0.60,
    "nir": 0.63,
    "nir2": 0.56,
    "swir1": 0.44,
    "swir2": 0.33,
}
# In metres.
_LARGEST_CLOUD, _SHADOW_OFFSET, _DILATION = 60_000, (300, 900), 90


def cloud_shares(rng: np.random.Generator, count: int, mean: float) -> list[float]:
    """The cloudy share of each of `count` pictures, from nearly clear to nearly overcast."""
    if not 0 <= mean <= 1:
        raise ValueError(f"cloud is a share between 0 and 1, not {mean}")
    if mean in (0, 1):
        return [mean] * count
    # The means of u ** (1 / mean - 1) over equal slices of [0, 1], which average exactly `mean`.
    shares = np.diff(np.linspace(0, 1, count + 1) ** (1 / mean)) * mean * count
    return [min(1.0, float(share)) for share in rng.permutation(shares)]


@dataclass(frozen=True)
class Sky:
    """A sensor sees `ground * light + cloud reflectance * opacity`."""

    cloud: Mask
    fringe: Mask  # next to cloud, flagged for safety
    shadow: Mask
    opacity: Floats
    light: Floats

    @classmethod
    def draw(cls, rng: np.random.Generator, raster: Raster, share: float) -> Self:
        """A sky in which cloud, fringe and shadow together cover about `share` of the raster."""
        height, width = raster.shape
        down, across = (max(1, round(m / raster.pixel)) for m in rng.uniform(*_SHADOW_OFFSET, 2))
        reach = max(1, round(_DILATION / raster.pixel))
        octaves = round(np.log2(_LARGEST_CLOUD / raster.pixel))
        vapour = fractal(rng, (height + down + 2 * reach, width + across + 2 * reach), octaves)

        def shifted(rows: int, columns: int, step: int = 1) -> Floats:
            return vapour[reach + rows :, reach + columns :][:height:step, :width:step]

        step = max(1, min(height, width) // 128)
        corners = [(r, c) for r in (-reach, 0, reach) for c in (-reach, 0, reach)]
        flagged = np.max([shifted(*at, step) for at in (*corners, (down, across))], axis=0)
        if share == 1:
            vapour -= vapour.min() - 0.2
        else:
            vapour -= np.quantile(flagged, 1 - share) if share else vapour.max() + 1

        cloud, shadow = shifted(0, 0) > 0, shifted(down, across) > 0
        # Opacity starts a little outside the flagged cloud: haze that the mask misses.
        haze = shifted(0, 0) * np.float32(0.1) + np.float32(0.025)
        opacity = np.maximum(haze, shifted(0, 0) * np.float32(3), out=haze).clip(0, 0.95, out=haze)
        light = (1 - opacity) * np.where(shadow, np.float32(0.4), np.float32(1))
        return cls(cloud, _dilated(cloud, reach) & ~cloud, shadow & ~cloud, opacity, light)


def _dilated(mask: Mask, reach: int) -> Mask:
    grown = mask.copy()
    for view in (grown, grown.T):
        for _ in range(reach):
            view[1:] |= view[:-1].copy(order="K")
            view[:-1] |= view[1:].copy(order="K")
    return grown
