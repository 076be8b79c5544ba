"""An area of a job, laid on its grid."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError
from cropcube.space import grid as grids
from cropcube.space.boundary import Boundary
from cropcube.space.masks import cut_into_tiles, outline, polygons_of
from cropcube.space.windows import Window

# Imagery reaches this many pixels past a boundary, so that networks see context at its edge.
MARGIN = 128
_WIDEST_MARGIN = 64_000  # metres; it keeps the margin of a very coarse grid on the globe
_MOST_VERTICES = 10_000  # buffering a ragged coast takes far longer than in proportion
SAMPLE_BLOCK = 512


@dataclass(frozen=True)
class Area:
    """All geometry is in the grid's (column, row) coordinates."""

    grid: GeoBox
    boundary: BaseGeometry
    covered: BaseGeometry  # the boundary and its margin
    zones: dict[str, BaseGeometry] = field(default_factory=dict)

    @classmethod
    def of_grid(cls, grid: GeoBox) -> "Area":
        whole = outline(Window.whole(grids.shape_of(grid)))
        return cls(grid, whole, whole)

    @classmethod
    def of_boundary(cls, boundary: Boundary, crs: str, resolution: float, margin: int) -> "Area":
        on_map = grids.reproject(boundary.geometry, boundary.crs, crs)
        margin = min(margin, int(_WIDEST_MARGIN / (resolution * grids.metres_a_unit(crs))))
        pad = np.array([-1, -1, 1, 1]) * margin * resolution
        grid = grids.snapped_grid(tuple(on_map.bounds + pad), crs, resolution)

        def laid(geometry: BaseGeometry) -> BaseGeometry:
            return polygons_of(shapely.make_valid(grids.to_pixels(geometry, boundary.crs, grid)))

        pixels = laid(boundary.geometry)
        zones = {name: laid(zone) for name, zone in boundary.zones.items()}
        covered = _widened(pixels, margin) if margin else pixels
        return cls(grid, pixels, covered, zones)

    def sampled(self, blocks: int) -> "Area":
        """A fixed random choice of squares, each at least half inside the boundary."""
        pieces = cut_into_tiles(self.boundary, grids.shape_of(self.grid), SAMPLE_BLOCK)
        squares = [outline(tile) if piece is None else piece for tile, piece in pieces.items()]
        squares = [square for square in squares if square.area >= SAMPLE_BLOCK**2 / 2]
        if len(squares) < blocks:
            raise InputError(
                f"the area holds only {len(squares)} blocks of {SAMPLE_BLOCK} pixels; "
                "lower `sample` or remove it"
            )
        order = np.random.default_rng(0).permutation(len(squares))
        chosen = shapely.union_all([squares[index] for index in order[:blocks]])
        return Area(self.grid, chosen, chosen, self.zones)

    @cached_property
    def lonlat(self) -> BaseGeometry:
        """The boundary in longitude and latitude."""
        return shapely.make_valid(grids.to_lonlat(self.boundary, self.grid))

    @cached_property
    def covered_lonlat(self) -> BaseGeometry:
        return shapely.make_valid(grids.to_lonlat(self.covered, self.grid))


def _widened(pixels: BaseGeometry, margin: int) -> BaseGeometry:
    """A very detailed boundary is smoothed first, and gets up to a quarter more margin."""
    if shapely.get_num_coordinates(pixels) <= _MOST_VERTICES:
        return pixels.simplify(2).buffer(margin, quad_segs=4)
    return pixels.simplify(margin / 8).buffer(margin * 9 / 8, quad_segs=4)
