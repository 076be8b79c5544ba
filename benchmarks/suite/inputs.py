"""The inputs that several subjects share. No other benchmark or test uses their settings."""

import json
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import shapely

from benchmarks import archives
from benchmarks.archives import SINUSOIDAL, YEAR, Archive
from benchmarks.suite import harness
from cropcube.simulate import Region, simulate_landsat, simulate_modis, write_labels

DATA = archives.DATA / "suite"
DASK = "cropcube.engines.dask"


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills, unless it has done so before."""
    folder, done = DATA / name, DATA / name / ".done"
    if not done.exists():
        print(f"Making {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        done.touch()
    return folder


def side(small: int, scale: int) -> int:
    """The even side of a square with `scale` times the area."""
    return 2 * round(small * scale**0.5 / 2)


@dataclass(frozen=True)
class Place:
    """A Landsat archive's settings. With no `crs`, the output is on the scenes' own grid."""

    name: str
    lon: float
    lat: float
    small: int
    passes: int
    cloud: float
    block: int
    rows: int
    crs: str | None
    seed: int

    def region(self, scale: int) -> Region:
        return Region(self.name, self.lon, self.lat, side(self.small, scale), 450, seed=self.seed)

    def archive(self, scale: int) -> Archive:
        region = self.region(scale)
        folder = cached(
            f"{self.name}-{scale}",
            lambda folder: simulate_landsat(
                folder, [region], [YEAR], passes=self.passes, cloud=self.cloud, rows=self.rows,
                zones=2 if self.crs else 1, block=self.block, seed=self.seed,
            ),
        )  # fmt: skip
        crs, start = self.crs or region.zones[0], date(YEAR, 4, 1)
        return Archive(folder / "items.json", "landsat", crs, region.bounds(crs), 30, start, 8, 26)

    def labels(self, scale: int) -> Path:
        name, region = f"{self.name}-{scale}-labels", self.region(scale)
        return cached(name, lambda to: write_labels(to / "cdl.tif", region, YEAR)) / "cdl.tif"

    def title(self, scale: int) -> str:
        return (
            f"{self.passes} Landsat passes, {self.cloud:.0%} cloudy, in {self.block} px blocks, "
            f"to {side(self.small, scale)} px of {self.crs or 'their own grid'}"
        )


NEBRASKA = Place("nebraska", -98.7, 40.9, 780, 13, 0.2, 512, 1, None, seed=11)
SUIHUA = Place("suihua", 126.1, 46.8, 700, 19, 0.7, 128, 3, "EPSG:10594", seed=12)
IOWA = Place("iowa", -95.9, 42.4, 1012, 20, 0.4, 256, 2, "EPSG:5070", seed=13)


def modis(scale: int) -> Archive:
    """Four products in tile h26v04. `catalog` has them all, and 09A1.json beside it has one."""
    size, region = side(560, scale), Region("h26v04", 85 * 2**0.5, 45, size=1, seed=14)

    def make(folder: Path) -> None:
        path = simulate_modis(
            folder, [region], [YEAR], season=("04-07", "11-01"), size=size, cloud=0.3, lean=True
        )
        items = json.loads(path.read_text())
        items["features"] = [item for item in items["features"] if "MOD09A1" in item["id"]][:26]
        (folder / "09A1.json").write_text(json.dumps(items))

    folder = cached(f"modis-{scale}", make)
    scene = json.loads((folder / "09A1.json").read_text())["features"][0]["properties"]
    pixel, _, west, _, _, north = scene["proj:transform"]
    bounds = (west, north - size * pixel, west + size * pixel, north)
    start = date(YEAR, 4, 7)
    return Archive(folder / "items.json", "modis-09a1", SINUSOIDAL, bounds, pixel, start, 8, 26)


def write_zones(path: Path, bounds: tuple[float, ...], crs: str, count: int) -> Path:
    """Irregular zones that fill the bounds, as GeoJSON with the field `code`."""
    seeds = np.random.default_rng(count).uniform(bounds[:2], bounds[2:], (count, 2))
    cells = shapely.voronoi_polygons(shapely.MultiPoint(seeds), extend_to=shapely.box(*bounds))
    zones = shapely.intersection(shapely.get_parts(cells), shapely.box(*bounds))
    features = [
        {"type": "Feature", "properties": {"code": f"{n:05d}"}, "geometry": zone.__geo_interface__}
        for n, zone in enumerate(zones)
    ]
    named = {"type": "name", "properties": {"name": crs}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": named, "features": features}))
    return path


def job_file(name: str, text: str) -> Path:
    path = DATA / "jobs" / f"{name}.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def running(job: Path, loads: str = DASK) -> tuple[str, str]:
    """The command and the call that run a copy of a job, whose output is then in their folder."""
    copy = f"cp {shlex.quote(str(job))} job.toml"
    call = harness.calling("cropcube:run", "job.toml", loads=loads)
    return f"{copy} && {harness.command('run', 'job.toml')}", f"{copy} && {call}"
