"""Every reducer on tuned odc-stac's stack. Each works on Landsat's stored integers, 0 missing."""

import os
import tomllib
from functools import partial
from itertools import combinations
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from benchmarks.peers import medians, odc_recipe
from benchmarks.peers.task import SENSORS, Task

_CHUNK = 2048
_STRIP = 2**14  # pixels at a time, so that NumPy's temporaries stay in cache
_LANDSAT = SENSORS["landsat"]
_RED, _NIR = (list(_LANDSAT.assets).index(band) for band in ("red", "nir"))


def mean(stack: np.ndarray) -> np.ndarray:
    count = (stack != 0).sum(axis=1, dtype=np.uint8)
    return (stack.sum(axis=1, dtype=np.uint32) + count // 2) // count.clip(1)


def percentile(stack: np.ndarray, rank: float) -> np.ndarray:
    """By sorting, which is many times as fast as numpy.nanpercentile."""
    passes, count = stack.shape[1], (stack != 0).sum(axis=1, keepdims=True, dtype=np.int16)
    position = np.minimum(passes - count + (count - 1).clip(0) * np.float32(rank / 100), passes - 1)
    lower, ordered = position.astype(np.intp), np.sort(stack, axis=1)
    below, above = (np.take_along_axis(ordered, (lower + n).clip(0, passes - 1), 1) for n in (0, 1))
    return (below + (above - below) * (position - lower) + 0.5)[:, 0]


def greenest(stack: np.ndarray) -> np.ndarray:
    red, nir = stack[[_RED, _NIR]] * np.float32(_LANDSAT.scale) + np.float32(_LANDSAT.offset)
    with np.errstate(divide="ignore", invalid="ignore"):
        ndvi = np.where((red >= 0) & (nir > 0), (nir - red) / (nir + red), -2)
    return _picked(stack, np.where(stack[_RED], ndvi, -3).argmax(axis=0))


def medoid(stack: np.ndarray) -> np.ndarray:
    values, clear = stack.astype(np.float32), stack[_RED] != 0
    totals = np.where(clear, np.float32(0), np.float32(np.inf))
    for one, other in combinations(range(len(clear)), 2):
        step = values[:, one] - values[:, other]
        distance = np.sqrt(np.einsum("bp,bp->p", step, step)) * (clear[one] & clear[other])
        totals[one] += distance
        totals[other] += distance
    return _picked(stack, totals.argmin(axis=0))


def _picked(stack: np.ndarray, passes: np.ndarray) -> np.ndarray:
    return np.take_along_axis(stack, passes[None, None], axis=1)[:, 0]


def _in_strips(reduce, *bands: np.ndarray) -> np.ndarray:
    """From (pass, y, x) for each band to (band, y, x)."""
    flat = [band.reshape(len(band), -1) for band in bands]
    out = np.empty((len(bands), flat[0].shape[1]), np.uint16)
    for at in range(0, out.shape[1], _STRIP):
        out[:, at : at + _STRIP] = reduce(np.stack([band[:, at : at + _STRIP] for band in flat]))
    return out.reshape(len(bands), *bands[0].shape[1:])


def composite(scenes: xr.Dataset, table: dict) -> xr.Dataset:
    if table["reducer"] == "median":
        return medians.composite(scenes)
    ranked = partial(percentile, rank=table.get("percentile"))
    reduce = {"mean": mean, "percentile": ranked, "greenest": greenest, "medoid": medoid}
    series = [band.data.rechunk({0: -1}) for band in scenes.values()]
    reduced = da.map_blocks(
        partial(_in_strips, reduce[table["reducer"]]),
        *series,
        chunks=(len(series), *series[0].chunks[1:]),
        meta=np.empty((0, 0, 0), np.uint16),
    )
    bands = {name: (("y", "x"), band) for name, band in zip(scenes, reduced, strict=True)}
    result = xr.Dataset(bands, scenes.drop_vars("time").coords)
    return result.assign(clear_count=(scenes["red"] != 0).sum("time", dtype=np.uint8))


def _task(job: str) -> Task:
    """Chunks of one size, near the best for odc-stac, so that its threads get equal shares."""
    tables = tomllib.loads(Path(job).read_text())
    (west, _, east, _), pixel = tables["area"]["bounds"], tables["area"]["resolution"]
    side = round((east - west) / pixel)
    chunk = -(-side // -(-side // _CHUNK))
    return Task(tables, Path("out.zarr"), chunk, os.cpu_count())


def write(job: str) -> None:
    """The job's composite or cube."""
    task = _task(job)
    stack = odc_recipe.load(task)
    if table := task.job.get("composite"):
        stack = xr.concat([composite(stack.sel(time=d), table) for d in task.periods], "period")
    task.write(stack)


def means(job: str) -> list:
    """Mean reflectance as (date, band), from floats with NaN for cloud, as open_cube gives."""
    stored = odc_recipe.load(_task(job)).to_dataarray("band")
    values = stored.astype(np.float32).where(stored != 0).mean(["y", "x"])
    return (values * _LANDSAT.scale + _LANDSAT.offset).T.to_numpy().tolist()
