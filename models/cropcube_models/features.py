"""From stored pixel values to what a network sees, for training and inference alike."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.pixels import Pixels
from cropcube_models.spec import Inputs, Normalisation

# Standard deviations. One saturated or undeclared fill value must not swamp its neighbours.
_LIMIT = 16.0


def channel_count(inputs: Inputs) -> int:
    """Each period has its bands, then a channel that is 1 where they are present."""
    return len(inputs.periods) * (len(inputs.bands) + 1)


def standardising(pixels: Pixels, normalisation: Normalisation) -> NDArray[np.float32]:
    """(2, band): the gain and the bias that take stored values to standardised reflectance."""
    mean, std = np.array(normalisation.mean), np.array(normalisation.std)
    return np.array([pixels.scale / std, (pixels.offset - mean) / std], np.float32)


def features(values: Tensor, valid: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """Float32 (n, channel, y, x) that is 0 wherever a period is missing.

    `values` is (n, period, band, y, x) of any type and `valid` is (n, period, y, x).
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
    return out.flatten(1, 2)
