"""A small U-Net above a per-pixel stem."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from cropcube_models.inference.windows import round_up
from cropcube_models.networks.layers import ConvUnit, Head, Residual
from cropcube_models.networks.unet import Reach, UNet


class _Decoder(nn.Module):
    """Adds the coarser level to the skip, which takes half the work of concatenating them."""

    def __init__(self, coarse: int, width: int) -> None:
        super().__init__()
        self.narrow = ConvUnit(coarse, width, 1, relu=False)
        self.mix = ConvUnit(width, width, 3)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        joined = functional.interpolate(self.narrow(coarse), scale_factor=2.0)
        mixed: Tensor = self.mix(joined.add_(skip))
        return mixed


def build(channels: int, classes: int, *, stem: int, widths: Sequence[int]) -> UNet:
    """The stem is 1 x 1, so that further periods and bands cost little."""
    return UNet(*levels(ConvUnit(channels, stem, 1), stem, classes, widths))


def levels(
    stem: nn.Module, outputs: int, classes: int, widths: Sequence[int]
) -> tuple[Sequence[nn.Module], Sequence[nn.Module], Head, int, Reach]:
    """The arguments of a `UNet` above a per-pixel stem of that many outputs."""
    encoders = [nn.Sequential(stem, ConvUnit(outputs, widths[0], 3))]
    encoders += [
        nn.Sequential(ConvUnit(fine, coarse, 2, stride=2), Residual(coarse, coarse))
        for fine, coarse in pairwise(widths)
    ]
    decoders = [_Decoder(coarse, fine) for fine, coarse in pairwise(widths)]
    # A 3 x 3 convolution at level k looks 2**k pixels further, and a pixel may lie anywhere in
    # its cell of the coarsest level.
    cells = [2**level for level in range(len(widths))]
    reach = 1 + 2 * sum(cells[1:]) + sum(cells[:-1]) + cells[-1] - 1
    return encoders, decoders, Head(widths[0], classes), round_up(reach, cells[-1]), Reach(1, 1)
