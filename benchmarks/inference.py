"""Inference speed against the paper's tiling and MONAI's sliding window, with the same weights.

    python -m benchmarks.inference [--size 2048] [--device cuda] [--arch compact]

Every contender goes from the same 16-bit array in host memory to labels in host memory. The
peers run the network as PyTorch defines it, in inference mode, at the batch size and memory layout
that a trial finds fastest for them. They use the engine's own code to standardise pixels and to
choose classes, and they share its process, so its allocator settings speed them up too.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.classes import scheme_named
from cropcube_models.devices import DTYPES, choose_device, choose_precision
from cropcube_models.features import features, standardising
from cropcube_models.inference.engine import Predictor, decide
from cropcube_models.inference.windows import split, whole, with_halo
from cropcube_models.networks import ARCHITECTURES
from cropcube_models.pixels import Pixels
from cropcube_models.spec import Inputs, read_spec
from cropcube_models.training.fit import train
from cropcube_models.training.settings import TrainSettings
from cropcube_models.training.sources import ArraySource
from cropcube_models.weights import load_network

PATCH = 256
TILE = 1024
INPUTS = Inputs(("blue", "green", "red", "nir", "swir1", "swir2"), (None, None), None, True)
ENGINE, PAPER, MONAI = "cropcube", "paper's tiling", "MONAI"

Labels = NDArray[np.uint8]


def noisy_fields(size: int) -> ArraySource:
    """Square fields of three classes in two periods of six bands."""
    rng = np.random.default_rng(0)
    fields = rng.integers(1, 4, (size // 20 + 1,) * 2, np.uint8)
    labels = fields.repeat(20, axis=0).repeat(20, axis=1)[:size, :size]
    spectra = rng.integers(9_000, 10_000, (2, 6, 4), np.uint16)
    values = rng.integers(0, 3_000, (2, 6, size, size), np.uint16)
    values += spectra[:, :, labels]
    return ArraySource(Pixels(values, (2.75e-5,) * 6, (-0.2,) * 6, 0), labels)


def engine_tiles(predictor: Predictor, pixels: Pixels, tile: int) -> Labels:
    """Tile by tile, each with its halo, as a mapping job does it."""
    spec = predictor.spec
    labels = np.empty(pixels.shape, np.uint8)
    for core in split(whole(pixels.shape), tile, spec.stride):
        window, inside = with_halo(core, pixels.shape, spec.halo, spec.stride)
        labels[core] = predictor.predict(pixels.crop(window), inside).classes
    return labels


class Peer:
    """The unmodified network, and two usual ways of sliding it over an image."""

    def __init__(self, folder: Path, device: torch.device, precision: str) -> None:
        self.spec = read_spec(folder)
        self.device, self.dtype = device, DTYPES[precision]
        self.network = load_network(folder, self.spec).to(device, self.dtype)
        self.batch, self.layout = 1, torch.contiguous_format

    def tune(self, pixels: Pixels) -> None:
        """Keep the batch size and layout with the least time a patch."""
        patch = self.image(pixels.crop(whole((PATCH, PATCH))))
        batches = (16, 64) if self.device.type == "cuda" else (1, 2, 4, 8)
        trials = []
        for layout, batch in product((torch.contiguous_format, torch.channels_last), batches):
            self.layout = layout
            self.network.to(memory_format=layout)
            patches = patch.repeat(batch, 1, 1, 1)
            seconds = min(
                timed(lambda x=patches: self.forward(x).sum().item())[0] for _ in range(3)
            )
            trials.append((seconds / batch, batch, layout))
        _, self.batch, self.layout = min(trials, key=lambda trial: trial[0])
        self.network.to(memory_format=self.layout)

    def image(self, pixels: Pixels) -> Tensor:
        values, valid, affine = (
            torch.from_numpy(array).to(self.device)
            for array in (
                pixels.values[None],
                pixels.valid()[None],
                standardising(pixels, self.spec.normalisation),
            )
        )
        return features(values, valid, *affine).to(self.dtype, memory_format=self.layout)

    def forward(self, patches: Tensor) -> Tensor:
        return self.network(patches.contiguous(memory_format=self.layout))

    def paper(self, pixels: Pixels) -> Labels:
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
        return decide(total)[0]

    def monai(self, pixels: Pixels) -> Labels:
        from monai.inferers import sliding_window_inference

        logits = sliding_window_inference(
            self.image(pixels), (PATCH, PATCH), self.batch, self.forward, overlap=0.25
        )
        return decide(logits[0].float())[0]


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    with torch.inference_mode():
        result = work()
    return time.perf_counter() - start, result


def compare(folder: Path, pixels: Pixels, device: torch.device, tile: int, repeats: int) -> None:
    """Print one network's table. Contenders take turns, so a busy moment slows them alike."""
    native = choose_precision("auto", device)
    contenders: dict[tuple[str, str], tuple[Callable[[Pixels], Labels], str]] = {}
    for precision in dict.fromkeys(("float32", native)):
        predictor = Predictor(folder, str(device), precision)
        contenders[ENGINE, precision] = partial(engine_tiles, predictor, tile=tile), f"tile {tile}"
        peer = Peer(folder, device, precision)
        peer.tune(pixels)
        settings = f"batch {peer.batch}, {str(peer.layout).removeprefix('torch.')}"
        if precision == "float32":
            contenders[PAPER, precision] = peer.paper, settings
        if find_spec("monai"):
            contenders[MONAI, precision] = peer.monai, settings

    seconds, labels = dict.fromkeys(contenders, np.inf), {}
    for method, _ in contenders.values():
        timed(partial(method, pixels.crop(whole((2 * PATCH, 2 * PATCH)))))
    for _, (key, (method, _settings)) in product(range(repeats), contenders.items()):
        elapsed, labels[key] = timed(partial(method, pixels))
        seconds[key] = min(seconds[key], elapsed)

    spec = read_spec(folder)
    print(f"\n{spec.arch}: {spec.parameters / 1e6:.2f} M weights, halo {spec.halo} px")
    print(f"{'':16}{'precision':10}{'seconds':>8}{'Mpx/s':>9}{'same labels':>13}  settings")
    for key, (_, settings) in contenders.items():
        same = np.mean(labels[key] == labels[ENGINE, "float32"])
        rate = np.prod(pixels.shape) / seconds[key] / 1e6
        print(f"{key[0]:16}{key[1]:10}{seconds[key]:8.2f}{rate:9.2f}{same:13.3%}  {settings}")
    for name, precision in contenders:
        if name != ENGINE:
            ours = native if name == PAPER else precision
            ratio = seconds[name, precision] / seconds[ENGINE, ours]
            print(f"{ratio:5.1f}x  {ENGINE} in {ours} against {name} in {precision}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=2048, help="side of the image in pixels")
    parser.add_argument("--tile", type=int, default=TILE, help="side of the engine's tiles")
    parser.add_argument("--arch", choices=ARCHITECTURES, action="append")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    options = parser.parse_args()
    if options.size < 2 * PATCH or options.size % (PATCH // 2) or options.repeats < 1:
        parser.error(f"give a size of {2 * PATCH}, {5 * PATCH // 2}, ... and 1 or more repeats")
    if options.tile < PATCH or options.tile % PATCH:
        parser.error(f"give a tile that is a multiple of {PATCH}")

    device = choose_device(options.device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(
        f"{options.size} px square, 2 periods of 6 bands, {hardware}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    )
    if not find_spec("monai"):
        print("MONAI is not installed, so it is left out.")
    scene = noisy_fields(options.size)
    for arch in options.arch or ARCHITECTURES:
        with tempfile.TemporaryDirectory() as folder:
            # A little training, so that comparing the labels means something.
            settings = TrainSettings(arch, steps=40, memory_mib=32, device=options.device)
            train([scene], INPUTS, scheme_named("cdl-corn-soy"), Path(folder), settings)
            compare(Path(folder), scene.image, device, options.tile, options.repeats)


if __name__ == "__main__":
    main()
