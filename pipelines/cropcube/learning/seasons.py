"""The season at each place of an image, and the image as a model would see it in its own."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from cropcube.engines.results import StartPool, results_of
from cropcube.errors import InputError
from cropcube.reading.images import Image
from cropcube.space.area import Area
from cropcube.space.grid import pixel_metres, shape_of
from cropcube.space.masks import cut_into_tiles
from cropcube.space.windows import Window
from cropcube.store import formats
from cropcube_catalog.paths import AnyPath
from cropcube_models.domain import changes_in
from cropcube_models.pixels import Pixels
from cropcube_models.season import DAYS, MIN_PERIODS, MIN_PIXELS, Floats, Season
from cropcube_models.spec import ModelSpec

Align = Literal["off", "shift", "stretch"]

SEASON = "season.json"
NO_SEASON = "Too few pixels show an annual crop to date the season, so it was not aligned."
_CELL = 1024  # pixels
_EVERY = 8  # one pixel in this many, each way, is looked at
_SMOOTHING = 50_000  # metres: the standard deviation of the weights on neighbouring cells


def is_wanted(align: str, spec: ModelSpec) -> bool:
    """Raises InputError if the model cannot be aligned to."""
    if align not in get_args(Align):
        raise InputError(f"there is no alignment {align!r}; choose off, shift or stretch")
    if align != "off" and not (spec.domain and spec.domain.season):
        raise InputError(
            f"the model has no season to align to: that takes red and nir in {MIN_PERIODS} periods "
            f"or more, and {MIN_PIXELS} training pixels of summer crops; turn align off"
        )
    return align != "off"


def positions(spec: ModelSpec, found: Season, align: str) -> Floats:
    """The fractional periods at which imagery of the season `found` looks like the model's."""
    assert spec.domain and spec.domain.season
    days = spec.inputs.days
    theirs = spec.domain.season.days_in(found, days, stretch=align == "stretch")
    return np.interp(theirs, days, np.arange(len(days)))


@dataclass(frozen=True)
class _CountTask:
    image: Image
    spec: ModelSpec
    cell: Window

    def __call__(self) -> NDArray[np.int64] | None:
        rows, columns = (np.indices(self.cell.shape)[:, ::_EVERY, ::_EVERY]).reshape(2, -1)
        return changes_in(self.image.read(self.cell).series(rows, columns), self.spec.inputs)


@dataclass(frozen=True)
class Alignment:
    """`path` keeps the season of each cell of the image with that `identity`."""

    path: AnyPath
    align: str
    identity: str

    def measure(self, image: Image, area: Area, spec: ModelSpec, start_pool: StartPool) -> bool:
        """Whether a season was found. A cell with few crops takes that of the whole area."""
        if record := formats.SEASON.made_from(self.path, self.identity):
            return record["cells"] is not None
        from scipy.ndimage import gaussian_filter

        shape = shape_of(area.grid)
        tasks = [
            _CountTask(image, spec, cell) for cell in cut_into_tiles(area.covered, shape, _CELL)
        ]
        counts = np.zeros((*(-(-side // _CELL) for side in shape), 2, DAYS), np.float32)
        with start_pool() as pool:
            for task, result in results_of(pool, tasks, "season", "season"):
                counts[task.cell.top // _CELL, task.cell.left // _CELL] = result
        whole, cells = counts.sum(axis=(0, 1), dtype=float), None
        if Season.of(whole):
            sigma = _SMOOTHING / (_CELL * (pixel_metres(area.grid) if area.grid.crs else 30))
            counts = gaussian_filter(counts, min(sigma, max(counts.shape[:2])), axes=(0, 1))
            counts += 2 * MIN_PIXELS * whole / whole.sum(axis=1, keepdims=True)
            # In whole days, so that a new scene changes few cells, and few tiles are mapped again.
            days = [[list(vars(Season.of(cell)).values()) for cell in row] for row in counts]
            cells = np.rint(days).tolist()
        record = {"fingerprint": self.identity, "cell": _CELL, "cells": cells}
        formats.SEASON.write(self.path, record)
        return cells is not None

    def marks(self) -> Callable[[Window], object]:
        """What tells that a window's alignment has changed. Until it is measured, all has."""
        if (record := formats.SEASON.made_from(self.path, self.identity)) is None:
            return lambda _: self.identity
        cells = np.array(record["cells"] or [[]])

        def near(window: Window) -> object:
            rows, columns = (
                slice(max(span.start // _CELL - 1, 0), span.stop // _CELL + 2)
                for span in window.slices
            )
            return self.align, cells[rows, columns].tolist()

        return near

    def apply(self, pixels: Pixels, window: Window, spec: ModelSpec) -> Pixels:
        """The pixels of a window, aligned by seasons interpolated between the cells' centres."""
        from cropcube_models.inference.alignment import aligned

        if (cells := _cells(self.path, self.identity)) is None:
            return pixels

        def at(row: float, column: float) -> Floats:
            down, across = (
                (1 - np.abs(np.clip(place / _CELL - 0.5, 0, size - 1) - np.arange(size))).clip(0)
                for place, size in zip((row, column), cells.shape[1:], strict=True)
            )
            return positions(spec, Season(*(down @ cells @ across)), self.align)

        return aligned(pixels, (window.top, window.left), at)


@lru_cache(maxsize=4)
def _cells(path: AnyPath, identity: str) -> NDArray[Any] | None:
    """Green-up and dry-down as (2, row, column)."""
    cells = json.loads(path.read_bytes())["cells"]
    return None if cells is None else np.moveaxis(np.array(cells), -1, 0)
