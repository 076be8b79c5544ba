"""Polygons, in pixel coordinates, as tiles and pixel masks."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.space.windows import Window

LEAST_POLYGON = 2  # pixels: a smaller polygon may hold no centre, and counts as a point
_FEW_VERTICES = 2000


def outline(window: Window) -> BaseGeometry:
    return shapely.box(window.left, window.top, window.right, window.bottom)


def polygons_of(geometry: BaseGeometry) -> BaseGeometry:
    """The parts that have an area, without the lines and points that clipping leaves."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    kept = parts[
        (shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)
    ]
    return shapely.multipolygons(kept) if len(kept) else shapely.MultiPolygon()


def cut_into_tiles(
    region: BaseGeometry, shape: tuple[int, int], side: int
) -> dict[Window, BaseGeometry | None]:
    """The tiles that share ground with `region`, each with its piece, or None if it is inside."""
    tiles = list(Window.whole(shape).tiles(side, shape))
    boxes = np.array([outline(tile) for tile in tiles])
    shapely.prepare(region)
    inside = shapely.covers(region, boxes)
    pieces: dict[Window, BaseGeometry | None] = {}

    @cache
    def row(top: int) -> BaseGeometry:
        """Cutting costs as much as the region has vertices, so a row of tiles is cut out first."""
        return polygons_of(
            region.intersection(shapely.box(-1, top - 1, shape[1] + 1, top + side + 1))
        )

    is_detailed = shapely.get_num_coordinates(region) > _FEW_VERTICES
    for index in np.flatnonzero(shapely.intersects(region, boxes)):
        if inside[index]:
            pieces[tiles[index]] = None
            continue
        near = row(tiles[index].top) if is_detailed else region
        if (piece := polygons_of(near.intersection(boxes[index]))).area > 0:
            pieces[tiles[index]] = piece
    return pieces


def burn(geometries: Sequence[BaseGeometry], window: Window) -> NDArray[np.int32]:
    """For each pixel the number, from 1, of the last geometry that holds its centre, or 0."""
    from rasterio.features import rasterize

    burnt = np.zeros(window.shape, np.int32)
    shapes = [(shape, number) for number, shape in enumerate(geometries, 1) if not shape.is_empty]
    if shapes:
        # Mirrored, because rasterio takes an identity transform for a missing one and warns.
        mirrored = [(shapely.transform(s, lambda xy: xy * (2, -2)), number) for s, number in shapes]
        transform = Affine(2, 0, 2 * window.left, 0, -2, -2 * window.top)
        rasterize(mirrored, out=burnt, transform=transform)
    return burnt


def mask_of(piece: BaseGeometry | None, window: Window) -> NDArray[np.bool_]:
    """Which pixels have their centre in `piece`. None stands for all of them."""
    return np.ones(window.shape, bool) if piece is None else burn([piece], window) > 0
