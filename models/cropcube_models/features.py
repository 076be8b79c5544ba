"""From stored pixel values to what a network sees, for training and inference alike.

*Planes* are float32 (n, period, band + 1, y, x): each period's bands, then a channel that is 1
where they are present. Everything is 0 where a period is missing.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.inputs import Inputs
from cropcube_models.pixels import Pixels
from cropcube_models.season import ndvi
from cropcube_models.spec import ModelSpec, Normalisation

# Standard deviations. One saturated or undeclared fill value must not swamp its neighbours.
_LIMIT = 16.0
_FLOOR = 0.02  # of reflectance, so that noise in a dark band does not dominate its logarithm
_CANOPY = {"blue": 0.04, "green": 0.06, "red": 0.04, "nir": 0.42, "swir1": 0.2, "swir2": 0.1}
# In float32, so that the formulas round alike on tensors and compiled for single numbers.
_BARE, _TO_COVERED, _MIDDLE = np.float32(0.3), np.float32(0.4), np.float32(0.5)  # NDVI
_SPREAD = np.float32(0.25)  # about that of NDVI and of the logarithms


@dataclass(frozen=True)
class Features:
    """Standardised reflectance or, with `canopy`, NDVI and the spectrum of the leaves alone.

    The colour of bare soil says much about the crop within one region and misleads in the next,
    so canopy features fade it out, except on land that is never green.
    """

    inputs: Inputs
    normalisation: Normalisation
    canopy: bool

    @classmethod
    def of(cls, spec: ModelSpec) -> "Features":
        return cls(spec.inputs, spec.normalisation, spec.canopy)

    @property
    def channels(self) -> int:
        return len(self.inputs.periods) * (len(self.inputs.bands) + 1 + self.canopy)

    @property
    def black(self) -> NDArray[np.float32]:
        """By band, what the planes hold for a reflectance of 0."""
        bands = len(self.inputs.bands)
        return self.affine((1.0,) * bands, (0.0,) * bands)[1, :]

    def affine(self, scale: tuple[float, ...], offset: tuple[float, ...]) -> NDArray[np.float32]:
        """(2, band): the gain and the bias that take stored values to planes."""
        if self.canopy:
            return np.array([scale, offset], np.float32)
        mean, std = np.array(self.normalisation.mean), np.array(self.normalisation.std)
        return np.array([scale / std, (offset - mean) / std], np.float32)

    def finish(self, planes: Tensor) -> Tensor:
        """(n, channel, y, x). The planes may be overwritten."""
        return (self._canopy(planes) if self.canopy else planes).flatten(1, 2)

    def whole(self, pixels: Pixels, device: torch.device) -> Tensor:
        """The features of an image in one go, as (1, channel, y, x)."""
        arrays = (
            pixels.values[None],
            pixels.valid()[None],
            *self.affine(pixels.scale, pixels.offset),
        )
        return self.finish(planes_of(*(tensor(array, device) for array in arrays)))

    def logarithms(self, spectra: Tensor) -> Tensor:
        """Of (..., band, y, x) reflectance over a usual canopy's, in place."""
        means = zip(self.inputs.bands, self.normalisation.mean, strict=True)
        usual = tuple(_CANOPY.get(band.lower(), max(mean, 0)) for band, mean in means)
        return spectra.clamp_(min=0).add_(_FLOOR).log_().sub_(_logarithms(usual, spectra.device))

    def _canopy(self, planes: Tensor) -> Tensor:
        assert self.inputs.red_nir
        spectra, present = planes[:, :, :-1], planes[:, :, -1]
        greenness = ndvi(*(spectra[:, :, band] for band in self.inputs.red_nir))
        cover = cover_of(greenness, present)
        shown = shown_of(cover, cover.amax(dim=1, keepdim=True), present)
        out = planes.new_empty((*planes.shape[:2], planes.shape[2] + 1, *planes.shape[3:]))
        torch.mul(self.logarithms(spectra), shown[:, :, None], out=out[:, :, :-2])
        out[:, :, -2] = greenness_of(greenness, present)
        out[:, :, -1] = present
        return out


def cover_of(greenness: Any, present: Any) -> Any:
    """The share of the ground under leaves, from NDVI."""
    return ((greenness - _BARE) / _TO_COVERED).clip(0, 1) * present


def shown_of(cover: Any, most: Any, present: Any) -> Any:
    """The weight of a period's logarithms, given the `most` cover of any period."""
    return cover.clip(min=1 - most) * (present / _SPREAD)


def greenness_of(greenness: Any, present: Any) -> Any:
    """NDVI as a feature."""
    return (greenness - _MIDDLE) * (present / _SPREAD)


@cache
def _logarithms(reflectance: tuple[float, ...], device: torch.device) -> Tensor:
    """(band, 1, 1). Kept, because a plain copy to a GPU waits for all that is queued there."""
    return (torch.tensor(reflectance, dtype=torch.float32, device=device) + _FLOOR).log()[
        :, None, None
    ]


def planes_of(values: Tensor, valid: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """`values` is (n, period, band, y, x) of any type and `valid` is (n, period, y, x).

    `gain` and `bias` broadcast to (n, period, band).
    """
    count, periods, bands, rows, columns = values.shape
    out = torch.empty((count, periods, bands + 1, rows, columns), device=values.device)
    spectra, present = out[:, :, :bands], out[:, :, bands:]
    present.copy_(valid[:, :, None].view(torch.uint8))
    spectra.copy_(values)
    if values.is_floating_point():
        spectra.nan_to_num_()
    spectra.mul_(gain[..., None, None]).add_(bias[..., None, None])
    spectra.clamp_(-_LIMIT, _LIMIT).mul_(present)
    return out


def resample(planes: Tensor, positions: Tensor, sharpness: Tensor | float = 1.0) -> Tensor:
    """Planes interpolated at (n, period) fractional periods; the ends are held.

    A result is missing where its nearer neighbour is. `sharpness`, for each of n, favours that one.
    """
    periods = torch.arange(planes.shape[1], device=planes.device)
    distances = (positions.clamp(0, len(periods) - 1)[:, :, None] - periods).abs()
    weights = (1 - distances).clamp(min=0) ** sharpness
    mixed = (weights / weights.sum(dim=2, keepdim=True) @ planes.flatten(2)).view(planes.shape)
    present = mixed[:, :, -1:]
    return mixed.mul_((present >= 0.5) / present.clamp(min=0.5))


def tensor(array: NDArray[np.generic], device: torch.device) -> Tensor:
    # torch takes neither read-only memory, negative strides nor a foreign byte order.
    if not array.flags.writeable or min(array.strides) < 0 or not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array).to(device)
