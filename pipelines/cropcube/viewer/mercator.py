"""A Web Mercator tile's pixels, taken from the nearest pixels of any grid.

GDAL's warper takes longer to set up than to fill a tile, so the positions are worked out here.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio import DatasetReader
from rasterio.windows import Window as Span

from cropcube.space.grid import transformer
from cropcube.space.windows import Window

SIZE = 256
_MERCATOR = "EPSG:3857"
_WORLD = 2 * math.pi * 6378137  # metres
_CENTRES = np.linspace(0.5, SIZE - 0.5, SIZE)
_NODES = np.linspace(0, SIZE, 17)
_WEIGHTS = np.array([np.interp(_CENTRES, _NODES, node) for node in np.eye(len(_NODES))])
_MOST_BEND = 0.01  # of the step between nodes, at which interpolation errs by 1/50 of a pixel
_MOST_SIDE = 4 * SIZE  # of what is read for one tile

Floats = NDArray[np.float64]
Masked = np.ma.MaskedArray[Any, Any]


@dataclass(frozen=True)
class Tile:
    x: int
    y: int
    z: int


@dataclass(frozen=True, eq=False)
class View:
    """Where a tile's pixels lie on a grid. Those outside it have the place of one inside."""

    rows: Floats
    columns: Floats
    inside: NDArray[np.bool_]
    stride: float  # the grid's pixels to one of the tile's

    @classmethod
    def of(cls, tile: Tile, crs: str, transform: Affine, shape: tuple[int, int]) -> Self | None:
        """None if the tile misses the grid."""
        nodes = _projected(tile, _NODES, crs, transform)
        step = np.hypot(*np.diff(nodes, axis=2)).min()
        bend = np.max([np.abs(np.diff(nodes, 2, axis)).max() for axis in (1, 2)])
        is_smooth = bend < _MOST_BEND * step
        places = (
            _WEIGHTS.T @ nodes @ _WEIGHTS
            if is_smooth
            else _projected(tile, _CENTRES, crs, transform)
        )
        rows, columns = places
        inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
        if not inside.any():
            return None
        row, column = divmod(int(inside.argmax()), SIZE)
        stride = np.hypot(*(places[:, row, column] - places[:, row, column ^ 1]))
        np.copyto(places, places[:, row, column, None, None].copy(), where=~inside)
        return cls(rows, columns, inside, float(np.nan_to_num(stride)))

    def window(self, down: float = 1, across: float = 1) -> Window:
        """The pixels under the tile, where each is so many of the grid's."""
        rows, columns = self.rows, self.columns
        top, left = int(rows.min() / down), int(columns.min() / across)
        return Window(top, left, int(rows.max() / down) + 1, int(columns.max() / across) + 1)

    def take(self, values: Masked, window: Window, down: float = 1, across: float = 1) -> Masked:
        """The tile as (band, y, x), from the values of that window."""
        index = ((self.rows / down).astype(np.intp) - window.top) * window.shape[1]
        index += (self.columns / across).astype(np.intp) - window.left
        data, missing = (
            each.reshape(len(each), -1).take(index, axis=1)
            for each in (values.data, np.ma.getmaskarray(values))
        )
        return np.ma.MaskedArray(data, missing | ~self.inside)

    def read(self, dataset: DatasetReader, bands: tuple[int, ...]) -> Masked:
        """From the coarsest halving of the file that is as fine as the tile: its overview."""
        least = max(self.stride, 2 * max(self.window().shape) / _MOST_SIDE, 1)
        factor = 2 ** int(math.log2(least))
        down, across = (size / math.ceil(size / factor) for size in dataset.shape)
        window = self.window(down, across)
        height, width = window.shape
        span = Span(window.left * across, window.top * down, width * across, height * down)
        shape = len(bands), height, width
        values = dataset.read(bands, window=span, out_shape=shape, masked=True)
        return self.take(values, window, down, across)


def _projected(tile: Tile, steps: Floats, crs: str, transform: Affine) -> Floats:
    """The grid's (row, column) at these places across and down the tile, or NaN."""
    side = _WORLD / 2**tile.z
    east, south = ((number + steps / SIZE) * side - _WORLD / 2 for number in (tile.x, tile.y))
    wanted, projection = np.meshgrid(east, -south), transformer(_MERCATOR, crs)
    x, y = projection.transform(*wanted)
    # A projection may fold the far side of the globe onto the near one.
    back = projection.transform(x, y, direction="INVERSE")
    is_true = np.hypot(*np.subtract(back, wanted)) < max(side / SIZE, 100)
    column, row = ~transform @ (np.where(is_true, x, np.nan), np.where(is_true, y, np.nan))
    return np.array([row, column])
