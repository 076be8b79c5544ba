"""The simulated archives that the benchmarks read, made once for each set of settings."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from cropcube.simulate import Region, simulate_landsat, simulate_modis, write_labels

DATA = Path(__file__).parent / "data"
YEAR = 2021
SINUSOIDAL = "+proj=sinu +lon_0=0 +x_0=0 +y_0=0 +R=6371007.181 +units=m +no_defs"


@dataclass(frozen=True)
class Archive:
    """An archive, the grid to put it on, and a time axis with one observation in each step."""

    catalog: Path
    product: str
    crs: str
    bounds: tuple[float, float, float, float]
    resolution: float
    start: date
    step: int
    steps: int

    def span(self, first: int, stop: int) -> tuple[str, str]:
        """The first and last day (MM-DD) of the steps from `first` up to but not `stop`."""
        return _span(self.start + timedelta(first * self.step), (stop - first) * self.step)

    def job(self, catalog: str, table: str) -> str:
        """A job file for this archive at the path or URL `catalog`, ending in a step's table."""
        return (
            f'name = "benchmark"\nyears = [{YEAR}]\noutput = "output"\n\n'
            f'[area]\ncrs = "{self.crs}"\nbounds = {list(self.bounds)}\n'
            f"resolution = {self.resolution}\n\n"
            f'[imagery]\ncatalog = {json.dumps(catalog)}\nproduct = "{self.product}"\n\n{table}\n'
        )


def landsat(size: int, passes: int, cloud: float) -> Archive:
    """Passes over Illinois, where two UTM zones meet, each cut into two overlapping rows."""
    region = _illinois(size)
    start, step = date(YEAR, 4, 1), max(1, 192 // passes)
    season = _span(start, step * passes)
    catalog = _cached(
        f"landsat-{size}px-{passes}passes-{cloud:g}cloud",
        lambda folder: simulate_landsat(
            folder, [region], [YEAR], passes=passes, season=season, cloud=cloud
        ),
    )
    crs = "EPSG:5070"
    return Archive(catalog, "landsat", crs, region.bounds(crs), 30, start, step, passes)


def labels(size: int) -> Path:
    """The crops under the Landsat archive of that size."""
    path = DATA / f"labels-{size}px.tif"
    return path if path.exists() else write_labels(path, _illinois(size), YEAR)


def _illinois(size: int) -> Region:
    return Region("illinois", -89.9, 40.5, size)


def modis(size: int, steps: int, cloud: float) -> Archive:
    """MOD09A1 from day 97 on its own grid, centred on tile h11v04: 2400 px is the whole tile."""
    region = Region("h11v04", -65 * 2**0.5, 45, size=1)
    start = date(YEAR, 4, 7)
    season = _span(start, 8 * steps)
    catalog = _cached(
        f"modis-{size}px-{steps}passes-{cloud:g}cloud",
        lambda folder: simulate_modis(
            folder, [region], [YEAR], products=["09A1"], season=season, size=size, cloud=cloud
        ),
    )
    scene = json.loads(catalog.read_text())["features"][0]["properties"]
    (pixel, _, west, _, _, north), (height, width) = scene["proj:transform"], scene["proj:shape"]
    bounds = (west, north - height * pixel, west + width * pixel, north)
    return Archive(catalog, "modis-09a1", SINUSOIDAL, bounds, pixel, start, 8, steps)


def _span(first: date, days: int) -> tuple[str, str]:
    return f"{first:%m-%d}", f"{first + timedelta(days - 1):%m-%d}"


def _cached(name: str, simulate: Callable[[Path], Path]) -> Path:
    # The item list is written last, so an interrupted archive is made again.
    catalog = DATA / name / "items.json"
    if not catalog.exists():
        print(f"Simulating {catalog.parent}", file=sys.stderr)
        simulate(catalog.parent)
    return catalog
