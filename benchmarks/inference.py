"""Inference speed against the paper's tiling and MONAI's sliding window, with the same weights.

    python -m benchmarks.inference [--size 3072] [--device cuda] [--arch compact]

Every contender goes from the same 16-bit array in host memory to labels in host memory. The
peers run the network as PyTorch defines it, in inference mode, at the batch size and memory layout
that a trial finds fastest for them. They use the engine's own code to standardise pixels and to
choose classes. Each peer is timed twice: in a process with the default allocator, as people run
it, and in one with the engine's allocator settings, which shows what those settings are worth.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.classes import scheme_named
from cropcube_models.devices import DTYPES, choose_device, choose_precision, keep_freed_memory
from cropcube_models.features import Features
from cropcube_models.inference.engine import Predictor, decide
from cropcube_models.inference.windows import split, whole, with_halo
from cropcube_models.inputs import Inputs
from cropcube_models.networks import ARCHITECTURES
from cropcube_models.pixels import Pixels
from cropcube_models.spec import read_spec
from cropcube_models.training.fit import train
from cropcube_models.training.settings import TrainSettings
from cropcube_models.training.sources import ArraySource
from cropcube_models.weights import load_network

PATCH = 256
TILE = 1024
INPUTS = Inputs(("blue", "green", "red", "nir", "swir1", "swir2"), (None, None), None, True)
ENGINE, PAPER, MONAI = "cropcube", "paper's tiling", "MONAI"

Labels = NDArray[np.uint8]


@cache
def scene(size: int) -> ArraySource:
    """Square fields of three classes in two periods of six bands."""
    rng = np.random.default_rng(0)
    spectra = rng.integers(9_000, 10_000, (2, 6, 4), np.uint16)
    fields = rng.integers(1, 4, (size // 20 + 1,) * 2, np.uint8)
    labels = fields.repeat(20, axis=0).repeat(20, axis=1)[:size, :size]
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
        features = Features.of(self.spec).whole(pixels, self.device)
        return features.to(self.dtype).contiguous(memory_format=self.layout)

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
        return decide(total)[0].cpu().numpy()

    def monai(self, pixels: Pixels) -> Labels:
        from monai.inferers import sliding_window_inference

        logits = sliding_window_inference(
            self.image(pixels), (PATCH, PATCH), self.batch, self.forward, overlap=0.25
        )
        return decide(logits[0].float())[0].cpu().numpy()


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    with torch.inference_mode():
        result = work()
    return time.perf_counter() - start, result


@cache
def contender(
    name: str, precision: str, folder: Path, device: str, size: int, tile: int
) -> tuple[Callable[[], Labels], str]:
    """A warmed-up contender and its settings, kept by the process that runs it."""
    pixels = scene(size).image
    if name == ENGINE:
        predictor = Predictor(folder, device, precision)
        method, settings = partial(engine_tiles, predictor, tile=tile), f"tile {tile}"
    else:
        peer = tuned_peer(folder, device, precision, size)
        method = peer.paper if name == PAPER else peer.monai
        settings = f"batch {peer.batch}, {str(peer.layout).removeprefix('torch.')}"
    timed(partial(method, pixels.crop(whole((min(size, 4 * PATCH),) * 2))))
    return partial(method, pixels), settings


@cache
def tuned_peer(folder: Path, device: str, precision: str, size: int) -> Peer:
    peer = Peer(folder, choose_device(device), precision)
    peer.tune(scene(size).image)
    return peer


def run_once(*key: object) -> tuple[float, Labels, str]:
    work, settings = contender(*key)
    return *timed(work), settings


def process(initializer: Callable[[], None] | None = None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer)


def compare(folder: Path, options: argparse.Namespace) -> None:
    """Print one network's table. Contenders take turns, so a busy moment slows them alike."""
    native = choose_precision("auto", choose_device(options.device))
    precisions = list(dict.fromkeys(("float32", native)))
    peers = [(PAPER, "float32"), *((MONAI, each) for each in precisions if find_spec("monai"))]
    rows = [(ENGINE, each, "engine") for each in precisions]
    rows += [(*peer, allocator) for allocator in ("default", "tuned") for peer in peers]

    seconds, labels, settings = dict.fromkeys(rows, np.inf), {}, {}
    job = folder, options.device, options.size, options.tile
    with process() as engine, process() as default, process(keep_freed_memory) as tuned:
        processes = {"engine": engine, "default": default, "tuned": tuned}
        for _, row in product(range(options.repeats), rows):
            result = processes[row[2]].submit(run_once, *row[:2], *job).result()
            elapsed, labels[row], settings[row] = result
            seconds[row] = min(seconds[row], elapsed)

    spec = read_spec(folder)
    print(f"\n{spec.arch}: {spec.parameters / 1e6:.2f} M weights, halo {spec.halo} px")
    print(f"{'':16}precision allocator  seconds   Mpx/s  same labels  cropcube's lead    settings")
    for row in rows:
        name, precision, allocator = row
        ours = native if name == PAPER else precision
        lead = f"{seconds[row] / seconds[ENGINE, ours, 'engine']:.2f}x in {ours}"
        print(
            f"{name:16}{precision:10}{allocator:10}{seconds[row]:8.2f}"
            f"{options.size**2 / seconds[row] / 1e6:8.2f}"
            f"{np.mean(labels[row] == labels[rows[0]]):13.3%}  "
            f"{'' if name == ENGINE else lead:19}{settings[row]}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=3072, help="side of the image in pixels")
    parser.add_argument("--tile", type=int, default=TILE, help="side of the engine's tiles")
    parser.add_argument("--arch", choices=ARCHITECTURES, action="append")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=2, help="the fastest run counts")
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
    for arch in options.arch or ("compact", "resunet"):
        with tempfile.TemporaryDirectory() as folder:
            # A little training, so that comparing the labels means something.
            settings = TrainSettings(arch, steps=40, device=options.device)
            train([scene(2 * PATCH)], INPUTS, scheme_named("cdl-corn-soy"), Path(folder), settings)
            compare(Path(folder), options)


if __name__ == "__main__":
    main()
