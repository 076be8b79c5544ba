"""A class raster to be measured."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from shapely.geometry.base import BaseGeometry

from cropcube.engines.results import StartPool, in_order
from cropcube.errors import InputError
from cropcube.reading.datasets import open_dataset
from cropcube.space import grid as grids
from cropcube.space.windows import Window
from cropcube.store import mosaic
from cropcube.store.cog import MapTags
from cropcube_catalog.access import Access
from cropcube_catalog.paths import AnyPath

_BLOCK = 512
_TILE = 2048


def groups_of(keys: NDArray[Any]) -> list[NDArray[np.intp]]:
    """The places of each key, the least key first."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.unique(keys[order], return_index=True)[1])[1:]


@dataclass(frozen=True)
class ClassMap:
    """It holds class numbers or, if `is_coded`, the codes of its scheme, as CDL does."""

    path: AnyPath
    grid: GeoBox
    tags: MapTags
    is_coded: bool = False
    href: str | None = None  # with `access`, for a map that is read through its catalog
    access: Access | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.tags.classes.names

    @property
    def whole(self) -> Window:
        return Window.whole(grids.shape_of(self.grid))

    @property
    def trained_on(self) -> BaseGeometry:
        """In pixels."""
        return grids.apply(~self.grid.affine, self.tags.trained_on)

    @cached_property
    def files(self) -> dict[Window, str]:
        """The raster, or the tiles of a mosaic: opened directly, they are read side by side."""
        href = self.href or str(self.path)
        return mosaic.files_of(href, self.access) or {self.whole: href}

    def tiles(self, window: Window) -> Iterator[Window]:
        """Cut a window, which may reach past the file, so that each block is decoded once."""
        with open_dataset(next(iter(self.files.values())), self.access) as dataset:
            is_striped = dataset.block_shapes[0][1] >= dataset.width > _TILE
        width = max(self.grid.width, _TILE) if is_striped else _TILE
        height = max(1, _TILE**2 // width)
        for top in range(window.top // height * height, window.bottom, height):
            for left in range(window.left // width * width, window.right, width):
                if part := Window(top, left, top + height, left + width).overlap(window):
                    yield part

    def read(self, window: Window) -> NDArray[np.uint8]:
        """Class numbers, with 0 where nothing is mapped and past the file's edges."""
        classes = np.zeros(window.shape, np.uint8)
        for place, href in self.files.items():
            if part := window.overlap(place):
                with open_dataset(href, self.access) as dataset:
                    values = dataset.read(1, window=part.within(place))
                    classes[part.within(window)] = self._classes(values, dataset.nodata)
        return classes

    def at(
        self, rows: NDArray[Any], cols: NDArray[Any], start_pool: StartPool
    ) -> NDArray[np.uint8]:
        """As `read`, at single pixels. Only the blocks under them are read."""
        classes, groups, tasks = np.zeros(len(rows), np.uint8), [], []
        for place, href in self.files.items():
            y, x, (height, width) = rows - place.top, cols - place.left, place.shape
            found = np.flatnonzero((y >= 0) & (y < height) & (x >= 0) & (x < width))
            for group in self._squares(y[found], x[found], _TILE):
                groups.append(group := found[group])
                tasks.append(partial(self._at, href, y[group], x[group]))
        for group, values in zip(groups, in_order(tasks, start_pool, "look up"), strict=True):
            classes[group] = values
        return classes

    def _at(self, href: str, rows: NDArray[Any], cols: NDArray[Any]) -> NDArray[np.uint8]:
        classes = np.zeros(len(rows), np.uint8)
        with open_dataset(href, self.access) as dataset:
            for group in self._squares(rows, cols, _BLOCK):
                y, x = rows[group], cols[group]
                window = Window(int(y.min()), int(x.min()), int(y.max()) + 1, int(x.max()) + 1)
                values = dataset.read(1, window=window.slices)[y - y.min(), x - x.min()]
                classes[group] = self._classes(values, dataset.nodata)
        return classes

    def _squares(self, rows: NDArray[Any], cols: NDArray[Any], side: int) -> list[NDArray[np.intp]]:
        return groups_of(rows // side * self.grid.width + cols // side)

    def place(self, lonlat: NDArray[np.float64]) -> NDArray[np.float64]:
        """(n, 2) columns and rows of (n, 2) longitudes and latitudes."""
        x, y = grids.transformer(grids.LONLAT, self.crs).transform(*lonlat.T.copy())
        with np.errstate(invalid="ignore"):
            places = np.column_stack(~self.grid.affine @ (x, y))
        return np.where(np.isfinite(places), places, -(2.0**40))

    def pixels_at(self, lonlat: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        cols, rows = np.floor(self.place(lonlat)).astype(np.int64).T
        return rows, cols

    def is_trained_on(self, rows: NDArray[Any], cols: NDArray[Any]) -> NDArray[np.bool_]:
        shapely.prepare(ground := self.trained_on)
        return np.asarray(shapely.intersects_xy(ground, cols + 0.5, rows + 0.5))

    @property
    def crs(self) -> str:
        if self.grid.crs is None:
            raise InputError(f"{self.path} has no CRS, so it lies nowhere; save it with one")
        return grids.crs_of(self.grid)

    def _classes(self, values: NDArray[Any], nodata: float | None) -> NDArray[np.uint8]:
        if self.is_coded:
            return self.tags.classes.encode(values, nodata)
        if nodata or values.dtype.kind == "f":
            values = np.where((values == nodata) | np.isnan(values), 0, values)
        if values.min() < 0 or values.max() > len(self.names):
            raise InputError(
                f"{self.path} holds values outside its classes, 1 to {len(self.names)}"
            )
        return values.astype(np.uint8, copy=False)
