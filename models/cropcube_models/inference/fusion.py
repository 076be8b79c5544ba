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
        typical_input = [1, unit.conv.in_channels, 64, 64]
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


def fuse(module: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """Prepare a network in evaluation mode for inference, in place. It can no longer be trained."""
    fused = OneDnnConv if _has_onednn(device, dtype) else FoldedConv
    for name, child in module.named_children():
        if isinstance(child, ConvUnit):
            setattr(module, name, fused(child, device, dtype))
        elif isinstance(child, Head):
            child.to(device)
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
        and hasattr(torch.ops.mkldnn, "_reorder_convolution_weight")
        and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )
