"""The residual U-Net of Zhang, Zhang, Duan and Yang, with six downsamplings."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from cropcube_models.networks.layers import Head, Residual
from cropcube_models.networks.unet import Reach, UNet

# The network can reach over 400 px, but a trained one draws next to nothing from that far.
_HALO = 64


class _Decoder(nn.Module):
    def __init__(self, coarse: int, width: int, *, bilinear: bool) -> None:
        super().__init__()
        self.enlarge = (
            nn.Upsample(scale_factor=2.0, mode="bilinear")
            if bilinear
            else nn.ConvTranspose2d(coarse, width, 2, stride=2)
        )
        self.mix = Residual(width + (coarse if bilinear else width), width)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        enlarged = self.enlarge(coarse).to(skip.dtype)
        if enlarged.is_contiguous(memory_format=torch.channels_last):
            # `cat` would answer a cropped skip in the other layout, which is far slower.
            skip = skip.contiguous(memory_format=torch.channels_last)
        mixed: Tensor = self.mix(torch.cat([enlarged, skip], dim=1))
        return mixed


def build(channels: int, classes: int, *, widths: Sequence[int]) -> UNet:
    """Transposed convolutions going up, and bilinear interpolation for the last step."""
    encoders = [Residual(channels, widths[0])]
    encoders += [Residual(fine, coarse, stride=2) for fine, coarse in pairwise(widths)]
    decoders = [
        _Decoder(coarse, fine, bilinear=level == 0)
        for level, (fine, coarse) in enumerate(pairwise(widths))
    ]
    # Two convolutions and the interpolation each look one pixel further.
    return UNet(encoders, decoders, Head(widths[0], classes), _HALO, Reach(encoder=2, decoder=3))
