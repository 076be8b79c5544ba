"""Which source pixel lies under each pixel of a target window.

Files that differ only by a whole number of pixels share a lattice, and so share one index map:
in practice every band and date of one UTM zone.
"""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError
from cropcube.reading import kernels
from cropcube.space.grid import crs_of, transformer
from cropcube.space.windows import Window

_STEP = 16  # target pixels between the points that are projected exactly
_STRIP = 32  # rows interpolated at a time, to stay in the cache
_NUDGE = 1e-8  # a centre exactly on an edge belongs to the pixel after it, as in GDAL
_MAX_CANVAS_PIXELS = 2**28

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Lattice:
    crs: str
    to_pixels: Affine

    @classmethod
    def of(cls, crs: str, transform: Affine) -> tuple["Lattice", int, int]:
        """A file's lattice, and the row and column of the lattice's origin in the file."""
        a, b, col, d, e, row = (~transform)[:6]
        rows, cols = math.floor(row + _NUDGE), math.floor(col + _NUDGE)
        return cls(crs, Affine(a, b, round(col - cols, 9), d, e, round(row - rows, 9))), rows, cols

    def grid(self, window: Window) -> GeoBox:
        corner = Affine.translation(window.left, window.top)
        return GeoBox(window.shape, ~self.to_pixels @ corner, self.crs)


def _through(t: Affine, x: NDArray[Any], y: NDArray[Any]) -> tuple[Floats, Floats]:
    return x * t.a + y * t.b + t.c, x * t.d + y * t.e + t.f


class IndexMap:
    """Nearest-neighbour lookup from a window of `grid` into `canvas`, a window of `lattice`.

    Positions are interpolated between exact nodes, and projected exactly wherever interpolation
    could have picked another pixel. So the result is exact, whatever the window.
    """

    def __init__(self, grid: GeoBox, window: Window, lattice: Lattice) -> None:
        self._grid, self._window, self._lattice = grid, window, lattice
        # Nodes sit on the whole grid's multiples of _STEP, with a spare one for the curvature.
        node_rows = np.arange(window.top // _STEP, window.bottom // _STEP + 3) * _STEP
        node_cols = np.arange(window.left // _STEP, window.right // _STEP + 3) * _STEP
        self._nodes = self._exact(*np.meshgrid(node_rows, node_cols, indexing="ij"))
        if not np.isfinite(self._nodes).all():
            raise InputError("the grid reaches outside the area that the file's CRS can show")
        # Linear interpolation errs by an eighth of the second difference; allow for twice that.
        bends = [sum(abs(np.diff(n, 2, axis)).max() for axis in (0, 1)) for n in self._nodes]
        self._doubt = float(max(bends) / 4 + _NUDGE / 10)
        # How far a piece of a row may bend away from the line between its ends, in source pixels.
        self.sag = math.ceil(self._doubt * (kernels.PIECE / _STEP) ** 2 - 1e-6)
        shifts = self._nodes - np.meshgrid(node_rows + 0.5, node_cols + 0.5, indexing="ij")
        shift = shifts[:, :1, :1].round()
        self.is_aligned = bool(abs(shifts - shift).max() < 1e-5)
        """Whether the window's pixels are the lattice's own. The canvas is then just those."""
        self.canvas = (
            window.shifted(*shift.ravel().astype(int).tolist())
            if self.is_aligned
            else self._bounds()
        )
        if self.canvas.size > _MAX_CANVAS_PIXELS:
            raise InputError("the file's pixels are far smaller than its product's `resolution`")
        self.index = self._index()

    def gather(self, runs: kernels.Runs, canvas: kernels.Keys, out: kernels.Keys) -> None:
        """Copy the keys under the runs into the flat window `out`."""
        if self.is_aligned:
            kernels.copy_runs(runs, canvas.ravel(), out)
        else:
            kernels.gather(self.index, runs, canvas, out)

    def _bounds(self) -> Window:
        window = self._window
        edges = [
            self._interpolated(edge)
            for edge in (
                Window(window.top, window.left, window.top + 1, window.right),
                Window(window.bottom - 1, window.left, window.bottom, window.right),
                Window(window.top, window.left, window.bottom, window.left + 1),
                Window(window.top, window.right - 1, window.bottom, window.right),
            )
        ]
        rim, pad = np.concatenate(edges, axis=1), 2 + self._doubt
        top, left = np.floor(rim.min(axis=1) - pad).astype(int).tolist()
        bottom, right = np.ceil(rim.max(axis=1) + pad).astype(int).tolist()
        return Window(top, left, bottom, right)

    def _index(self) -> kernels.Index:
        window, canvas = self._window, (self.canvas.top, self.canvas.left, self.canvas.shape[1])
        if self.is_aligned:
            return np.arange(window.size, dtype=np.uint32)
        width = window.shape[1]
        index, doubtful = np.empty(window.size, np.uint32), np.empty(window.size, bool)
        for part, (rows, cols) in self.strips():
            kernels.pack(rows, cols, canvas, self._doubt, index[part], doubtful[part])
        redo = np.flatnonzero(doubtful)
        rows, cols = self._exact(redo // width + window.top, redo % width + window.left)
        exact = np.empty(len(redo), np.uint32)
        kernels.pack(rows, cols, canvas, 0.0, exact, doubtful[: len(redo)])
        index[redo] = exact
        return index

    def strips(self) -> Iterator[tuple[slice, Floats]]:
        """Parts of the flat window, with their interpolated rows and columns on the lattice."""
        window, width = self._window, self._window.shape[1]
        for top in range(window.top, window.bottom, _STRIP):
            strip = Window(top, window.left, min(top + _STRIP, window.bottom), window.right)
            part = slice((top - window.top) * width, (strip.bottom - window.top) * width)
            yield part, self._interpolated(strip)

    def _exact(self, rows: NDArray[np.int64], cols: NDArray[np.int64]) -> Floats:
        x, y = _through(self._grid.affine, cols + 0.5, rows + 0.5)
        if self._lattice.crs != crs_of(self._grid):
            x, y = transformer(crs_of(self._grid), self._lattice.crs).transform(x, y)
        with np.errstate(invalid="ignore"):
            across, down = _through(self._lattice.to_pixels, x, y)
        return np.stack([down + _NUDGE, across + _NUDGE])

    def _interpolated(self, part: Window) -> Floats:
        top = part.top - self._window.top // _STEP * _STEP
        left = part.left - self._window.left // _STEP * _STEP
        positions = np.empty((2, *part.shape))
        for nodes, out in zip(self._nodes, positions, strict=True):
            kernels.expand(nodes, _STEP, top, left, out)
        return positions.reshape(2, -1)


@cached(LRUCache(2**25, lambda found: found.index.nbytes), lock=threading.Lock())
def shared_index_map(grid: GeoBox, window: Window, lattice: Lattice) -> IndexMap:
    """`open_cube` reads a window once for each pass, and a job once for each product and year."""
    return IndexMap(grid, window, lattice)
