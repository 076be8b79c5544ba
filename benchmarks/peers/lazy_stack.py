"""Search a file of items, and let odc-stac work out which scenes each chunk needs."""

import tomllib
from pathlib import Path

import odc.stac
import shapely
from odc.geo.geom import box

from benchmarks.peers.task import Task


def plan(job: str) -> int:
    """The number of scenes. Larger chunks than these would take gigabytes each to composite."""
    task = Task(tomllib.loads(Path(job).read_text()), Path(), chunk=4096, threads=1)
    area, (year,) = task.job["area"], task.job["years"]
    bounds = box(*area["bounds"], area["crs"])
    ground = bounds.to_crs("EPSG:4326", resolution=10_000).geom
    shapely.prepare(ground)
    items = [
        item
        for item in task.items()
        if f"{year}-04-01" <= f"{item.datetime:%F}" <= f"{year}-10-31"
        and ground.intersects(shapely.geometry.shape(item.geometry))
    ]
    grid = {"geopolygon": bounds, "crs": area["crs"], "resolution": area["resolution"]}
    odc.stac.load(items, groupby="solar_day", chunks=dict.fromkeys("xy", task.chunk), **grid)
    return len(items)
