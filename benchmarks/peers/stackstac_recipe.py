"""stackstac as its guides use it: stack, mask with `where`, merge rows, take the `median`."""

import numpy as np
import stackstac
import xarray as xr

from benchmarks.peers.task import Task


def load(task: Task) -> xr.DataArray:
    """The stored values as floats, one time step for each pass, NaN where they are not clear."""
    area, sensor = task.job["area"], task.sensor
    stack = stackstac.stack(
        task.items(),
        assets=[*sensor.assets.values(), sensor.qa],
        epsg=int(area["crs"].removeprefix("EPSG:")),
        bounds=tuple(area["bounds"]),
        resolution=area["resolution"],
        snap_bounds=False,
        xy_coords="center",
        chunksize=task.chunk,
        dtype=np.dtype("float32"),
        fill_value=np.float32("nan"),
        rescale=False,
        properties=False,
        band_coords=False,
    )
    qa = stack.sel(band=sensor.qa, drop=True).fillna(sensor.qa_fill).astype(np.uint16)
    clear = stack.sel(band=list(sensor.assets.values())).where(sensor.is_clear(qa))
    clear = clear.assign_coords(band=list(sensor.assets), time=clear["time"].dt.floor("D"))
    passes: xr.DataArray = clear.groupby("time").map(stackstac.mosaic, reverse=True)
    return passes


def to_stored(values: xr.DataArray, task: Task) -> xr.Dataset:
    return values.fillna(task.sensor.fill).astype(task.sensor.dtype).to_dataset("band")


def main() -> None:
    task = Task.from_command_line()
    cube = load(task).drop_attrs()
    if "composite" in task.job:
        periods = [cube.sel(time=days) for days in task.periods]
        medians = xr.concat([scenes.median("time") for scenes in periods], "period")
        counts = [scenes.sel(band="red", drop=True).count("time") for scenes in periods]
        clear_count = xr.concat(counts, "period").astype(np.uint8)
        task.write(to_stored(medians.round(), task).assign(clear_count=clear_count))
    else:
        task.write(to_stored(cube, task))


if __name__ == "__main__":
    main()
