"""What every network is made of, and what training and inference ask of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from cropcube_models.inference.windows import relative_to, split, window_shape
from cropcube_models.pixels import Window


class Network(nn.Module, ABC):
    """Maps features (n, channel, y, x) to float32 logits (n, class, y, x) for `core`, or for all.

    Both sides of the input are multiples of `stride`. `halo` is the context that a pixel needs.
    `strip` asks for the same result from about that many rows at a time, to save memory.
    A network that sees past its halo names a `window`: it is then run on squares of that side,
    counted from the corner of the whole grid, so that its maps do not depend on their tiles.
    """

    halo: int
    stride: int
    window: int | None = None

    @abstractmethod
    def forward(
        self, x: Tensor, core: Window | None = None, strip: int | None = None
    ) -> Tensor: ...

    def per_pixel(self) -> "Network | None":
        """The part, with the same weights, that classifies a pixel without its neighbours."""
        return None

    def take_encoder(self) -> nn.Module | None:
        """Remove the per-pixel layers that make the features narrower, and give them for inference.

        What is left takes their output in place of features.
        """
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
        dilation: int = 1,
        relu: bool = True,
        ceiling: float | None = None,
    ) -> None:
        super().__init__()
        rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (rows - 1) // 2 * dilation, (columns - 1) // 2 * dilation
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.relu, self.ceiling = relu, ceiling

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        y: Tensor = self.norm(self.conv(x))
        if addend is not None:
            y += addend
        return activate(y, self.relu, self.ceiling)


def activate(x: Tensor, relu: bool, ceiling: float | None) -> Tensor:
    """May overwrite `x`."""
    if ceiling:
        return functional.hardtanh(x, 0.0, ceiling, inplace=not x.requires_grad)
    return x.relu_() if relu else x


def patch_unit(inputs: int, outputs: int, side: int) -> ConvUnit:
    """One linear output for each square of `side` pixels."""
    unit = ConvUnit(inputs, outputs, side, stride=side, relu=False)
    unit.conv.padding = 0, 0
    return unit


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


def crop(x: Tensor, window: Window, stride: float = 1) -> Tensor:
    """The part under a window, of features that are `stride` of the window's pixels apart."""
    rows, columns = (slice(int(span.start / stride), int(span.stop / stride)) for span in window)
    return x[:, :, rows, columns]


def enlarge(x: Tensor, factor: int) -> Tensor:
    """Bilinear, and the same wherever a window is cut."""
    with torch.autocast(x.device.type, enabled=False):
        return functional.interpolate(x, scale_factor=float(factor), mode="bilinear")


def in_squares(compute: Callable[[Window], Tensor], window: Window, side: int | None) -> Tensor:
    """`compute(window)`, from squares whose temporaries are small enough to stay in cache."""
    return assemble(compute, window, split(window, side, 1) if side else [window])


def assemble(compute: Callable[[Window], Tensor], window: Window, parts: list[Window]) -> Tensor:
    """`compute(window)`, from the disjoint `parts` that make it up."""
    if len(parts) == 1:
        return compute(window)
    out = None
    for part in parts:
        values = compute(part)
        if out is None:
            layout = torch.channels_last if values.stride(1) == 1 else torch.contiguous_format
            size = (*values.shape[:2], *window_shape(window))
            out = torch.empty(size, dtype=values.dtype, device=values.device, memory_format=layout)
        crop(out, relative_to(part, window)).copy_(values)
    assert out is not None
    return out
