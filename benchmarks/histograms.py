"""Histograms of 1,024 zones over a simulated MODIS tile, 13 bands by 26 steps.

cropcube against per-zone loops, flox and exactextract; then its memory by area and by years.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import shapely
import xarray as xr

from benchmarks import archives
from benchmarks.contest import REPOSITORY
from benchmarks.measure import Usage, measure
from benchmarks.peers.zonal_recipes import DAYS, RECIPES, SIDE
from cropcube.simulate import Region, simulate_modis


def archive() -> Path:
    region = Region("h11v04", -65 * 2**0.5, 45, size=1)
    return archives._cached(
        f"modis-{SIDE}px-13bands",
        lambda folder: simulate_modis(
            folder, [region], [archives.YEAR], season=("04-07", "11-01"), size=SIDE, lean=True
        ),
    )


def write_zones(path: Path, catalog: Path, across: int = 32, side: int = SIDE) -> Path:
    """`across` squared irregular zones that fill `side` pixels from the tile's corner."""
    scene = json.loads(catalog.read_text())["features"][0]["properties"]
    pixel, _, west, _, _, north = scene["proj:transform"]
    square = shapely.box(west, north - side * pixel, west + side * pixel, north)
    cells = np.indices((across, across)).reshape(2, -1).T
    seeds = (cells + np.random.default_rng(0).random(cells.shape)) * side * pixel / across
    points = shapely.MultiPoint(seeds + square.bounds[:2])
    zones = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(points)), square)
    features = [
        {"type": "Feature", "properties": {"code": f"{n:05d}"}, "geometry": zone.__geo_interface__}
        for n, zone in enumerate(zones)
    ]
    crs = {"type": "name", "properties": {"name": scene["proj:wkt2"]}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    return path


def run_cropcube(folder: Path, catalog: Path, zones: Path, years: list[int]) -> Usage:
    job = folder / f"{zones.stem}-{len(years)}.toml"
    job.write_text(
        f"years = {years}\n[area]\nboundary = {json.dumps(str(zones))}\nzone_field = 'code'\n"
        f"[imagery]\ncatalog = {json.dumps(str(catalog))}\n[histograms]\n"
    )
    return measure([sys.executable, "-m", "cropcube", "run", str(job)], REPOSITORY)


def speed(folder: Path, catalog: Path, recipes: list[str], file_steps: int) -> None:
    zones = write_zones(folder / "zones.json", catalog)
    for path in catalog.parent.rglob("*.tif"):  # so that nobody waits for the disk
        path.read_bytes()
    ours = run_cropcube(folder, catalog, zones, [archives.YEAR])
    expected = xr.open_zarr(folder / "runs" / "zones-1" / "histograms.zarr").histogram[:, 0].values
    print("| Recipe | Command, s | Times ours | Counting, core-s | GiB | Counts that differ |")
    print("|---|---|---|---|---|---|")
    print(f"| cropcube run | {ours.wall:.1f} | 1.0 | | {ours.memory / 2**30:.2f} | |", flush=True)
    for recipe in recipes:
        output, steps = folder / f"{recipe}.npz", file_steps if recipe == "file_loop" else len(DAYS)
        arguments = ["benchmarks.peers.zonal_recipes", recipe, catalog, zones, output, steps]
        usage = measure([sys.executable, "-m", *map(str, arguments)], REPOSITORY)
        wall, note = usage.wall * len(DAYS) / steps, f" (from {steps} steps)" * (steps < len(DAYS))
        with np.load(output) as found:
            # The file loop counts temperatures on their own grid.
            bands = np.r_[:9, 11:13] if recipe == "file_loop" else slice(None)
            theirs, own = found["counts"][:, bands].astype(int), expected[:, bands, :steps]
            counting = f"{found['seconds']:.1f}".replace(
                "nan", ""
            )  # the file loop reads as it counts
            print(
                f"| {recipe}{note} | {wall:.1f} | {wall / ours.wall:.1f} | {counting} "
                f"| {usage.memory / 2**30:.2f} | {abs(theirs - own).sum() / own.sum():.2g} |",
                flush=True,
            )


def memory(folder: Path, catalog: Path) -> None:
    """A national study's 3,025 zones lie on a small area here, and its years share their files."""
    years = list(range(archives.YEAR - 19, archives.YEAR + 1))
    print("| Pixels | Zones | Years | Wall, s | Peak, GiB |\n|---|---|---|---|---|")
    cases = [(1200, 16, 1), (2400, 32, 1), (160, 55, 2), (160, 55, 20)]
    for side, across, count in cases:
        zones = write_zones(folder / f"zones{side}.json", catalog, across, side)
        repeated = _repeated(folder, catalog, years[-count:])
        usage = run_cropcube(folder, repeated, zones, years[-count:])
        print(
            f"| {side} x {side} | {across**2} | {count} | {usage.wall:.1f} "
            f"| {usage.memory / 2**30:.2f} |",
            flush=True,
        )


def _repeated(folder: Path, catalog: Path, years: list[int]) -> Path:
    items = []
    for year in years:
        for item in json.loads(catalog.read_text())["features"]:
            item["id"] = item["id"].replace(f".A{archives.YEAR}", f".A{year}")
            shift = np.datetime64(f"{year}-01-01") - np.datetime64(f"{archives.YEAR}-01-01")
            for key in ("start_datetime", "end_datetime"):
                day, time = item["properties"][key].split("T")
                item["properties"][key] = f"{np.datetime64(day) + shift}T{time}"
            for asset in item["assets"].values():
                asset["href"] = str(catalog.parent / asset["href"])
            items.append(item)
    path = folder / f"items-{len(years)}.json"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "memory"])
    recipes = ["file_loop", *RECIPES]
    parser.add_argument("--recipes", nargs="*", choices=recipes, default=recipes)
    parser.add_argument("--file-steps", type=int, default=len(DAYS), help="scale up from this many")
    options, catalog = parser.parse_args(), archive()
    with tempfile.TemporaryDirectory(prefix="cropcube-benchmark-") as scratch:
        if "speed" in options.parts:
            speed(Path(scratch), catalog, options.recipes, options.file_steps)
        if "memory" in options.parts:
            memory(Path(scratch), catalog)


if __name__ == "__main__":
    main()
