"""The true ground area of a grid's pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.space import grid as grids
from cropcube.space.windows import Window

_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3  # WGS 84
_SPACING = 10_000  # metres between nodes, over which area is linear to a part in a million
_MOST_NODES = 257
_CHUNK = 4096  # pixels at a time, each with a weight for every node

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Ground:
    """Hectares a pixel on the ellipsoid, at a lattice of pixels. An equal-area grid has one."""

    rows: Floats
    cols: Floats
    hectares: Floats

    @classmethod
    def of(cls, grid: GeoBox, window: Window) -> "Ground":
        """Without a CRS there is no ground, and every pixel has 0."""
        if grid.crs is None:
            return cls(np.zeros(1), np.zeros(1), np.zeros((1, 1)))
        nodes = np.array(window.shape) * grids.pixel_metres(grid) // _SPACING + 3
        down, across = np.minimum(nodes, [_MOST_NODES]).clip(1, window.shape).astype(int)
        rows = np.linspace(window.top, window.bottom - 1, down)
        cols = np.linspace(window.left, window.right - 1, across)
        x, y = np.meshgrid(cols, rows)
        with np.errstate(invalid="ignore"):  # a corner of the grid may be off the globe
            wide = _in_space(grid, x + 1, y + 0.5) - _in_space(grid, x, y + 0.5)
            high = _in_space(grid, x + 0.5, y + 1) - _in_space(grid, x + 0.5, y)
            hectares = np.nan_to_num(np.linalg.norm(np.cross(wide, high), axis=-1)) / 10_000
        if np.ptp(hectares) < 1e-6 * hectares.mean():
            return cls(rows[:1], cols[:1], np.full((1, 1), float(f"{hectares.mean():.7g}")))
        return cls(rows, cols, hectares)

    @property
    def uniform(self) -> float | None:
        return float(self.hectares[0, 0]) if self.hectares.size == 1 else None

    def over(self, window: Window) -> tuple[Floats, Floats]:
        """Two thin matrices whose product is the window's hectares."""
        down = _blend(np.arange(window.top, window.bottom), self.rows)
        across = _blend(np.arange(window.left, window.right), self.cols)
        used = down.any(axis=0)
        return down[:, used], self.hectares[used] @ across.T

    def at(self, rows: NDArray[Any], cols: NDArray[Any]) -> Floats:
        found = np.empty(len(rows))
        for part in (slice(start, start + _CHUNK) for start in range(0, len(rows), _CHUNK)):
            along = _blend(rows[part], self.rows) @ self.hectares
            found[part] = (along * _blend(cols[part], self.cols)).sum(axis=1)
        return found


def _blend(places: NDArray[Any], nodes: Floats) -> Floats:
    """(place, node) weights of linear interpolation between evenly spaced nodes."""
    position = np.interp(places, nodes, np.arange(len(nodes)))
    return np.asarray(np.maximum(0, 1 - np.abs(position[:, None] - np.arange(len(nodes)))))


def _in_space(grid: GeoBox, cols: Any, rows: Any) -> Floats:
    """Metres from the Earth's centre, (..., 3)."""
    lon, lat = np.radians(
        grids.transformer(grids.crs_of(grid), grids.LONLAT).transform(*(grid.affine @ (cols, rows)))
    )
    normal = _RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(lat) ** 2)
    ring, height = normal * np.cos(lat), normal * (1 - _ECCENTRICITY_SQUARED) * np.sin(lat)
    return np.stack([ring * np.cos(lon), ring * np.sin(lon), height], axis=-1)
