"""Where a trained network draws the line between its classes.

The likeliest class of a doubtful pixel is the common one, so a map by likelihood alone loses the
lanes and ditches between fields, and overstates the area of cropland.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cropcube_models.accuracy import confusion
from cropcube_models.features import Features
from cropcube_models.inference.windows import squares, whole, with_halo
from cropcube_models.networks.layers import Network, assemble, crop
from cropcube_models.pixels import Window
from cropcube_models.training.sample import Block

_MOST_PIXELS, _EVERY = 2**24, 37
_SHIFTS = sorted(np.linspace(-1.5, 1.5, 31).tolist(), key=abs)  # of a logit; the least wins a tie


@torch.no_grad()
def balance(
    network: Network, blocks: Sequence[Block], features: Features, dtype: torch.dtype
) -> None:
    """Shift the biases of the head to the best mean IoU on some of the training blocks."""
    bias, logits, labels, pixels = network.eval().get_parameter("head.bias"), [], [], 0
    for block in blocks:
        found = _logits(network, features.whole(block.pixels, bias.device), dtype)
        places = np.flatnonzero(block.labels)[::_EVERY]
        logits.append(found.flatten(1).cpu().numpy()[:, places])
        labels.append(block.labels.ravel()[places])
        if (pixels := pixels + block.labels.size) >= _MOST_PIXELS:
            break
    bias.add_(bias.new_tensor(best_shifts(np.hstack(logits), np.concatenate(labels))))


def _logits(network: Network, x: Tensor, dtype: torch.dtype) -> Tensor:
    """(class, y, x), from the windows that inference would use."""
    shape, stride = (x.shape[2], x.shape[3]), network.stride
    x = functional.pad(x, (0, -shape[1] % stride, 0, -shape[0] % stride))

    def compute(part: Window) -> Tensor:
        outer, core = with_halo(part, (x.shape[2], x.shape[3]), network.halo, stride)
        seen = crop(x, outer).to(dtype).contiguous(memory_format=torch.channels_last)
        with torch.autocast(x.device.type, dtype, enabled=dtype != torch.float32):
            found: Tensor = network(seen, core)
        return found

    return assemble(compute, whole(shape), squares(whole(shape), network.window or max(shape)))[0]


def best_shifts(logits: NDArray[np.float32], labels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """What to add to (class, pixel) logits, found one class at a time. Labels count from 1."""
    shifts = np.zeros(len(logits), np.float32)

    def mean_iou(moved: int, shift: float) -> float:
        shifts[moved] = shift
        matrix = confusion(labels, (logits + shifts[:, None]).argmax(axis=0) + 1, len(logits))
        right, actual = matrix.diagonal(), matrix.sum(axis=1)
        return float((right[actual > 0] / (actual + matrix.sum(axis=0) - right)[actual > 0]).mean())

    commonest_first = np.argsort(-np.bincount(labels, minlength=len(logits) + 1)[1:])
    for moved in commonest_first[1:]:
        shifts[moved] = _SHIFTS[int(np.argmax([mean_iou(moved, shift) for shift in _SHIFTS]))]
    return shifts
