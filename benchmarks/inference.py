"""Inference speed against the paper's tiling and MONAI's sliding window, on simulated pixels.

    python -m benchmarks.inference [--size 3072] [--device cuda] [--arch temporal] [--quick]

It needs only torch, NumPy and safetensors, with `models/` on PYTHONPATH; it uses MONAI and numba
if they are there. Every contender goes from a 16-bit array in host memory to labels in host
memory, after a warm-up. `compact` and `resunet` see the paper's two periods, and their peers have
the same weights. The default, `temporal`, sees its own seven, and also meets the paper's network
on the paper's two. It fails if the engine's labels stray from those of a CPU in float32.

The peers run in inference mode, at the batch size and memory layout that a trial finds fastest.
Each is timed twice: in a process with the default allocator, as people run it, and in one with
the engine's allocator settings, which shows what those settings are worth.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.peers.tiling import PATCH, Tiler
from cropcube_models.classes import scheme_named
from cropcube_models.devices import choose_device, choose_precision, keep_freed_memory
from cropcube_models.inference import feed
from cropcube_models.inference.engine import Predictor
from cropcube_models.inference.windows import split, whole, with_halo
from cropcube_models.inputs import Inputs
from cropcube_models.pixels import Pixels, Window
from cropcube_models.training.fit import train
from cropcube_models.training.settings import TrainSettings
from cropcube_models.training.sources import ArraySource

BANDS = "blue", "green", "red", "nir", "swir1", "swir2"
PERIODS = {"compact": 2, "resunet": 2, "temporal": 7}
ENGINE, PAPER, MONAI = "cropcube", "paper's tiling", "MONAI"
LEAST_SAME = {"float32": 0.999, "bfloat16": 0.99}

Labels = NDArray[np.uint8]


@dataclass(frozen=True)
class Contender:
    arch: str
    method: str
    precision: str
    allocator: str = "engine"


@cache
def scene(size: int, periods: int) -> ArraySource:
    """Square fields of three classes, which differ far less than fields and pixels do."""
    rng = np.random.default_rng(0)

    def fields(low: int, high: int, dtype: type) -> NDArray[np.integer]:
        values = rng.integers(low, high, (size // 20 + 1,) * 2, dtype)
        return values.repeat(20, axis=0).repeat(20, axis=1)[:size, :size]

    spectra = rng.integers(7_500, 8_500, (periods, 6, 4), np.uint16)
    spectra[periods // 2 :, BANDS.index("nir")] += 10_000
    labels = fields(1, 4, np.uint8)
    values = rng.integers(0, 3_000, (periods, 6, size, size), np.uint16)
    values += spectra[:, :, labels]
    values += fields(0, 5_000, np.uint16)
    return ArraySource(Pixels(values, (2.75e-5,) * 6, (-0.2,) * 6, 0), labels)


def engine_tiles(predictor: Predictor, pixels: Pixels, tile: int) -> Labels:
    """Two tiles at a time, each with its halo, as a mapping job does it."""
    spec, labels = predictor.spec, np.empty(pixels.shape, np.uint8)

    def map_tile(core: Window) -> None:
        window, inside = with_halo(core, pixels.shape, spec.halo, spec.stride)
        labels[core] = predictor.predict(pixels.crop(window), inside).classes

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(map_tile, split(whole(pixels.shape), tile, spec.stride)))
    return labels


@cache
def tuned_peer(folder: Path, device: str, precision: str) -> Tiler:
    peer = Tiler(folder, choose_device(device), precision)
    peer.tune(scene(PATCH, PERIODS[folder.name]).image)
    return peer


@cache
def warmed(
    who: Contender, models: Path, device: str, size: int, tile: int
) -> tuple[Callable[[], Labels], str]:
    """A contender and its settings, kept by the process that runs it."""
    pixels = scene(size, PERIODS[who.arch]).image
    if who.method == ENGINE:
        feed.LOOKUP_AFTER = 0  # as it is once a job has mapped its first 5 to 20 Mpx
        predictor = Predictor(models / who.arch, device, who.precision)
        method, settings = partial(engine_tiles, predictor, tile=tile), f"tile {tile}"
    else:
        peer = tuned_peer(models / who.arch, device, who.precision)
        method = peer.paper if who.method == PAPER else peer.monai
        settings = f"batch {peer.batch}, {str(peer.layout).removeprefix('torch.')}"
    method(pixels if device != "cpu" else pixels.crop(whole((min(size, 3 * PATCH),) * 2)))
    return partial(method, pixels), settings


def run_once(*key: object) -> tuple[float, Labels, str]:
    work, settings = warmed(*key)
    start = time.perf_counter()
    labels = work()
    seconds = time.perf_counter() - start
    torch.cuda.empty_cache()  # the contenders' processes share one GPU
    return seconds, labels, settings


def contenders(arch: str, native: str, quick: bool) -> list[Contender]:
    precisions = [native] if quick else list(dict.fromkeys(("float32", native)))
    peers = [("resunet" if arch == "temporal" else arch, PAPER, "float32")]
    peers += [(arch, MONAI, each) for each in precisions if find_spec("monai") and not quick]
    allocators = ("default",) if quick else ("default", "tuned")
    ours = [Contender(arch, ENGINE, each) for each in precisions]
    return ours + [Contender(*peer, allocator) for allocator in allocators for peer in peers]


def process(initializer: Callable[[], None] | None = None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer)


def compare(models: Path, archs: list[str], options: argparse.Namespace) -> bool:
    """Print each network's table. Contenders take turns, so a busy moment slows them alike."""
    native = choose_precision("auto", choose_device(options.device))
    tables = {arch: contenders(arch, native, options.quick) for arch in archs}
    seconds = {who: np.inf for table in tables.values() for who in table}
    labels, settings, are_right = {}, {}, True
    job = models, options.device, options.size, options.tile
    with process() as engine, process() as default, process(keep_freed_memory) as tuned:
        processes = {"engine": engine, "default": default, "tuned": tuned}
        for _, who in product(range(options.repeats), seconds):
            result = processes[who.allocator].submit(run_once, who, *job).result()
            seconds[who], labels[who], settings[who] = min(seconds[who], result[0]), *result[1:]

    for arch, table in tables.items():
        reference = Predictor(models / arch, "cpu", "float32")
        expected = engine_tiles(reference, scene(options.size, PERIODS[arch]).image, options.tile)
        print(f"\n{arch}: {PERIODS[arch]} periods of 6 bands, halo {reference.spec.halo} px")
        print(f"{'':25}precision allocator  seconds   Mpx/s  same labels  cropcube's lead")
        for who in table:
            ours = Contender(arch, ENGINE, native if who.method == PAPER else who.precision)
            same = np.mean(labels[who] == expected)
            are_right &= who != ours or same >= LEAST_SAME[who.precision]
            lead = f"{seconds[who] / seconds[ours]:.2f}x in {ours.precision}"
            print(
                f"{who.method + ', ' + who.arch:25}{who.precision:10}{who.allocator:10}"
                f"{seconds[who]:8.3f}{options.size**2 / seconds[who] / 1e6:8.2f}"
                f"{f'{same:.3%}' if who.arch == arch else '':>13}  "
                f"{'' if who == ours else lead:20}{settings[who]}"
            )
    return are_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, help="side of the image: 3072 px, or 6144 on a GPU")
    parser.add_argument("--tile", type=int, help="side of a tile: 1024 px, or 2048 on a GPU")
    parser.add_argument("--arch", choices=PERIODS, action="append")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=2, help="the fastest run counts")
    parser.add_argument("--quick", action="store_true", help="only the paper's way, as it is run")
    options = parser.parse_args()
    device = choose_device(options.device)
    options.device, on_gpu = str(device), device.type == "cuda"
    options.tile = options.tile or (2048 if on_gpu else 1024)
    options.size = options.size or (6144 if on_gpu else 3072)
    if options.size < 2 * PATCH or options.size % (PATCH // 2) or options.repeats < 1:
        parser.error(f"give a size of {2 * PATCH}, {5 * PATCH // 2}, ... and 1 or more repeats")
    if options.tile < PATCH or options.tile % PATCH:
        parser.error(f"give a tile that is a multiple of {PATCH}")

    print(
        f"{options.size} px square, {torch.cuda.get_device_name(device) if on_gpu else 'CPU'}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    )
    if not find_spec("monai"):
        print("MONAI is not installed, so it is left out.")
    archs = options.arch or list(PERIODS)
    with tempfile.TemporaryDirectory() as folder:
        for arch in {*archs, *(["resunet"] if "temporal" in archs else [])}:
            # A little training, so that comparing the labels means something. It is done on the
            # CPU, so that every device is timed with the same weights.
            inputs = Inputs(BANDS, (None,) * PERIODS[arch], None, True)
            learnt = [scene(2 * PATCH, PERIODS[arch])], inputs, scheme_named("cdl-corn-soy")
            train(*learnt, Path(folder, arch), TrainSettings(arch, steps=40, device="cpu"))
        if not compare(Path(folder), archs, options):
            sys.exit("The engine's labels differ from those of a CPU in float32.")


if __name__ == "__main__":
    main()
