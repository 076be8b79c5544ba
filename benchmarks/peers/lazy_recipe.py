"""lazycogs, tuned as odc-stac is. It runs in an environment of its own, on Python 3.12."""

from typing import Any
from urllib.parse import urljoin

import lazycogs
import numpy as np
import xarray as xr
from arro3.core import Array, DataType, Table
from obstore.store import HTTPStore

from benchmarks.peers.medians import write
from benchmarks.peers.task import Task


class Items:
    """Answers lazycogs's searches from memory: its DuckDB would download an extension."""

    def __init__(self, task: Task) -> None:
        self._items = [item.to_dict() for item in task.items()]
        for asset in (asset for item in self._items for asset in item["assets"].values()):
            asset["href"] = urljoin("file:", asset["href"])

    def search(self, _: str, bbox: list[float], datetime: str | None, **__: Any) -> list[dict]:
        west, south, east, north = bbox
        return [
            item
            for item in self._items
            if item["properties"]["datetime"].startswith((datetime or "")[:10])
            and max(west, item["bbox"][0]) <= min(east, item["bbox"][2])
            and max(south, item["bbox"][1]) <= min(north, item["bbox"][3])
        ]

    def search_to_arrow(self, path: str, **query: Any) -> Table:
        times = [item["properties"]["datetime"] for item in self.search(path, **query)]
        return Table.from_pydict({"datetime": Array(times, DataType.string())})


class FirstWithData(lazycogs.FirstMethod):
    """Landsat's QA has a fill of its own, 1. Opened with the bands, it shares their warp."""

    def feed(self, values: np.ma.MaskedArray) -> None:
        super().feed(np.ma.MaskedArray(values.data, values.data <= 1))


def load(task: Task) -> xr.Dataset:
    """The stored values, one time step for each pass, with fill where they are not clear."""
    area, sensor = task.job["area"], task.sensor
    root = urljoin(task.job["imagery"]["catalog"], "/")
    store = HTTPStore(root, client_options={"allow_http": True}) if root != "/" else None
    stack = lazycogs.open(
        "items",
        store=store,
        duckdb_client=Items(task),
        bbox=tuple(area["bounds"]),
        crs=area["crs"],
        resolution=area["resolution"],
        bands=[*sensor.assets.values(), sensor.qa],
        nodata=sensor.fill,
        mosaic_method=FirstWithData,
        chunks={"band": -1, "time": 1, "y": task.chunk, "x": task.chunk},
    )
    axes = {axis: stack[axis].to_numpy() for axis in stack.dims}
    scenes = xr.DataArray(stack.data, axes).to_dataset("band")
    clear, fill = sensor.is_clear(scenes[sensor.qa]), np.dtype(sensor.dtype).type(sensor.fill)
    return xr.Dataset({name: scenes[key].where(clear, fill) for name, key in sensor.assets.items()})


if __name__ == "__main__":
    task = Task.from_command_line()
    write(task, load(task))
