"""Moving stored pixels to a device and labels back. CUDA's side has never run on a GPU."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.features import tensor
from cropcube_models.pixels import Pixels

Arrival = Callable[[], NDArray[np.uint8]]
"""Waits for a result to reach host memory."""


class Link:
    """Plain copies, which on a CPU are none at all."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def send(self, array: NDArray[np.generic]) -> Tensor:
        return tensor(array, self.device)

    def send_pixels(self, pixels: Pixels) -> tuple[Tensor, Tensor]:
        """The values in their stored type, and what `Pixels.valid` gives."""
        values = self.send(pixels.values)
        if values.is_cpu:  # NumPy compares several times faster than torch
            return values, torch.from_numpy(pixels.valid())
        return values, valid_on_device(pixels, values)

    def fetch(self, result: Tensor) -> Arrival:
        return result.cpu().numpy


class CudaLink(Link):
    """Copies that stop neither the host nor the network.

    torch caches pinned blocks, and reuses one only when the copies that involve it have ended.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._uploads = torch.cuda.Stream(device)

    def send(self, array: NDArray[np.generic]) -> Tensor:
        held = tensor(array, torch.device("cpu"))
        pinned = _pinned(held).copy_(held)  # gathers a window's rows, on all of torch's threads
        with torch.cuda.stream(self._uploads):
            sent = pinned.to(self.device, non_blocking=True)
        computing = torch.cuda.current_stream(self.device)
        computing.wait_stream(self._uploads)
        sent.record_stream(computing)  # or the next upload could reuse its memory too early
        return sent

    def fetch(self, result: Tensor) -> Arrival:
        pinned = _pinned(result).copy_(result, non_blocking=True)
        copied = torch.cuda.current_stream(self.device).record_event()

        def arrival() -> NDArray[np.uint8]:
            copied.synchronize()
            return pinned.numpy()

        return arrival


def link_to(device: torch.device) -> Link:
    return CudaLink(device) if device.type == "cuda" else Link(device)


def valid_on_device(pixels: Pixels, values: Tensor) -> Tensor:
    """`Pixels.valid`, from a copy of the values."""
    valid = torch.ones((len(values), *pixels.shape), dtype=torch.bool, device=values.device)
    pixels.strike_missing(valid, values, torch.isfinite)
    return valid


def _pinned(like: Tensor) -> Tensor:
    return torch.empty(like.shape, dtype=like.dtype, pin_memory=True)
