"""Independent answers: whole files through rasterio, every pixel projected by itself, and NumPy."""

import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import pyproj
import rasterio

from tests.jobs import KEYS, read_items


class Centres:
    """The x and y of every pixel of an xarray result."""

    def __init__(self, dataset):
        self.x, self.y = np.meshgrid(dataset.x, dataset.y)
        crs = pyproj.CRS(dataset.spatial_ref.attrs["crs_wkt"])

        @cache
        def projected(target):
            if crs == pyproj.CRS(target):
                return self.x, self.y
            return pyproj.Transformer.from_crs(crs, target, always_xy=True).transform(
                self.x, self.y
            )

        self.projected = projected


def sample(path, where, outside):
    with rasterio.open(path) as source:
        at, values = source.transform, source.read(1)
        x, y = where.projected(source.crs.to_wkt())
    rows, cols = np.floor((y - at.f) / at.e).astype(int), np.floor((x - at.c) / at.a).astype(int)
    inside = (rows >= 0) & (rows < values.shape[0]) & (cols >= 0) & (cols < values.shape[1])
    return np.where(inside, values[rows * inside, cols * inside].astype(np.int64), outside)


def landsat_passes(items_path, where):
    """By day, stored values as (band, y, x) with NaN where not clear. The lowest row wins."""
    days = defaultdict(list)
    for item in read_items(items_path):
        days[item["properties"]["datetime"][:10]].append(item)
    passes = {}
    for day, items in sorted(days.items()):
        merged = np.full((6, *where.x.shape), np.nan)
        for item in sorted(items, key=lambda i: i["properties"]["landsat:wrs_row"], reverse=True):
            qa = sample(item["assets"]["qa_pixel"]["href"], where, 1)
            values = np.array([sample(item["assets"][k]["href"], where, 0) for k in KEYS.values()])
            clear = np.where((qa & 0b111111 == 0) & (values != 0), values, np.nan)
            merged = np.where((qa & 1 == 0) & (qa != 0), clear, merged)
        passes[day] = merged
    return passes


def by_period(passes, periods, reduce=np.nanmedian):
    """`reduce` along the passes of each (first, last) pair of ISO days, and the clear counts."""
    shape = next(iter(passes.values())).shape
    values, counts = [], []
    for first, last in periods:
        stack = [np.full(shape, np.nan)] + [v for day, v in passes.items() if first <= day <= last]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            values.append(reduce(np.array(stack), axis=0))
        counts.append(np.isfinite(np.array(stack)[:, 0]).sum(axis=0))
    return np.array(values), np.array(counts)


def stored(dataset, bands=tuple(KEYS)):
    """A store's integers as (period, band, y, x) floats, with NaN for fill."""
    layers = [dataset[band].where(dataset[band] != dataset[band]._FillValue) for band in bands]
    return np.stack(layers, axis=1).astype(float)


def dates(dataset, axis="period"):
    days = (
        dataset[name].values.astype("datetime64[D]").astype(str) for name in (axis, f"{axis}_end")
    )
    return list(zip(*days, strict=True))
