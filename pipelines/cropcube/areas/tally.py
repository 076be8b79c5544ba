"""Counting a map tile by tile: pixels and hectares by class and zone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.areas.class_map import ClassMap
from cropcube.engines.results import StartPool, in_order
from cropcube.errors import InputError
from cropcube.space.area import Area
from cropcube.space.ground import Ground
from cropcube.space.masks import burn, mask_of, outline, polygons_of
from cropcube.space.windows import Window

MOST_PIXELS_BEYOND = 10**10  # of zones, past the edges of the map
_CHUNK = 2**16  # bincount widens its input to 64 bits, and this much stays in cache
_FEW = 64

Read = Callable[[Window], NDArray[np.uint8]]


@dataclass(frozen=True)
class Layer:
    """A second raster to cross the map with. It reads values below `size`.

    `near` gives the reader of one tile, which need not carry what lies elsewhere to its worker.
    """

    near: Callable[[Window], Read]
    size: int


@dataclass(frozen=True, eq=False)
class CountTask:
    map: ClassMap
    other: Read | None
    size: int  # of the other layer
    tile: Window
    piece: BaseGeometry | None  # of the boundary; None is the whole tile
    zones: dict[int, BaseGeometry]  # by number from 1
    ground: Ground

    @property
    def width(self) -> int:
        return (len(self.map.names) + 1) * self.size

    def cells(self) -> NDArray[Any]:
        """For each pixel, zone x `width` + value. Zone 0 is none; one past the last is outside."""
        cells: NDArray[Any] = self.map.read(self.tile)
        kind = np.min_scalar_type((len(self.zones) + 2) * self.width)
        if self.other:
            cells = cells.astype(kind) * kind.type(self.size) + self.other(self.tile)
        if self.zones:
            offsets = burn(list(self.zones.values()), self.tile).astype(kind)
            cells = offsets * kind.type(self.width) + cells
        if self.piece is not None:
            outside = kind.type((len(self.zones) + 1) * self.width)
            cells = np.where(mask_of(self.piece, self.tile), cells, outside)
        return cells

    def __call__(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        cells, bins = self.cells(), (len(self.zones) + 2) * self.width
        pixels, hectares = np.zeros(bins, np.int64), np.zeros(bins)
        down, across = self.ground.over(self.tile)
        step = max(1, max(_CHUNK, bins) // cells.shape[1])
        for top in range(0, len(cells), step):
            part = cells[top : top + step].ravel()
            pixels += _occurrences(part, bins)
            if self.ground.uniform is None:
                hectares += np.bincount(part, (down[top : top + step] @ across).ravel(), bins)
        hectares += pixels * (self.ground.uniform or 0)
        return pixels.reshape(-1, self.width)[:-1], hectares.reshape(-1, self.width)[:-1]


def _occurrences(values: NDArray[Any], bins: int) -> NDArray[np.int64]:
    """Few bins are counted two values at a time, which halves the work."""
    if values.dtype != np.uint8 or bins > _FEW or len(values) % 2:
        return np.bincount(values, minlength=bins)
    pairs = np.bincount(values.view(np.uint16), minlength=256 * bins).reshape(bins, 256)[:, :bins]
    return np.asarray(pairs.sum(axis=0) + pairs.sum(axis=1))


@dataclass(frozen=True, eq=False)
class Tally:
    """`pixels` and `hectares` are (zone, class, the other layer's value).

    Class 0 is unmapped. Zone 0 is ground inside the boundary but in no zone.
    """

    map: ClassMap
    area: Area
    ground: Ground
    pixels: NDArray[np.int64]
    hectares: NDArray[np.float64]
    by_tile: list[tuple[CountTask, NDArray[np.int64]]]


def tally(map: ClassMap, area: Area, start_pool: StartPool, other: Layer | None = None) -> Tally:
    """A pixel counts where its centre is. Ground of the area past the map's edges is unmapped."""
    if area.boundary.area - map.whole.size > MOST_PIXELS_BEYOND:
        raise InputError(
            f"the zones reach over {MOST_PIXELS_BEYOND:,} pixels past {map.path}; clip them to it"
        )
    left, top, right, bottom = area.boundary.bounds
    window = Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
    ground = Ground.of(map.grid, window)
    size = other.size if other else 1
    tasks = [
        CountTask(map, other.near(tile) if other else None, size, tile, piece, zones, ground)
        for tile, piece, zones in _pieces(area, list(map.tiles(window)))
    ]
    shape = (len(area.zones) + 1, len(map.names) + 1, size)
    pixels, hectares, by_tile = np.zeros(shape, np.int64), np.zeros(shape), []
    for task, (counts, sizes) in zip(tasks, in_order(tasks, start_pool, "count"), strict=True):
        pixels[[0, *task.zones]] += counts.reshape(-1, *shape[1:])
        hectares[[0, *task.zones]] += sizes.reshape(-1, *shape[1:])
        by_tile.append((task, counts))
    return Tally(map, area, ground, pixels, hectares, by_tile)


def _pieces(
    area: Area, tiles: list[Window]
) -> Iterator[tuple[Window, BaseGeometry | None, dict[int, BaseGeometry]]]:
    zones = shapely.STRtree(list(area.zones.values()))
    shapely.prepare(area.boundary)
    for tile in tiles:
        box = outline(tile)
        if not area.boundary.intersects(box):
            continue
        # A pixel's margin keeps the cut edges away from every centre that is tested.
        rectangle = (tile.left - 1, tile.top - 1, tile.right + 1, tile.bottom + 1)
        numbers = np.sort(zones.query(box))
        cut = shapely.clip_by_rect(zones.geometries[numbers], *rectangle)
        here = {int(n) + 1: part for n, part in zip(numbers, cut, strict=True) if part.area}
        if area.boundary.covers(box):
            yield tile, None, here
        else:
            yield tile, polygons_of(shapely.clip_by_rect(area.boundary, *rectangle)), here
