"""How the same crop looks in another place or year."""

import numpy as np
import torch
from torch import Tensor

from cropcube_models.features import resample
from cropcube_models.inputs import Inputs
from cropcube_models.season import ndvi

# Standard deviations. Gains are natural logarithms.
_SHIFT_DAYS, _STRETCH = 17.0, 0.07
_GAIN, _PERIOD_GAIN, _SOIL_GAIN = 0.04, 0.04, 0.25
_THINNING = 0.08  # of the canopy, as in a dry year
_HAZE = 0.018  # reflectance added to blue

_SCATTERING = {"blue": 1.0, "green": 0.8, "red": 0.7, "nir": 0.2, "swir1": 0.1, "swir2": 0.05}
_SOIL = {"blue": 0.08, "green": 0.11, "red": 0.14, "nir": 0.22, "swir1": 0.3, "swir2": 0.24}
_BARE, _COVERED = 0.2, 0.85  # NDVI

LOCAL = 0.45
"""The `reach` for labels from the very place that is to be mapped."""


def vary(planes: Tensor, inputs: Inputs, reach: np.ndarray, rng: np.random.Generator) -> Tensor:
    """Planes of reflectance with another season, soil, canopy, haze and gain for each of n.

    `reach`, for each of n, scales the changes of season and soil.
    """
    assert inputs.red_nir
    count, periods, bands = len(planes), len(inputs.periods), len(inputs.bands)

    def normal(by_period: bool = False, by_band: bool = False) -> np.ndarray:
        return rng.standard_normal((count, periods if by_period else 1, bands if by_band else 1))

    def laid(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array[..., None, None].astype(np.float32)).to(planes.device)

    days, reach = inputs.days, reach[:, None, None]
    moved = days.mean() + (days - days.mean())[:, None] * np.exp(_STRETCH * normal())
    positions = np.interp(moved + _SHIFT_DAYS * reach * normal(), days, np.arange(periods))
    planes = resample(planes, laid(positions).flatten(1), laid(rng.uniform(1, 4, count)))
    spectra, present = planes[:, :, :-1], planes[:, :, -1:]

    greenness = ndvi(*(spectra[:, :, band, None] for band in inputs.red_nir))
    bare = ((_COVERED - greenness) / (_COVERED - _BARE)).clamp_(0, 1)
    soil = _SOIL_GAIN * reach * (normal() + 0.5 * normal(by_band=True))
    gain = _GAIN * normal() + _PERIOD_GAIN * normal(True)
    spectra.mul_(torch.addcmul(laid(gain), bare, laid(soil)).exp_())

    names = [band.lower() for band in inputs.bands]
    thinning = (_THINNING * (normal() + 0.5 * normal(True))).clip(min=-0.03)
    thinning = thinning * [name in _SOIL for name in names]
    haze = _HAZE * (normal(True) + 0.5 * normal()) * [_SCATTERING.get(name, 0) for name in names]
    added = haze + thinning * [_SOIL.get(name, 0) for name in names]
    spectra.mul_(laid(1 - thinning)).add_(laid(added)).mul_(present)
    return planes
