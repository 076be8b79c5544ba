"""The tuned peers' composite: bottleneck's median on each chunk of stored integers."""

import bottleneck
import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from benchmarks.peers.task import Task


def median(stored: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """The median over the first axis, leaving out Landsat's fill, which is 0."""
    values = stored.astype(np.float32)
    values[stored == 0] = np.nan
    middle: NDArray[np.float32] = bottleneck.nanmedian(values, axis=0)
    return np.nan_to_num(middle, copy=False).round().astype(np.uint16)


def composite(scenes: xr.Dataset) -> xr.Dataset:
    result = xr.Dataset(coords=scenes.drop_vars("time").coords)
    for name, band in scenes.items():
        series = band.data.rechunk({0: -1})
        result[name] = ("y", "x"), da.map_blocks(median, series, drop_axis=0, dtype=np.uint16)
    result["clear_count"] = (scenes["red"] != 0).sum("time", dtype=np.uint8)
    return result


def write(task: Task, cube: xr.Dataset) -> None:
    """The job's composite, or else the cube itself."""
    if "composite" in task.job:
        cube = xr.concat([composite(cube.sel(time=days)) for days in task.periods], "period")
    task.write(cube)
