"""The inference engine: stored pixels in, classes and confidence out."""

import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.devices import DTYPES, choose_device, choose_precision, keep_freed_memory
from cropcube_models.errors import ModelError
from cropcube_models.features import Features
from cropcube_models.inference.feed import Feed
from cropcube_models.inference.fusion import fuse
from cropcube_models.inference.transfers import Arrival, link_to
from cropcube_models.inference.windows import (
    around_data,
    relative_to,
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
_TRIM = 128  # px; each new shape of window has its kernels compiled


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
        if self._device.type == "cuda" and self.precision == "float32":
            # Otherwise cuDNN rounds to ten bits, and maps differ from the CPU's.
            torch.backends.cudnn.allow_tf32 = False
        self._link = link_to(self._device)
        self._feed, self._network = self._worker.submit(self._load, folder, per_pixel).result()
        self._window = self._window_side()

    @torch.no_grad()
    def _load(self, folder: Path, per_pixel: bool) -> tuple[Feed, Network]:
        network, dtype = (
            load_network(folder, self.spec, per_pixel=per_pixel),
            DTYPES[self.precision],
        )
        encoder = network.take_encoder()
        for part in filter(None, (encoder, network)):
            fuse(part, self._device, dtype)
        return Feed(Features.of(self.spec), encoder, self._link, dtype), network

    def _window_side(self) -> int:
        """Large, to pay for few halos, unless many periods would make the features too big."""
        if self._device.type == "cuda":
            side, budget = _GPU_WINDOW, _GPU_FEATURE_BYTES
        else:
            side, budget = _CPU_WINDOW, _CPU_FEATURE_BYTES
        pixel_bytes = self._feed.channels * DTYPES[self.precision].itemsize
        while side > _MIN_WINDOW and side**2 * pixel_bytes > budget:
            side //= 2
        return side

    def predict(self, pixels: Pixels, core: Window | None = None) -> Prediction:
        """Map `core`, or all of `pixels`, whose bands are in the model's order.

        Pixels outside `core` serve as context. For a tile of a larger grid, read the window that
        `with_halo` gives, and start the core at a multiple of the spec's `window`, if it has one.
        Raises ModelError for the wrong number of periods or bands. After a GPU's
        torch.OutOfMemoryError, nothing of the attempt is held, and a smaller core may be tried.
        """
        spec = self.spec
        pixels.require(len(spec.inputs.periods), len(spec.inputs.bands))
        core = _explicit(core or whole(pixels.shape), pixels.shape)
        found = np.zeros((2, *window_shape(core)), np.uint8)
        running: deque[tuple[Window, Future[Arrival]]] = deque()

        def collect(leaving: int) -> None:
            while len(running) > leaving:
                part, arrival = running.popleft()
                found[(..., *relative_to(part, core))] = arrival.result()()

        parts = (
            squares(core, spec.window) if spec.window else split(core, self._window, spec.stride)
        )
        for part in parts:
            if filled := around_data(pixels, part, spec.window or _TRIM):
                context, inside = with_halo(filled, pixels.shape, spec.halo, spec.stride)
                running.append(
                    (filled, self._worker.submit(self._start, pixels.crop(context), inside))
                )
                collect(1)  # a GPU works on one window while the host sends the next
        collect(0)
        return Prediction(*found)

    def _start(self, pixels: Pixels, core: Window) -> Arrival:
        try:
            return self._link.fetch(self._classify(pixels, core))
        except torch.OutOfMemoryError as error:
            # The frames of its traceback would keep their tensors during the next attempt.
            raise error.with_traceback(None) from None

    @torch.inference_mode()
    def _classify(self, pixels: Pixels, core: Window) -> Tensor:
        x, has_data = self._feed(pixels, self.spec.stride)
        logits = self._network(x, core, _STRIP_ROWS if x.is_cpu else None)
        return decide(logits[0]).mul_(has_data[core])


def decide(logits: Tensor) -> Tensor:
    """uint8 planes of the likeliest class, from 1, and of its probability in percent.

    Overwrites the (class, y, x) logits.
    """
    logits -= logits.amax(dim=0)
    found = torch.ones((2, *logits.shape[1:]), dtype=torch.uint8, device=logits.device)
    # Plane by plane, because argmax across the first axis is not vectorised.
    best, undecided = found
    for plane in logits[:-1]:
        undecided &= (plane < 0).view(torch.uint8)
        best += undecided
    odds = logits.mul_(math.log2(math.e)).exp2_()  # exp goes to MKL, which is slow on AMD
    found[1] = odds.sum(dim=0).reciprocal_().mul_(100).round_().clamp_(min=1)
    return found


def _explicit(window: Window, shape: tuple[int, int]) -> Window:
    rows, columns = (
        slice(*part.indices(size)[:2]) for part, size in zip(window, shape, strict=True)
    )
    return rows, columns
