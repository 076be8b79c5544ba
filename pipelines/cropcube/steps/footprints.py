"""Where scenes lie on a grid, and which of them each tile needs. A continent's are laid at once."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import orjson
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from cropcube.space import grid as grids
from cropcube.space.masks import outline, polygons_of
from cropcube.space.windows import Window
from cropcube_catalog.scenes import Scene

Shapes = NDArray[np.object_]

_FOOTPRINT_ERROR = 5000  # metres by which a catalog's outline may miss a scene's data
_TIGHTEST_BEND = 1_000_000  # metres: the least radius that a projection gives a straight edge
_LONGEST_OUTLINE = 2e8  # metres: more than that of a map of the world
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def footprints(scenes: Sequence[Scene], grid: GeoBox) -> Shapes:
    """The catalog's outline of each scene's data, in the grid's pixels."""
    texts, numbers = np.unique(
        np.array([orjson.dumps(scene.footprint) for scene in scenes], object), return_inverse=True
    )
    pixels = _laid(shapely.from_geojson(texts), grids.LONLAT, grid, _FOOTPRINT_ERROR / 50)
    # Far too large for the grid's CRS.
    pixels[~_is_finite(pixels)] = outline(Window.whole(grids.shape_of(grid)))
    odd = ~shapely.is_valid(pixels) | (shapely.get_type_id(pixels) != shapely.GeometryType.POLYGON)
    for number in np.flatnonzero(odd):
        pixels[number] = polygons_of(shapely.make_valid(pixels[number]))
    return pixels[numbers]


def reaches(scenes: Sequence[Scene], grid: GeoBox) -> Shapes:
    """For each scene, a polygon in the grid's pixels that is sure to hold all its data."""
    ground, stated = footprints(scenes, grid), _extents(scenes, grid)
    # The stated grid is exact, but only believed where the footprint bears it out.
    believed = shapely.area(shapely.intersection(stated, ground)) >= 0.9 * shapely.area(ground)
    doubted = shapely.union_all(np.stack([ground, stated], axis=1)[~believed], axis=1)
    error = _FOOTPRINT_ERROR / grids.pixel_metres(grid)
    stated[~believed] = shapely.buffer(doubted, error, quad_segs=2)
    return stated


def scenes_by_tile(
    scenes: Sequence[Scene], grid: GeoBox, regions: Mapping[Window, BaseGeometry]
) -> list[list[int]]:
    """For each tile, the numbers of the scenes that reach into its region of pixels."""
    tree, found = shapely.STRtree(reaches(scenes, grid)), []
    for tile, region in regions.items():
        # Pixel centres lie half a pixel inside a tile, so a scene that only abuts it is left out.
        inner = shapely.box(
            tile.left + 0.25, tile.top + 0.25, tile.right - 0.25, tile.bottom - 0.25
        )
        wanted = inner if region.area == tile.size else region.intersection(inner)
        found.append(np.sort(tree.query(wanted, predicate="intersects")).tolist())
    return found


def _extents(scenes: Sequence[Scene], grid: GeoBox) -> Shapes:
    """The grids that the scenes state, or None. All dates of a tiled product share one."""
    by_crs = defaultdict(list)
    for number, scene in enumerate(scenes):
        if scene.crs and scene.shape and len(scene.transform or ()) == 6:
            by_crs[scene.crs].append((number, *(scene.transform or ()), *scene.shape[::-1]))
    pixels, metres = np.full(len(scenes), None), grids.pixel_metres(grid)
    for crs, rows in by_crs.items():
        table = np.array(rows, float)
        table = table[np.isfinite(table).all(axis=1)]
        places, which = np.unique(table[:, 1:], axis=0, return_inverse=True)
        affines = places[:, :6].reshape(-1, 2, 3).transpose(0, 2, 1)
        rings = (_CORNERS * places[:, None, 6:]) @ affines[:, :2] + affines[:, 2:]
        with suppress(ProjError, TypeError):
            shapes = shapely.polygons(rings)
            is_huge = shapely.length(shapes) * grids.metres_a_unit(crs) > _LONGEST_OUTLINE
            shapes[is_huge | ~(shapely.area(shapes) > 0)] = None
            laid = _laid(shapes, crs, grid, metres / 8)
            laid[~_is_finite(laid)] = None
            laid = shapely.simplify(laid, 1 / 16, preserve_topology=False)
            laid[~shapely.is_valid(laid) | shapely.is_empty(laid)] = None
            pixels[table[:, 0].astype(int)] = laid[which]
    return pixels


def _laid(shapes: Shapes, crs: str, grid: GeoBox, metres: float) -> Shapes:
    """In the grid's pixels, with edges that are true to within `metres`."""
    if crs != grids.crs_of(grid):
        step = math.sqrt(8 * _TIGHTEST_BEND * metres)
        shapes = grids.reproject(shapes, crs, grids.crs_of(grid), step)
    to_pixels = ~grid.affine
    with np.errstate(invalid="ignore"):
        return shapely.transform(shapes, lambda xy: np.column_stack(to_pixels @ _finite(xy).T))


def _finite(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """A ring does not close on NaN, which arithmetic makes of infinity."""
    return np.nan_to_num(points, nan=1e100, posinf=1e100, neginf=1e100)


def _is_finite(shapes: Shapes) -> NDArray[np.bool_]:
    return np.asarray((np.abs(shapely.bounds(shapes)) < 1e50).all(axis=1))
