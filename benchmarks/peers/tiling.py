"""A network as PyTorch defines it, slid over an image as the paper does and as MONAI does."""

import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.devices import DTYPES
from cropcube_models.features import Features
from cropcube_models.inference.engine import decide
from cropcube_models.inference.windows import whole
from cropcube_models.pixels import Pixels
from cropcube_models.spec import read_spec
from cropcube_models.weights import load_network

PATCH = 256


class Tiler:
    def __init__(self, folder: Path, device: torch.device, precision: str) -> None:
        self.spec = read_spec(folder)
        self.device, self.dtype = device, DTYPES[precision]
        self.network = load_network(folder, self.spec).to(device, self.dtype)
        self.batch, self.layout = 1, torch.contiguous_format

    @torch.no_grad()
    def tune(self, pixels: Pixels) -> None:
        """Keep the batch size and layout with the least time a patch."""
        patch = self.image(pixels.crop(whole((PATCH, PATCH))))
        batches = (16, 64) if self.device.type == "cuda" else (1, 2, 4, 8)
        trials = []
        for layout, batch, _ in product(
            (torch.contiguous_format, torch.channels_last), batches, range(3)
        ):
            self.layout = layout
            self.network.to(memory_format=layout)
            patches, start = patch.repeat(batch, 1, 1, 1), time.perf_counter()
            self.forward(patches).sum().item()
            trials.append(((time.perf_counter() - start) / batch, batch, layout))
        _, self.batch, self.layout = min(trials, key=lambda trial: trial[0])
        self.network.to(memory_format=self.layout)

    def image(self, pixels: Pixels) -> Tensor:
        features = Features.of(self.spec).whole(pixels, self.device)
        return features.to(self.dtype).contiguous(memory_format=self.layout)

    def forward(self, patches: Tensor) -> Tensor:
        return self.network(patches.contiguous(memory_format=self.layout))

    @torch.inference_mode()
    def paper(self, pixels: Pixels) -> NDArray[np.uint8]:
        """Patches that overlap by half, with their logits added up."""
        image = self.image(pixels)
        total = torch.zeros((len(self.spec.classes.names), *pixels.shape), device=self.device)
        starts = range(0, pixels.shape[0] - PATCH + 1, PATCH // 2)
        windows = [np.s_[..., y : y + PATCH, x : x + PATCH] for y, x in product(starts, starts)]
        for first in range(0, len(windows), self.batch):
            group = windows[first : first + self.batch]
            logits = self.forward(torch.cat([image[window] for window in group]))
            for window, part in zip(group, logits, strict=True):
                total[window] += part
        return decide(total)[0].cpu().numpy()

    @torch.inference_mode()
    def monai(self, pixels: Pixels) -> NDArray[np.uint8]:
        from monai.inferers import sliding_window_inference

        logits = sliding_window_inference(
            self.image(pixels), (PATCH, PATCH), self.batch, self.forward, overlap=0.25
        )
        return decide(logits[0].float())[0].cpu().numpy()
