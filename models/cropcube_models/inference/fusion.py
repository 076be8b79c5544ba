"""Rewriting a trained network so that each convolution passes over memory once."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cropcube_models.networks.layers import ConvUnit, Head, activate


class FoldedConv(nn.Module):
    """A `ConvUnit` whose batch norm is part of the weights."""

    def __init__(self, unit: ConvUnit, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        folded = nn.utils.fuse_conv_bn_eval(unit.conv, unit.norm)
        assert folded.bias is not None
        self.weight = folded.weight.detach().to(device, dtype, memory_format=torch.channels_last)
        self.bias = folded.bias.detach().to(device, dtype)
        self.stride = list(folded.stride)
        self.padding = [int(side) for side in folded.padding]
        self.dilation, self.groups = list(folded.dilation), folded.groups
        self.relu, self.ceiling = unit.relu, unit.ceiling

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        geometry = self.stride, self.padding, self.dilation, self.groups
        y = functional.conv2d(x, self.weight, self.bias, *geometry)
        if addend is not None:
            y += addend
        return activate(y, self.relu, self.ceiling)


class OneDnnConv(FoldedConv):
    """The same in one oneDNN call, with weights that are already in its blocked layout."""

    def __init__(self, unit: ConvUnit, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(unit, device, dtype)
        self.geometry = (self.padding, self.stride, self.dilation, self.groups)
        typical_input = [1, self.weight.shape[1] * self.groups, 64, 64]
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(
            self.weight, *self.geometry, typical_input
        )

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        convolve = torch.ops.mkldnn._convolution_pointwise
        x = x.contiguous(memory_format=torch.channels_last)
        conv = (self.weight, self.bias, *self.geometry)
        if self.ceiling:
            assert addend is None, "no network caps a sum"
            y: Tensor = convolve(x, *conv, "hardtanh", [0.0, self.ceiling], "")
        elif addend is None:
            y = convolve(x, *conv, "relu" if self.relu else "none", [], "")
        else:
            y = convolve.binary(x, addend, *conv, "add", 1.0, "relu" if self.relu else None, [], "")
        return y


class CudnnConv(FoldedConv):
    """The same in one cuDNN call, where a trial shows that this GPU and cuDNN can do it."""

    def __init__(self, unit: ConvUnit, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(unit, device, dtype)
        self.is_fused = self.relu and not self.ceiling and self.groups == 1 and self._agrees()

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        return self._fused(x, addend) if self.is_fused else super().forward(x, addend)

    def _fused(self, x: Tensor, addend: Tensor | None) -> Tensor:
        geometry = self.stride, self.padding, self.dilation
        if addend is None:
            # The call without an addend adds 0 times uninitialised memory, which may hold NaN.
            sides = zip(x.shape[2:], self.weight.shape[2:], *geometry, strict=True)
            rows, columns = ((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in sides)
            addend = x.new_zeros(len(x), rows, columns, len(self.bias)).permute(0, 3, 1, 2)
        return torch.cudnn_convolution_add_relu(x, self.weight, addend, 1, self.bias, *geometry, 1)

    def _agrees(self) -> bool:
        shape = 2, self.weight.shape[1], max(self.weight.shape[2], 16), 16
        x = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(self.weight)
        addend = super().forward(x).flip(0)
        try:
            error = self._fused(x, addend) - super().forward(x, addend)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:  # cuDNN has no fused engine for this layer
            return False
        return bool(error.abs().max() <= addend.max() / 16)  # a few steps of bfloat16


class OneDnnHead(nn.Module):
    """A `Head` through oneDNN, which is twice as fast as MKL at a product this thin."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.weight, self.bias = head.weight.detach(), head.bias.detach()[:, None]

    def forward(self, x: Tensor) -> Tensor:
        count, channels, rows, columns = x.shape
        pixels = x.permute(0, 2, 3, 1).float().reshape(-1, channels)
        logits: Tensor = torch.ops.mkldnn._linear_pointwise(
            self.weight, pixels, None, "none", [], ""
        )
        return logits.add_(self.bias).view(-1, count, rows, columns).transpose(0, 1)


def fuse(module: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """Prepare a network in evaluation mode for inference, in place. It can no longer be trained."""
    has_onednn = _has_onednn(device, dtype)
    fused = OneDnnConv if has_onednn else CudnnConv if device.type == "cuda" else FoldedConv
    for name, child in module.named_children():
        if isinstance(child, ConvUnit):
            setattr(module, name, fused(child, device, dtype))
        elif isinstance(child, Head):
            setattr(module, name, OneDnnHead(child) if has_onednn else child.to(device))
        elif any(child.children()) and not isinstance(child, nn.BatchNorm2d):
            fuse(child, device, dtype)
        else:
            child.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


@torch.no_grad()
def round_weights(network: nn.Module) -> None:
    """Move the weights, in place, to values that bfloat16 holds exactly once they are folded.

    Both precisions then run the same network, and differ only in how activations are rounded.
    """
    for module in network.modules():
        if isinstance(module, ConvUnit):
            norm, weight = module.norm, module.conv.weight
            assert norm.running_mean is not None and norm.running_var is not None
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            bias = norm.bias - norm.running_mean * scale
            norm.bias.add_(bias.bfloat16() - bias)
            scale = scale.view(-1, 1, 1, 1)
            weight.copy_(torch.where(scale == 0, weight, (weight * scale).bfloat16() / scale))
        elif isinstance(module, nn.ConvTranspose2d):
            for parameter in module.parameters():
                parameter.copy_(parameter.bfloat16())


def _has_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    # These operators serve torch's compiler and are not public, so a release may lack them.
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and hasattr(torch.ops.mkldnn, "_convolution_pointwise")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and hasattr(torch.ops.mkldnn, "_reorder_convolution_weight")
        and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )
