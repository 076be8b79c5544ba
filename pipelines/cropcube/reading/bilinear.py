"""Bilinear sampling. Values are masked first; quality and classes are never interpolated."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from cropcube.compiled import LANES, compiled, prefetch
from cropcube.reading.kernels import PIXELS_AHEAD, ROWS_AHEAD, Index, Keys, Runs
from cropcube.reading.lattice import Floats, Lattice
from cropcube.reading.sampler import INDEX_MAPS, Sampler, Selection
from cropcube.space.windows import Window
from cropcube_catalog.scenes import Scene

_CHUNK = 256  # pixels whose neighbours are collected, and then weighed together

Shares = NDArray[np.float32]


@dataclass(frozen=True)
class _Squares:
    """The four source pixels around each target pixel, on one lattice."""

    corners: Index  # the upper left ones
    down: Shares  # the weight of the lower two; 0.5 or more if the nearest is one of them
    across: Shares
    native: Sampler  # of the canvas itself
    clear: dict[tuple[str, str], Runs] = field(default_factory=dict)

    def clear_runs(self, scene: Scene, quality: str) -> Runs:
        """A scene's clear pixels on the canvas, found once for all its bands."""
        if (scene.id, quality) not in self.clear:
            ((_, found),) = self.native.select([(scene,)], quality)
            self.clear[scene.id, quality] = found[0].runs if found else np.empty((0, 2), np.uint32)
        return self.clear[scene.id, quality]


class BilinearSampler(Sampler):
    """Selects as the nearest neighbour does, then interpolates among clear source pixels."""

    _reach = 1

    @cached_property
    def _squares(self) -> LRUCache[Lattice, _Squares]:
        return LRUCache(INDEX_MAPS)

    def _sample(
        self, selection: Selection, name: str, lattice: Lattice, canvas: Keys, out: Keys
    ) -> None:
        band = self.product.bands[name]
        if band.categorical or self.index_map(lattice).is_aligned:
            super()._sample(selection, name, lattice, canvas, out)
            return
        if lattice not in self._squares:
            self._squares[lattice] = self._squares_on(lattice)
        squares = self._squares[lattice]
        if band.quality:
            _keep(squares.clear_runs(selection.scene, band.quality), canvas.ravel())
        _blend(squares.corners, squares.down, squares.across, selection.runs, canvas, out)

    def _squares_on(self, lattice: Lattice) -> _Squares:
        index_map = self.index_map(lattice)
        frame, corners = index_map.canvas, index_map.index.copy()
        down, across = np.empty((2, self.window.size), np.float32)
        canvas = (frame.top, frame.left, frame.shape[1])
        for part, (rows, cols) in index_map.strips():
            _surround(rows, cols, canvas, corners[part], down[part], across[part])
        native = Sampler(lattice.grid(frame), Window.whole(frame.shape), self.product, self.access)
        return _Squares(corners, down, across, native)


@compiled
def _surround(
    rows: Floats,
    cols: Floats,
    canvas: tuple[int, int, int],
    index: Index,
    down: Shares,
    across: Shares,
) -> None:
    """Move `index` from the nearest pixels to the corners. `canvas` is its top, left and width."""
    top, left, width = canvas
    for at in range(len(index)):
        row = np.floor((index[at] + 0.5) / width)
        below, right = (
            rows[at] - (row + top + 0.5),
            cols[at] - (index[at] - row * width + left + 0.5),
        )
        # An interpolated position may stray into the next pixel, but the exact nearest one rules.
        down[at] = max(below + 1, 0.5) if below < 0 else min(below, 0.5 - 2**-24)
        across[at] = max(right + 1, 0.5) if right < 0 else min(right, 0.5 - 2**-24)
        index[at] -= (below < 0) * width + (right < 0)


@compiled
def _keep(runs: Runs, keys: Keys) -> None:
    """Erase the keys between the runs."""
    start = np.uint64(0)
    for run in range(len(runs) + 1):
        for at in range(start, np.uint64(runs[run, 0] if run < len(runs) else len(keys))):
            keys[at] = 0
        if run < len(runs):
            start = np.uint64(runs[run, 1])


@compiled
def _blend(
    corners: Index, down: Shares, across: Shares, runs: Runs, canvas: Keys, out: Keys
) -> None:
    """Interpolate over the neighbours that have a key, where the nearest one has."""
    keys, width = canvas.ravel(), np.uint64(canvas.shape[1])
    one, half, whole = np.uint64(1), np.float32(0.5), np.float32(1)
    upper, lower = np.empty(_CHUNK, np.uint32), np.empty(_CHUNK, np.uint32)  # two keys in each
    for run in range(len(runs)):
        for start in range(runs[run, 0], runs[run, 1], _CHUNK):
            part = corners[start : min(start + _CHUNK, runs[run, 1])]
            for at in range(0, len(part), LANES):
                prefetch(keys, part[at] + (ROWS_AHEAD + 1) * canvas.shape[1])
                prefetch(corners, start + at + PIXELS_AHEAD)
                prefetch(down, start + at + PIXELS_AHEAD)
                prefetch(across, start + at + PIXELS_AHEAD)
                prefetch(out, start + at + PIXELS_AHEAD)
            for at in range(len(part)):
                corner = np.uint64(part[at])
                upper[at] = keys[corner] | keys[corner + one] << 16
                lower[at] = keys[corner + width] | keys[corner + width + one] << 16
            ys, xs, target = down[start:], across[start:], out[start:]
            for at in range(len(part)):
                y, x = ys[at], xs[at]
                a, b = np.float32(np.uint16(upper[at])), np.float32(np.uint16(upper[at] >> 16))
                c, d = np.float32(np.uint16(lower[at])), np.float32(np.uint16(lower[at] >> 16))
                wa, wb = (whole - y) * (whole - x) * min(a, whole), (whole - y) * x * min(b, whole)
                wc, wd = y * (whole - x) * min(c, whole), y * x * min(d, whole)
                nearest = (a if x < half else b) if y < half else (c if x < half else d)
                # Differences from the nearest lose less to float32 than the keys would.
                change = (
                    (a - nearest) * wa
                    + (b - nearest) * wb
                    + (c - nearest) * wc
                    + (d - nearest) * wd
                )
                value = np.int32(nearest) + np.int32(np.floor(change / (wa + wb + wc + wd) + half))
                target[at] = np.uint16(value) if nearest else np.uint16(0)
