"""Choosing a grid, and moving geometry to and from its pixels."""

import math
from functools import lru_cache
from typing import TypeVar

import numpy as np
import pyproj
import shapely
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from shapely.affinity import affine_transform
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError

LONLAT = "EPSG:4326"
MAX_SIDE = 1_000_000
MAX_PIXELS = 200 * 10**9  # the conterminous US at 10 m has 140 billion
_METRES_A_DEGREE = 111_320.0
# Equal-area projections, each with a box (west, south, east, north). The first that holds an
# area's centre is its default: CDL's Albers, then GLANCE's for each continent.
_DEFAULT_CRS = (
    ("EPSG:5070", (-125, 24.4, -66.8, 49.5)),
    ("EPSG:10601", (-180, -90, -100, 0)),  # Oceania
    ("EPSG:10603", (-100, -90, -28, 7.5)),  # South America
    ("EPSG:10603", (-77.5, 7.5, -28, 12.5)),
    ("EPSG:10598", (-180, 0, -28, 90)),  # North America
    ("EPSG:10592", (-28, -90, 60, 12.5)),  # Africa
    ("EPSG:10592", (-28, 12.5, 34.3, 35)),
    ("EPSG:10592", (-1, 35, 11.5, 37.5)),
    ("EPSG:10596", (-28, 35, 27, 90)),  # Europe
    ("EPSG:10596", (27, 42, 60, 90)),
    ("EPSG:10601", (60, -90, 180, -11)),
    ("EPSG:10601", (141, -11, 180, 15)),
    ("EPSG:10594", (-180, -90, 180, 90)),  # Asia
)

Bounds = tuple[float, float, float, float]
Shape = TypeVar("Shape", BaseGeometry, NDArray[np.object_])


@lru_cache(maxsize=256)
def transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@lru_cache(maxsize=256)
def metres_a_unit(crs: str) -> float:
    parsed = pyproj.CRS(crs)
    return _METRES_A_DEGREE if parsed.is_geographic else parsed.axis_info[0].unit_conversion_factor


def crs_of(grid: GeoBox) -> str:
    return str(grid.crs)


def shape_of(grid: GeoBox) -> tuple[int, int]:
    return grid.height, grid.width


def pixel_metres(grid: GeoBox) -> float:
    """The side of a pixel in metres; on a grid of degrees, its size at the equator."""
    return math.sqrt(abs(grid.affine.determinant)) * metres_a_unit(crs_of(grid))


def reproject(geometry: Shape, source: str, target: str, step: float = 2000) -> Shape:
    """Move geometry, with vertices every `step` metres so that long edges bend as they should."""
    dense = shapely.segmentize(geometry, step / metres_a_unit(source))
    project = transformer(source, target).transform
    return shapely.transform(dense, lambda points: np.column_stack(project(*points.T)))


def apply(transform: Affine, geometry: BaseGeometry) -> BaseGeometry:
    return affine_transform(geometry, transform.to_shapely())


def to_pixels(geometry: BaseGeometry, crs: str, grid: GeoBox) -> BaseGeometry:
    """A geometry in the grid's (column, row) coordinates."""
    on_grid = geometry if crs == crs_of(grid) else reproject(geometry, crs, crs_of(grid))
    return apply(~grid.affine, on_grid)


def to_lonlat(pixels: BaseGeometry, grid: GeoBox) -> BaseGeometry:
    return reproject(apply(grid.affine, pixels), crs_of(grid), LONLAT)


def default_crs(lonlat: BaseGeometry) -> str:
    """CDL's Albers in the conterminous US, and elsewhere the continent's GLANCE projection."""
    return next(crs for crs, box in _DEFAULT_CRS if shapely.box(*box).intersects(lonlat.centroid))


def exact_grid(bounds: Bounds, crs: str, resolution: float) -> GeoBox:
    """The grid that starts at the top left corner of `bounds` and covers them."""
    if not all(map(math.isfinite, bounds)):
        raise InputError(f"the area lies outside what {crs} can show; choose another crs")
    west, south, east, north = bounds
    # A thousandth of a pixel absorbs bounds that were typed with few decimals.
    width, height = (max(1, math.ceil(s / resolution - 1e-3)) for s in (east - west, north - south))
    check_size(
        width, height, "the grid would be", "check that the resolution is in the crs's units"
    )
    return GeoBox((height, width), Affine(resolution, 0, west, 0, -resolution, north), crs)


def check_size(width: int, height: int, opening: str, fix: str) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise InputError(
            f"{opening} {width:,} x {height:,} pixels, over the limit of {MAX_SIDE:,} a side and "
            f"{MAX_PIXELS:,} in all; {fix}"
        )


def snapped_grid(bounds: Bounds, crs: str, resolution: float) -> GeoBox:
    """The smallest grid over `bounds` on the lattice that the data use in that CRS."""
    code = pyproj.CRS(crs).to_epsg() or 0
    # CDL at every resolution, and Landsat in the northern UTM zones, have edges at 15 modulo 30 m.
    anchor = 15 if code == 5070 or (32601 <= code <= 32660 and resolution == 30) else 0
    steps = (np.array(bounds) - anchor) / resolution
    steps = np.concatenate([np.floor(steps[:2] + 1e-6), np.ceil(steps[2:] - 1e-6)])
    west, south, east, north = (steps * resolution + anchor).tolist()
    return exact_grid((west, south, east, north), crs, resolution)


def finer(grid: GeoBox, factor: int) -> GeoBox:
    """The same ground with each pixel cut into `factor` x `factor`."""
    shape = (grid.height * factor, grid.width * factor)
    return GeoBox(shape, grid.affine @ Affine.scale(1 / factor), grid.crs)
