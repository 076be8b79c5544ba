"""The MobileNet v2 encoder of segmentation-models-pytorch, regrouped so that it can be fused."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from segmentation_models_pytorch.encoders import get_encoder
from torch import Tensor, nn
from torch.nn import functional

from cropcube_models.inference.fusion import fuse
from cropcube_models.inference.windows import whole, with_halo
from cropcube_models.networks.layers import ConvUnit, crop, in_squares, patch_unit
from cropcube_models.pixels import Window


class _Interleaved(nn.Conv2d):
    """A depthwise convolution of dilation 2, as a plain one over the four interleaved quarters.

    oneDNN has no fast gradient for the dilated one.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return super().forward(input)
        count, width, rows, columns = input.shape
        x = input.permute(0, 2, 3, 1).reshape(count, rows // 2, 2, columns // 2, 2, width)
        x = x.permute(0, 2, 4, 1, 3, 5).reshape(-1, rows // 2, columns // 2, width)
        y = functional.conv2d(x.permute(0, 3, 1, 2), self.weight, padding=1, groups=width)
        y = y.permute(0, 2, 3, 1).reshape(count, 2, 2, rows // 2, columns // 2, width)
        return y.permute(0, 3, 1, 4, 2, 5).reshape(count, rows, columns, width).permute(0, 3, 1, 2)


def _unit(conv: nn.Conv2d, norm: Any) -> ConvUnit:
    """timm's batch norm holds the activation that follows it."""
    is_capped = isinstance(norm.act, nn.ReLU6)
    unit = ConvUnit(1, conv.out_channels, 1, relu=is_capped, ceiling=6.0 if is_capped else None)
    unit.conv, width = conv, conv.out_channels
    if conv.dilation == (2, 2):
        unit.conv = _Interleaved(width, width, 3, padding=2, dilation=2, groups=width, bias=False)
        unit.conv.weight = conv.weight
    unit.norm.load_state_dict(norm.state_dict())
    return unit


class _Block(nn.Module):
    """An inverted residual: widen, filter each channel, and narrow."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        convs = [each for each in block.children() if isinstance(each, nn.Conv2d)]
        norms = [each for each in block.children() if isinstance(each, nn.BatchNorm2d)]
        *wide, self.narrow = map(_unit, convs, norms)
        self.wide, self.has_skip = nn.Sequential(*wide), bool(block.has_skip)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.narrow(self.wide(x), x if self.has_skip else None)
        return y


class MobileNet(nn.Module):
    """Gives shallow features, 4 pixels apart, and deep ones, 16 apart.

    The finest layers would take half of the training time, so ImageNet's are kept as they are.
    They know three colours; `bands` is a trained path around them, for all that the input holds.
    """

    def __init__(
        self, name: str, channels: int, pretrain: Callable[[nn.Module], None] | None
    ) -> None:
        super().__init__()
        encoder = get_encoder(name, channels, weights=None, output_stride=16)
        if pretrain:
            pretrain(encoder)
        model = encoder.model
        stages = [[_Block(block) for block in stage] for stage in model.blocks]
        self.fine = nn.Sequential(_unit(model.conv_stem, model.bn1), *stages[0], *stages[1])
        self.middle = nn.Sequential(*stages[2], stages[3][0])
        self.coarse = nn.Sequential(*stages[3][1:], *(each for s in stages[4:] for each in s))
        self.shallow_width, self.deep_width = encoder.out_channels[2], encoder.out_channels[-1]
        self.bands = patch_unit(channels, self.shallow_width, 4)
        nn.init.zeros_(self.bands.norm.weight)
        self._fused: dict[torch.dtype, nn.Module] = {}
        self.fine.requires_grad_(pretrain is None)

    def forward(self, x: Tensor, strip: int | None) -> tuple[Tensor, Tensor]:
        """The wide layers at high resolution run in squares that stay in the cache."""
        side = strip and 3 * strip // 4
        is_kept = self.training and not next(self.fine.parameters()).requires_grad
        shallow = self.bands(x, self._kept(x) if is_kept else _quartered(self.fine, x, side))
        return shallow, self.coarse(_quartered(self.middle, shallow, side and side // 2))

    @torch.no_grad()
    def _kept(self, x: Tensor) -> Tensor:
        if x.dtype not in self._fused:
            self._fused[x.dtype] = deepcopy(self.fine).eval()
            fuse(self._fused[x.dtype], x.device, x.dtype)
        parts = [x] if x.is_cuda else x.split(1)
        return torch.cat([self._fused[x.dtype](part) for part in parts])


def _quartered(layers: nn.Module, x: Tensor, side: int | None) -> Tensor:
    """Layers that shrink their input four times, and look at most 3 of their outputs away."""
    shape = x.shape[2] // 4, x.shape[3] // 4
    return in_squares(partial(_square, layers, x, shape), whole(shape), side)


def _square(layers: nn.Module, x: Tensor, shape: tuple[int, int], window: Window) -> Tensor:
    region, inside = with_halo(window, shape, 3, 1)
    return crop(layers(crop(x, region, 1 / 4)), inside)
