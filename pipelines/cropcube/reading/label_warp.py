"""Classes from another lattice: the one under each centre, or the commonest of finer ones."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.reading import kernels
from cropcube.reading.coarsening import MOST_SOURCE_PIXELS, coarsen, samples_a_side
from cropcube.reading.lattice import IndexMap, Lattice
from cropcube.space import grid as grids
from cropcube.space.windows import Window

_MODE_FROM = 1.5  # target pixels this many times as wide as the labels' take the commonest class


def warp(
    read: Callable[[Window], NDArray[np.uint8]], source: GeoBox, grid: GeoBox, window: Window
) -> NDArray[np.uint8]:
    """A window of `grid`. `read` gives any window of `source`, past its edges too."""
    lattice, rows, cols = Lattice.of(grids.crs_of(source), source.affine)
    ratio = grids.pixel_metres(grid) / grids.pixel_metres(source)
    factor = samples_a_side(ratio) if ratio >= _MODE_FROM else 1
    classes = np.empty(window.shape, np.uint8)
    for part in window.split(MOST_SOURCE_PIXELS / max(factor, math.ceil(ratio)) ** 2):
        index_map = IndexMap(grids.finer(grid, factor), part.scaled(factor), lattice)
        canvas = read(index_map.canvas.shifted(rows, cols)).astype(np.uint16)
        samples = np.zeros(part.size * factor**2, np.uint16)
        kernels.gather(index_map.index, np.array([[0, len(samples)]], np.uint32), canvas, samples)
        if factor > 1:
            samples = coarsen(samples, part.shape, factor, categorical=True)
        classes[part.within(window)] = samples.reshape(part.shape)
    return classes
