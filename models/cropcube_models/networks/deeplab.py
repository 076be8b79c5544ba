"""DeepLab v3+ on MobileNet v2, with channel attention fed by average and maximum pooling.

The paper pools over the whole window, which ties each pixel's class to where the window was cut.
Here every pooling slides, over a square about as large as the largest training patch.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from cropcube_models.inference.windows import whole, with_halo
from cropcube_models.networks.layers import (
    ConvUnit,
    Head,
    Network,
    crop,
    enlarge,
    in_squares,
    patch_unit,
)
from cropcube_models.networks.mobilenet import MobileNet
from cropcube_models.pixels import Window

_CELL, _CELLS = 32, 9  # pooling covers 9 x 9 cells of 32 px
_SHALLOW_WIDTH, _SQUEEZE = 32, 4


def _pooled(x: Tensor, stride: int, *, largest: bool = False) -> Tensor:
    """The mean or the maximum around each cell, of features that are `stride` pixels apart."""
    pool = (
        functional.max_pool2d
        if largest
        else partial(functional.avg_pool2d, count_include_pad=False)
    )
    cells = pool(x, _CELL // stride)
    down = pool(cells, (_CELLS, 1), 1, (_CELLS // 2, 0))
    return pool(down, (1, _CELLS), 1, (0, _CELLS // 2))


class Attention(nn.Module):
    """Squeeze and excitation, where one small network sees both the mean and the maximum."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        hidden = width // _SQUEEZE
        self.excite = nn.Sequential(
            nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, width, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        scores = self.excite(_pooled(x, self.stride))
        scores = scores + self.excite(_pooled(x, self.stride, largest=True))
        return x * enlarge(scores.sigmoid(), _CELL // self.stride)


class Pyramid(nn.Module):
    """Atrous spatial pyramid pooling, on features that are 16 pixels apart."""

    def __init__(self, inputs: int, width: int, outputs: int, rates: Sequence[int]) -> None:
        super().__init__()
        atrous = [ConvUnit(inputs, width, 3, dilation=rate) for rate in rates]
        # An outer tap that lies beyond every training patch is never trained. At zero it stays
        # silent in a larger window, where it would otherwise add noise.
        with torch.no_grad():
            for unit in atrous:
                unit.conv.weight.mul_(3 * functional.pad(torch.ones(1, 1), (1, 1, 1, 1)))
        self.branches = nn.ModuleList([ConvUnit(inputs, width, 1), *atrous])
        self.context = ConvUnit(inputs, width, 1)
        self.project = ConvUnit((len(rates) + 2) * width, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        context = enlarge(self.context(_pooled(x, 16)), _CELL // 16)
        joined: Tensor = self.project(torch.cat([*(each(x) for each in self.branches), context], 1))
        return joined


class DeepLab(Network):
    # It can reach over 500 px, but a trained one draws next to nothing from beyond the halo.
    halo, stride, window = 128, _CELL, 2048

    def __init__(
        self,
        encoder: MobileNet,
        channels: int,
        classes: int,
        widths: Sequence[int],
        rates: Sequence[int],
        attention: bool,
    ) -> None:
        super().__init__()
        pyramid, width = widths
        self.encoder = encoder
        self.pyramid = Pyramid(encoder.deep_width, pyramid, width, rates)
        self.narrow = ConvUnit(encoder.shallow_width, _SHALLOW_WIDTH, 1)
        # The pixels themselves, which place an edge within a cell and hold every band.
        self.detail = patch_unit(channels, _SHALLOW_WIDTH, 4)
        self.mix = nn.Sequential(
            ConvUnit(width + _SHALLOW_WIDTH, width, 3), ConvUnit(width, width, 3)
        )
        self.head = Head(width, classes)
        # Last, so that one seed gives the other layers the same start with and without it.
        self.deep_attention = Attention(width, 16) if attention else nn.Identity()
        self.shallow_attention = Attention(_SHALLOW_WIDTH, 4) if attention else nn.Identity()

    def forward(self, x: Tensor, core: Window | None = None, strip: int | None = None) -> Tensor:
        shape = x.shape[2], x.shape[3]
        shallow, deep = self.encoder(x, strip)
        shallow = self.shallow_attention(self.narrow(shallow, self.detail(x)))
        deep = self.deep_attention(self.pyramid(deep))

        def decode(window: Window) -> Tensor:
            # Two convolutions and two interpolations look less than 32 px away.
            region, inside = with_halo(window, shape, 32, 16)
            parts = [enlarge(crop(deep, region, 16), 4), crop(shallow, region, 4)]
            parts = [each.contiguous(memory_format=torch.channels_last) for each in parts]
            return crop(enlarge(self.head(self.mix(torch.cat(parts, 1))), 4), inside)

        return in_squares(decode, core or whole(shape), strip and 8 * strip)


def build(
    channels: int,
    classes: int,
    *,
    encoder: str,
    widths: Sequence[int],
    rates: Sequence[int],
    attention: bool,
    pretrain: Callable[[nn.Module], None] | None = None,
) -> DeepLab:
    """`widths` are those of the pyramid's branches and of the decoder."""
    mobilenet = MobileNet(encoder, channels, pretrain)
    return DeepLab(mobilenet, channels, classes, widths, rates, attention)
