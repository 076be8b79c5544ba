"""Search to map as a user would write it: stackstac, xarray's median, and the paper's tiling."""

import os
import tomllib
from pathlib import Path

import xarray as xr
from affine import Affine

from benchmarks.peers import stackstac_recipe
from benchmarks.peers.segmentation import paper_tiling, write_map
from benchmarks.peers.task import Task
from cropcube_models.pixels import Pixels


def write(job: str) -> None:
    """The composite stays in memory, and only the classes are written."""
    tables = tomllib.loads(Path(job).read_text())
    (west, _, east, north), pixel = tables["area"]["bounds"], tables["area"]["resolution"]
    task = Task(tables, Path(), round((east - west) / pixel / 2), os.cpu_count())
    cube = stackstac_recipe.load(task).drop_attrs()
    medians = xr.concat([cube.sel(time=days).median("time") for days in task.periods], "period")
    bands, sensor = medians.sizes["band"], task.sensor
    pixels = Pixels(medians.to_numpy(), (sensor.scale,) * bands, (sensor.offset,) * bands, None)
    classes = paper_tiling(tables["map"]["model"], pixels)
    write_map("out.tif", classes, tables["area"]["crs"], Affine(pixel, 0, west, 0, -pixel, north))
