"""One real-sized run on simulated scenes, through composite and map, and projections from it.

A calendar year of Landsat 8 and 9 over Illinois, half cloudy, into monthly medians.
"""

import argparse
import json
import os
import sys
import tempfile
from itertools import groupby
from pathlib import Path

import numpy as np
import shapely

import cropcube
from benchmarks import archives, full_scenes
from benchmarks.contest import REPOSITORY
from benchmarks.measure import measure
from benchmarks.planning import MONTHS
from benchmarks.united_states import YEAR
from cropcube.simulate import Region, write_labels
from cropcube.simulate.items import Json
from cropcube.space.grid import LONLAT, reproject

CRS, CLOUD = "EPSG:5070", 0.5
TARGETS = {"Heilongjiang": (503e6, 47.8), "Conterminous US": (9e9, 39)}  # pixels and latitude
ASSUMED_GPU = 300e6  # pixels a second


def write_job(folder: Path, region: Region, catalog: Path, tables: str) -> Path:
    (folder / "job.toml").write_text(
        f"years = [{YEAR}]\noutput = 'output'\n[area]\ncrs = '{CRS}'\n"
        f"bounds = {list(region.bounds(CRS))}\n[imagery]\ncatalog = {json.dumps(str(catalog))}\n"
        f"[composite]\nperiods = {json.dumps(MONTHS)}\n{tables}"
    )
    return folder / "job.toml"


def prepare(region: Region) -> tuple[Path, Path]:
    """The archive, and a default model. Its few steps of training do not change its speed."""
    folder = archives.DATA / f"continent-{region.size}px"
    if not (folder / "items.json").exists():
        ground = reproject(shapely.box(*region.bounds(CRS)), CRS, LONLAT)
        full_scenes.write_archive(folder, ground, CLOUD)
    model = folder / "output/models/default"
    if not model.exists():
        labels = write_labels(folder / "labels.tif", full_scenes.REGION, YEAR)
        tables = f"[labels]\nsource = {json.dumps(str(labels))}\n[models.default]\nsteps = 50\n"
        small = Region("training", region.lon, region.lat, 512)
        cloudy = full_scenes.monthly(folder / f"{CLOUD:g}cloud", CLOUD)
        cropcube.run(write_job(folder, small, cloudy, tables))
    return folder / "items.json", model


def passes_over(region: Region, catalog: Path) -> float:
    """The mean number of passes that see a pixel, cloudy or not."""

    def overpass(item: Json) -> tuple[str, str]:
        return item["properties"]["datetime"][:10], item["properties"]["landsat:wrs_path"]

    square, seen = shapely.box(*region.bounds(CRS)), 0.0
    for _, items in groupby(
        sorted(json.loads(catalog.read_text())["features"], key=overpass), overpass
    ):
        strip = shapely.union_all([shapely.geometry.shape(item["geometry"]) for item in items])
        seen += reproject(strip, LONLAT, CRS).intersection(square).area
    return seen / square.area


def passes_a_year(latitude: float) -> float:
    """Two satellites, each every 16 days, with swaths of 185 km on 233 paths."""
    return 2 * 365 / 16 * 185 / (40_075 / 233 * np.cos(np.radians(latitude)))


def report(pixels: int, passes: float, steps: dict[str, Json], cores: int) -> None:
    """A step is charged every core for as long as it took."""
    print("| Step | Seconds | Core-seconds | GB read | GB written |\n|---|---|---|---|---|")
    for name, step in steps.items():
        print(
            f"| {name} | {step['seconds']:.1f} | {cores * step['seconds']:.0f} "
            f"| {step['read_bytes'] / 1e9:.2f} | {step['written_bytes'] / 1e9:.2f} |"
        )
    composite, depth = steps["composite"], pixels * passes
    seconds, read = cores * composite["seconds"] / depth, composite["read_bytes"] / depth
    print(f"\nFor each pixel and pass: {seconds * 1e9:.1f} core-ns and {read:.2f} bytes read\n")
    print(
        "| Projection | Passes | Composite, core-hours | TB read | TB stored | Map, core-hours "
        f"| Assess, core-hours | GPU-hours at an assumed {ASSUMED_GPU / 1e6:.0f} Mpx/s |\n"
        + "|---" * 8 + "|"
    )  # fmt: skip
    stored = sum(step["written_bytes"] for step in steps.values()) / pixels
    for name, (size, latitude) in TARGETS.items():
        there = passes_a_year(latitude)
        mapping, assessing = (cores * steps[s]["seconds"] / pixels for s in ("map", "assess"))
        print(
            f"| {name} | {there:.0f} | {size * there * seconds / 3600:.2f} "
            f"| {size * there * read / 1e12:.2f} | {size * stored / 1e12:.3f} "
            f"| {size * mapping / 3600:.2f} | {size * assessing / 3600:.3f} "
            f"| {size / ASSUMED_GPU / 3600:.4f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_240, help="side of the area, in pixels")
    parser.add_argument("--prepare", action="store_true", help="only make the archive and model")
    options = parser.parse_args()
    region = Region("illinois", full_scenes.REGION.lon, full_scenes.REGION.lat, options.size)
    catalog, model = prepare(region)
    pixels, passes = options.size**2, passes_over(region, catalog)
    print(f"{pixels / 1e6:.0f} Mpx, {passes:.1f} passes a pixel")
    if options.prepare:
        return
    with tempfile.TemporaryDirectory(prefix="cropcube-benchmark-") as scratch:
        job = write_job(Path(scratch), region, catalog, f"[map]\nmodel = {json.dumps(str(model))}")
        usage = measure([sys.executable, "-m", "cropcube", "run", str(job)], REPOSITORY)
        record = json.loads(next(Path(scratch).glob("output/runs/*.json")).read_text())
        item = json.loads(
            next(Path(scratch).glob("output/stac/composites/*-composite.json")).read_text()
        )
    print(
        f"{item['properties']['cropcube:scenes']} scenes; "
        f"{np.mean(item['properties']['cropcube:cloud_gaps']):.1%} of pixel-months never clear\n"
        f"Whole command: {usage.wall:.0f} s, {usage.cpu:.0f} s of CPU, "
        f"{usage.memory / 2**30:.2f} GiB\n"
    )
    steps = {step["step"]: step for step in record["steps"]}
    report(pixels, passes, steps, len(os.sched_getaffinity(0)))


if __name__ == "__main__":
    main()
