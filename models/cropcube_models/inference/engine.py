"""The inference engine: stored pixels in, classes and confidence out."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.devices import DTYPES, choose_device, choose_precision, keep_freed_memory
from cropcube_models.errors import ModelError
from cropcube_models.features import Features, planes_of, tensor
from cropcube_models.inference.fusion import fuse
from cropcube_models.inference.windows import (
    relative_to,
    round_up,
    split,
    squares,
    whole,
    window_shape,
    with_halo,
)
from cropcube_models.networks.layers import Network
from cropcube_models.pixels import Pixels, Window
from cropcube_models.spec import read_spec
from cropcube_models.weights import load_network

_MIN_WINDOW, _CPU_WINDOW, _GPU_WINDOW = 128, 1024, 2048
_CPU_FEATURE_BYTES, _GPU_FEATURE_BYTES = 2**27, 2**29
_STRIP_ROWS = 128
_STRIP_VALUES = 2**19  # float32 features of this many values stay in a core's cache


@dataclass(frozen=True, eq=False)
class Prediction:
    """Classes from 1 and the chosen class's probability in percent, (y, x); 0 where no data."""

    classes: NDArray[np.uint8]
    confidence: NDArray[np.uint8]


class Predictor:
    """A loaded model. Several threads may call `predict`; they take turns at the network.

    `threads` sets torch's thread count for the whole process. `per_pixel` leaves out the layers
    that look at neighbours. Raises ModelError for a bad model folder, device or precision.
    """

    def __init__(
        self,
        folder: Path,
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        *,
        per_pixel: bool = False,
    ) -> None:
        self.spec = read_spec(folder)
        self._features = Features.of(self.spec)
        self._device = choose_device(device)
        self.device = str(self._device)
        self.precision = choose_precision(precision, self._device)
        if threads is not None:
            if threads < 1:
                raise ModelError(f"Inference cannot run on {threads} threads; give 1 or more.")
            torch.set_num_threads(threads)
        keep_freed_memory()
        # One thread in place of a lock: each thread that runs torch keeps its own pool of
        # helper threads and its own heap of freed activations, which is hundreds of MiB.
        self._worker = ThreadPoolExecutor(
            1, "network", torch.set_num_threads, (torch.get_num_threads(),)
        )
        self._network = self._worker.submit(self._load, folder, per_pixel).result()
        self._window = self._window_side()
        if self._device.type == "cuda" and self.precision == "float32":
            # Otherwise cuDNN rounds to ten bits, and maps differ from the CPU's.
            torch.backends.cudnn.allow_tf32 = False

    def _load(self, folder: Path, per_pixel: bool) -> Network:
        network = load_network(folder, self.spec, per_pixel=per_pixel)
        fuse(network, self._device, DTYPES[self.precision])
        return network

    def _window_side(self) -> int:
        """Large, to pay for few halos, unless many periods would make the features too big."""
        if self._device.type == "cuda":
            side, budget = _GPU_WINDOW, _GPU_FEATURE_BYTES
        else:
            side, budget = _CPU_WINDOW, _CPU_FEATURE_BYTES
        pixel_bytes = self._features.channels * DTYPES[self.precision].itemsize
        while side > _MIN_WINDOW and side**2 * pixel_bytes > budget:
            side //= 2
        return side

    def predict(self, pixels: Pixels, core: Window | None = None) -> Prediction:
        """Map `core`, or all of `pixels`, whose bands are in the model's order.

        Pixels outside `core` serve as context. For a tile of a larger grid, read the window that
        `with_halo` gives, and start the core at a multiple of the spec's `window`, if it has one.
        Raises ModelError for the wrong number of periods or bands.
        """
        spec = self.spec
        pixels.require(len(spec.inputs.periods), len(spec.inputs.bands))
        core = _explicit(core or whole(pixels.shape), pixels.shape)
        classes = np.zeros(window_shape(core), np.uint8)
        confidence = np.zeros_like(classes)
        parts = (
            squares(core, spec.window) if spec.window else split(core, self._window, spec.stride)
        )
        for part in parts:
            context, inside = with_halo(part, pixels.shape, spec.halo, spec.stride)
            window = pixels.crop(context)
            valid = window.valid()
            has_data = valid[:, inside[0], inside[1]].any(axis=0)
            if not has_data.any():
                continue
            best, percent = self._worker.submit(self._classify, window, valid, inside).result()
            place = relative_to(part, core)
            np.multiply(best, has_data, out=classes[place])
            np.multiply(percent, has_data, out=confidence[place])
        return Prediction(classes, confidence)

    @torch.inference_mode()
    def _classify(
        self, pixels: Pixels, valid: NDArray[np.bool_], core: Window
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        strip = _STRIP_ROWS if self._device.type == "cpu" else None
        return decide(self._network(self._input(pixels, valid), core, strip)[0])

    def _input(self, pixels: Pixels, valid: NDArray[np.bool_]) -> Tensor:
        """Channels-last, and padded with missing pixels to the stride at the bottom and right."""
        rows, columns = pixels.shape
        channels, stride = self._features.channels, self.spec.stride
        x = torch.empty(
            (1, channels, round_up(rows, stride), round_up(columns, stride)),
            dtype=DTYPES[self.precision],
            device=self._device,
            memory_format=torch.channels_last,
        )
        x[:, :, rows:] = 0
        x[:, :, :, columns:] = 0
        gain, bias = tensor(self._features.affine(pixels.scale, pixels.offset), x.device)
        step = rows if x.is_cuda else max(_STRIP_VALUES // (channels * columns), 1)
        for top in range(0, rows, step):
            strip = slice(top, min(top + step, rows))
            values, present = pixels.values[None, :, :, strip], valid[None, :, strip]
            planes = planes_of(tensor(values, x.device), tensor(present, x.device), gain, bias)
            # Converted first, because torch vectorises a transposing copy only within one type.
            x[:, :, strip, :columns] = self._features.finish(planes).to(x.dtype)
        return x


def decide(logits: Tensor) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The likeliest class, from 1, and its probability in percent. Overwrites (class, y, x)."""
    logits -= logits.amax(dim=0)
    # Plane by plane, because argmax across the first axis is not vectorised.
    best = torch.ones(logits.shape[1:], dtype=torch.uint8, device=logits.device)
    undecided = torch.ones_like(best)
    for plane in logits[:-1]:
        undecided &= (plane < 0).view(torch.uint8)
        best += undecided
    percent = logits.exp_().sum(dim=0).reciprocal_().mul_(100).round_().clamp_(min=1)
    return best.cpu().numpy(), percent.to(torch.uint8).cpu().numpy()


def _explicit(window: Window, shape: tuple[int, int]) -> Window:
    rows, columns = (
        slice(*part.indices(size)[:2]) for part, size in zip(window, shape, strict=True)
    )
    return rows, columns
