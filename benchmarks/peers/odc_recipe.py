"""odc-stac, tuned: integers until the last moment, and bottleneck's median on each chunk."""

import numpy as np
import odc.stac
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox

from benchmarks.peers.medians import write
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


if __name__ == "__main__":
    task = Task.from_command_line()
    write(task, load(task))
