"""What the last layer of a network sees."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from cropcube_models.features import Features
from cropcube_models.pixels import Pixels
from cropcube_models.spec import read_spec
from cropcube_models.weights import load_network


@torch.no_grad()
def last_layer(folder: Path, pixels: Pixels) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """The classes of a small image, and the (channel, y, x) activations that decide them."""
    spec, (rows, columns) = read_spec(folder), pixels.shape
    network, seen = load_network(folder, spec), []
    network.get_submodule("head").register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    x = Features.of(spec).whole(pixels, torch.device("cpu"))
    logits = network(functional.pad(x, (0, -columns % spec.stride, 0, -rows % spec.stride)))
    layer = functional.interpolate(seen[0], logits.shape[2:])  # some decide at a coarser scale
    classes = (logits[0, :, :rows, :columns].argmax(dim=0) + 1).numpy().astype(np.uint8)
    return classes * pixels.valid().any(axis=0), layer[0, :, :rows, :columns].numpy()
