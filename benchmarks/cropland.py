"""The cropland network on the NAIP fields, as whole commands.

    python -m benchmarks.cropland accuracy MODEL    trains MODEL by default settings, and tests it
    python -m benchmarks.cropland scene MODEL       memory and seams of a 20,000 px scene
    python -m benchmarks.cropland speed MODEL       against MONAI's sliding window

A scene is a mosaic of the test images, cut to 1,000 px and turned at random, so that the borders
of windows fall on different ground each time.
"""

import argparse
import os
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from PIL import Image

from benchmarks.measure import measure
from cropcube_models.accuracy import Accuracy, confusion
from cropcube_models.spec import WEIGHTS_FILE, read_spec

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("CROPCUBE_DATA", ROOT.parent / "shared")) / "data/naip-fields"
CROPCUBE = (sys.executable, "-m", "cropcube")
PIECE, NEAR = 1000, 16

Classes = NDArray[np.uint8]


def read(path: Path) -> Classes:
    with rasterio.open(path) as file:
        return file.read(1)


def truth_of(mask: Path) -> Classes:
    return np.where(np.array(Image.open(mask)), np.uint8(1), np.uint8(2))


def scores(truth: Classes, mapped: Classes) -> str:
    found = Accuracy.from_confusion(confusion(truth, mapped, 2), ("field", "other"))
    return (
        f"field IoU {found.iou[0]:.4f}, mean IoU {np.mean(found.iou):.4f}, "
        f"recall {found.producers[0]:.4f}, overall {found.overall:.4f}"
    )


def write_scene(path: Path, size: int) -> Classes:
    """Returns the labels."""
    rng, truth = np.random.default_rng(0), np.empty((size, size), np.uint8)
    tiles = [
        np.dstack([np.array(Image.open(image)), truth_of(DATA / "test/masks" / image.name)])
        for image in sorted((DATA / "test/images").iterdir())
    ]
    with rasterio.open(
        path, "w", driver="GTiff", width=size, height=size, count=3, dtype="uint8", tiled=True,
        crs="EPSG:26915", transform=Affine(1, 0, 5e5, 0, -1, 4.6e6), compress="deflate", zlevel=1,
        num_threads="all_cpus",
    ) as target:  # fmt: skip
        for top in range(0, size, PIECE):
            pieces = (tiles[rng.integers(len(tiles))][:PIECE, :PIECE] for _ in truth[0, ::PIECE])
            row = np.hstack([np.rot90(piece, rng.integers(4)) for piece in pieces])
            row = row[: size - top, :size].transpose(2, 0, 1)
            target.write(row[:3], window=((top, top + row.shape[1]), (0, size)))
            truth[top : top + PIECE] = row[3]
    return truth


def accuracy(model: Path, work: Path, _: int | None) -> None:
    data = ("--image", f"{DATA}/train/images", "--labels", f"{DATA}/train/masks")
    options = ("--classes", "binary", "--arch", "deeplab-se", "--out", str(model))
    trained = measure([*CROPCUBE, "train", *data, *options], work)
    size = (model / WEIGHTS_FILE).stat().st_size
    print(f"training: {trained.wall:.0f} s, {trained.largest / 2**30:.2f} GiB, {size / 1e6:.1f} MB")
    mapped = measure([*CROPCUBE, "predict", str(model), f"{DATA}/test/images", "maps"], work)
    masks = sorted((DATA / "test/masks").iterdir())
    maps = np.stack([read(work / "maps" / f"{mask.stem}.tif") for mask in masks])
    print(f"{len(masks)} test images, {mapped.wall:.1f} s:", end=" ")
    print(scores(np.stack([truth_of(mask) for mask in masks]), maps))


def scene(model: Path, work: Path, size: int | None) -> None:
    size, window = size or 20_000, read_spec(model).window
    assert window
    truth = write_scene(work / "scene.tif", size)
    used = measure([*CROPCUBE, "predict", str(model), "scene.tif", "map.tif"], work)
    print(f"{size:,} px square: {used.wall:.1f} s, peak {used.largest / 2**30:.2f} GiB")
    mapped = read(work / "map.tif")
    print(scores(truth, mapped))

    borders = np.arange(window, size, window)
    near = np.abs(np.arange(size)[:, None] + 0.5 - borders).min(axis=1) < NEAR
    wrong, beside = mapped != truth, near[:, None] | near
    rates = wrong[beside].mean(), wrong[~beside].mean()
    print(f"error within {NEAR} px of a window's border {rates[0]:.4f}, elsewhere {rates[1]:.4f}")

    def changes(lines: NDArray[np.intp]) -> float:
        return float(np.mean([each[lines] != each[lines - 1] for each in (mapped, mapped.T)]))

    # Lines a whole number of cells away lie as the borders do among the network's own pixels.
    others = np.array([border + cells * 32 for border, cells in product(borders, (-2, -1, 1, 2))])
    print(f"class changes across a border {changes(borders):.4f}, nearby {changes(others):.4f}")


def speed(model: Path, work: Path, size: int | None) -> None:
    size = size or 6000
    truth = write_scene(work / "scene.tif", size)
    files = str(model), str(work / "scene.tif"), str(work / "map.tif")
    monai = "from benchmarks.peers.segmentation import sliding", f"sliding(*{files}, window=512)"
    contenders = {
        "cropcube": (*CROPCUBE, "predict", *files),
        "MONAI": (sys.executable, "-c", "; ".join(monai)),
    }
    print(f"{size:,} px square")
    first = None
    for name, command in contenders.items():
        used = measure(command, ROOT)
        first = first or used.wall
        print(
            f"{name:18} {used.wall:6.1f} s {used.wall / first:5.1f}x "
            f"{used.largest / 2**30:5.2f} GiB  {scores(truth, read(work / 'map.tif'))}"
        )


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, scene, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("model", type=Path)
    parser.add_argument("--size", type=int, help="the side of the scene in pixels")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        parts[options.part](options.model.absolute(), Path(work), options.size)


if __name__ == "__main__":
    main()
