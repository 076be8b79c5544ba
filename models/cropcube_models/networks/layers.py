"""What every network is made of, and what training and inference ask of one."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from cropcube_models.pixels import Window


class Network(nn.Module, ABC):
    """Maps features (n, channel, y, x) to float32 logits (n, class, y, x) for `core`, or for all.

    Both sides of the input are multiples of `stride`. `halo` is the context that a pixel needs.
    `strip` asks for the same result from about that many rows at a time, to save memory.
    No layer may use statistics of the window, or maps would depend on how they are tiled.
    """

    halo: int
    stride: int

    @abstractmethod
    def forward(
        self, x: Tensor, core: Window | None = None, strip: int | None = None
    ) -> Tensor: ...

    def per_pixel(self) -> "Network | None":
        """The part, with the same weights, that classifies a pixel without its neighbours."""
        return None


class ConvUnit(nn.Module):
    """Convolution, batch norm, an optional addend and ReLU: what inference fuses into one call."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int],
        *,
        stride: int = 1,
        relu: bool = True,
    ) -> None:
        super().__init__()
        rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (rows - 1) // 2, (columns - 1) // 2
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.relu = relu

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        y: Tensor = self.norm(self.conv(x))
        if addend is not None:
            y += addend
        return y.relu_() if self.relu else y


class Residual(nn.Module):
    """Two 3 x 3 convolutions and a shortcut, which is projected where the shape changes."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first = ConvUnit(inputs, outputs, 3, stride=stride)
        self.second = ConvUnit(outputs, outputs, 3)
        self.shortcut = (
            nn.Identity()
            if inputs == outputs and stride == 1
            else ConvUnit(inputs, outputs, 1, stride=stride, relu=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.second(self.first(x), self.shortcut(x))
        return y


class Head(nn.Linear):
    """Per-pixel logits, always in float32: rounding them to bfloat16 would tie close classes."""

    def forward(self, input: Tensor) -> Tensor:
        count, channels, rows, columns = input.shape
        with torch.autocast(input.device.type, enabled=False):
            pixels = input.permute(0, 2, 3, 1).float().reshape(-1, channels)
            # This order of factors yields one plane a class, which the later steps want.
            logits = torch.addmm(self.bias.float()[:, None], self.weight.float(), pixels.T)
        return logits.view(-1, count, rows, columns).transpose(0, 1)
