"""odc-stac, tuned: integers until the last moment, and bottleneck's median on each chunk."""

import bottleneck
import dask.array as da
import numpy as np
import odc.stac
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from benchmarks.peers.task import Task


def load(task: Task) -> xr.Dataset:
    """The stored values, one time step for each pass, with fill where they are not clear."""
    area, sensor = task.job["area"], task.sensor
    (west, south, east, north), pixel = area["bounds"], area["resolution"]
    shape = round((north - south) / pixel), round((east - west) / pixel)
    # MODIS items do not declare their fill values.
    fills = {"*": {"data_type": sensor.dtype, "nodata": sensor.fill}}
    fills[sensor.qa] = {"data_type": "uint16", "nodata": sensor.qa_fill}
    scenes = odc.stac.load(
        task.items(),
        [*sensor.assets.values(), sensor.qa],
        geobox=GeoBox(shape, Affine(pixel, 0, west, 0, -pixel, north), area["crs"]),
        groupby="solar_day",
        chunks={"time": 1, "y": task.chunk, "x": task.chunk},
        stac_cfg={"*": {"assets": fills}},
    )
    clear = sensor.is_clear(scenes[sensor.qa])
    fill = np.dtype(sensor.dtype).type(sensor.fill)
    return xr.Dataset({name: scenes[key].where(clear, fill) for name, key in sensor.assets.items()})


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


def main() -> None:
    task = Task.from_command_line()
    cube = load(task)
    if "composite" in task.job:
        task.write(xr.concat([composite(cube.sel(time=days)) for days in task.periods], "period"))
    else:
        task.write(cube)


if __name__ == "__main__":
    main()
