"""Training on rasters and on samples, and mapping a raster."""

from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from affine import Affine

import cropcube
from benchmarks.archives import YEAR
from benchmarks.suite.harness import (
    Feature,
    Trial,
    Verdict,
    as_accurate,
    calling,
    command,
    equal,
    peer,
    result,
)
from benchmarks.suite.inputs import IOWA, Place, cached
from benchmarks.suite.jobs import accuracy, default_model
from cropcube.reading.band_names import COLOURS

# The peer learns more slowly: with four times the steps, it is still no more accurate.
_STEPS, _PEER_STEPS = 50, 200
_TRAINING = "cropcube_models.training.fit"
_TEST = Place("story", -93.5, 42.0, 512, 20, 0.4, 256, 2, "EPSG:5070", seed=15)


def image(place: Place, scale: int) -> Path:
    """Seven monthly composites as one GeoTIFF, with its labels on the same grid in cdl.tif."""

    def make(folder: Path) -> None:
        archive = place.archive(scale)
        (folder / "job.toml").write_text(archive.job(str(archive.catalog), "[composite]"))
        cropcube.run(folder / "job.toml")
        stored = xr.open_zarr(folder / f"output/{YEAR}/composite.zarr", mask_and_scale=False)
        values = np.stack([stored[band] for band in COLOURS], 1).reshape(-1, *stored.red.shape[1:])
        transform = Affine(30, 0, archive.bounds[0], 0, -30, archive.bounds[3])
        grid = *values.shape[:0:-1], len(values), archive.crs, transform
        with rasterio.open(
            folder / "image.tif", "w", "GTiff", *grid, "uint16", nodata=0, tiled=True,
            compress="zstd", zstd_level=1, interleave="band",
        ) as target:  # fmt: skip
            target.write(values)
            target.descriptions = [f"{band}_{n}" for n in range(1, 8) for band in COLOURS]
            target.scales, target.offsets = [2.75e-5] * len(values), [-0.2] * len(values)
        with rasterio.open(place.labels(scale)) as source:
            codes = source.read(window=source.window(*archive.bounds).round_offsets())
        with rasterio.open(
            folder / "cdl.tif", "w", "GTiff", *grid[:2], 1, *grid[3:], "uint8"
        ) as to:
            to.write(codes)

    return cached(f"{place.name}-{scale}-image", make) / "image.tif"


def train(scale: int) -> Trial:
    path, test = image(IOWA, scale), image(_TEST, 1)
    labels, options = path.with_name("cdl.tif"), ("--arch", "compact", "--steps", _STEPS)

    def check(ours: Path, theirs: Path) -> Verdict:
        cropcube.predict(ours / "model", test, ours / "out.tif")
        truth = test.with_name("cdl.tif")
        return as_accurate(*(accuracy(folder / "out.tif", truth) for folder in (ours, theirs)))

    return Trial(
        f"`compact` on 42 bands of {IOWA.region(scale).size} px: {_STEPS} steps, and "
        f"{_PEER_STEPS} for the peer",
        command("train", "--image", path, "--labels", labels, "--out", "model", *options),
        calling(
            "cropcube:train", path, labels, "model", arch="compact", steps=_STEPS, loads=_TRAINING
        ),
        peer("torch_loop:train", path, labels, test, _PEER_STEPS),
        check,
    )


def _samples(place: Place, scale: int, count: int) -> Path:
    def make(folder: Path) -> None:
        with rasterio.open(path) as source, rasterio.open(path.with_name("cdl.tif")) as labels:
            rows, columns = np.random.default_rng(0).integers(source.height, size=(2, count))
            stored, codes = source.read()[:, rows, columns].T, labels.read(1)[rows, columns]
            values = np.where(stored, stored * 2.75e-5 - 0.2, np.nan).round(4)
            table = pd.DataFrame(values, columns=source.descriptions)
        table["label"] = np.select([codes == 1, codes == 5], ["corn", "soybean"], "other")
        table.to_csv(folder / "samples.csv", index=False)

    path = image(place, scale)
    return cached(f"{place.name}-{scale}-samples", make) / "samples.csv"


def samples(scale: int) -> Trial:
    table, test = _samples(IOWA, scale, 6000 * scale), _samples(_TEST, 1, 5000)

    def check(ours: Path, theirs: Path) -> Verdict:
        cropcube.predict(ours / "model", test, ours / "out.csv")
        found = pd.read_csv(ours / "out.csv")
        return as_accurate(np.mean(found["predicted"] == found["label"]), result(theirs))

    return Trial(
        f"{6000 * scale:,} points of 42 values, with the default steps",
        command("train", "--samples", table, "--out", "model"),
        calling("cropcube:train", samples=table, out="model", loads=f"{_TRAINING}, pandas"),
        peer("forest:train", table, test),
        check,
    )


def predict(scale: int) -> Trial:
    arguments = default_model(), image(IOWA, scale), "out.tif"

    def check(ours: Path, theirs: Path) -> Verdict:
        with rasterio.open(ours / "out.tif") as own, rasterio.open(theirs / "out.tif") as other:
            return equal(np.mean(own.read() == other.read()), 0.99, "labels")

    return Trial(
        f"The default network on 42 bands of {IOWA.region(scale).size} px, file to file",
        command("predict", *arguments),
        calling("cropcube:predict", *arguments, loads="cropcube_models.inference.engine"),
        peer("segmentation:sliding", *arguments, loads="monai.inferers"),
        check,
    )


FEATURES = (
    Feature("train", "PyTorch, AdamW", train),
    Feature("train-samples", "scikit-learn forest", samples),
    Feature("predict", "MONAI, same weights", predict),
)
