"""The outlines of a class of a map, as polygons in its pixels.

Tiles give only the corners of the outlines. These are joined for the whole map at once, so no
polygon is ever cut at a tile's border, and memory grows with the corners, not with the pixels.
"""

from collections.abc import Iterable

import numpy as np
import shapely
from numpy.typing import NDArray

from cropcube.compiled import compiled

Corners = NDArray[np.int32]
"""(n, 3): x, y, and which of the four pixels around that point are inside, as bits."""

_NW, _NE, _SW, _SE = 1, 2, 4, 8
_FALLING, _RISING = _NW | _SE, _NE | _SW  # two pixels that touch only at the point


@compiled
def corners_of(inside: NDArray[np.uint8], top: int, left: int) -> Corners:
    """Among the points between the pixels of a 0/1 array; the first point is (`left`, `top`)."""
    rows, columns = inside.shape[0] - 1, inside.shape[1] - 1
    odd = np.zeros(columns, np.uint8)
    found = []
    for row in range(rows):
        above, below = inside[row], inside[row + 1]
        for at in range(columns):
            # No corner where the rows, or else the columns, of the four pixels are alike.
            across = (above[at] ^ above[at + 1]) | (below[at] ^ below[at + 1])
            odd[at] = across & ((above[at] ^ below[at]) | (above[at + 1] ^ below[at + 1]))
        for at in range(columns):
            if odd[at]:
                bits = above[at] + 2 * above[at + 1] + 4 * below[at] + 8 * below[at + 1]
                found.append((left + at, top + row, np.int64(bits)))
    corners = np.empty((len(found), 3), np.int32)
    for number, corner in enumerate(found):
        corners[number] = corner
    return corners


def polygons_from(tiles: Iterable[Corners]) -> NDArray[np.object_]:
    """Valid polygons, from the top down. Pixels belong together if they share an edge."""
    corners = np.concatenate(list(tiles))
    if not len(corners):
        return np.empty(0, object)
    # Where two pixels touch at a point, each has a corner of its own there.
    touching = np.flatnonzero(np.isin(corners[:, 2], (_FALLING, _RISING)))
    twins = len(corners) + np.arange(len(touching))
    x, y, bits = np.concatenate([corners, corners[touching]]).T.copy()
    bits[touching] &= _NW | _NE
    bits[twins] &= _SW | _SE

    # A corner's arms enclose its one pixel that differs from the other three.
    is_convex = (bits & (bits - 1)) == 0
    lone = np.where(is_convex, bits, 15 - bits)
    east, south = (lone & (_NE | _SE)) > 0, (lone & (_SW | _SE)) > 0
    # Along a line, corners pair off into edges. Rings run with the inside on their right.
    wide, high = x.astype(np.int64), y.astype(np.int64)
    along_rows = np.argsort(high << 32 | wide << 1 | east)
    along_columns = np.argsort(wide << 32 | high << 1 | south)
    leaves_by_row = (east == south) == is_convex
    following = np.where(leaves_by_row, _partners(along_rows), _partners(along_columns))

    # A ring may not touch itself, so there it becomes two, which may.
    ring = _rings(following, along_rows)[1]
    same = ring[touching] == ring[twins]
    first, second = touching[same], twins[same]
    following[first], following[second] = following[second], following[first]
    order, ring = _rings(following, along_rows)
    rings = np.asarray(shapely.linearrings(x[order], y[order], indices=ring[order]))
    starts = order[np.flatnonzero(np.diff(ring[order], prepend=-1))]
    return _with_holes(rings, x[starts], y[starts])


def _partners(order: NDArray[np.intp]) -> NDArray[np.intp]:
    partners = np.empty_like(order)
    partners[order[::2]], partners[order[1::2]] = order[1::2], order[::2]
    return partners


@compiled
def _rings(
    following: NDArray[np.intp], starts: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The corners in the order of their rings, and each corner's ring."""
    order, ring = np.empty_like(following), np.full_like(following, -1)
    done = count = 0
    for corner in starts:
        if ring[corner] < 0:
            while ring[corner] < 0:
                order[done], ring[corner] = corner, count
                done, corner = done + 1, following[corner]
            count += 1
    return order, ring


def _with_holes(
    rings: NDArray[np.object_], x: NDArray[np.int32], y: NDArray[np.int32]
) -> NDArray[np.object_]:
    """`x` and `y` are each ring's top left corner."""
    is_shell = shapely.is_ccw(rings)
    shells, holes = np.asarray(shapely.polygons(rings[is_shell])), np.flatnonzero(~is_shell)
    # The pixel above that corner of a hole is its polygon's: the smallest shell around it.
    points = np.asarray(shapely.points(x[holes] + 0.5, y[holes] - 0.5))
    shell, hole = shapely.STRtree(points).query(shells, predicate="contains")
    largest_first = np.argsort(-shapely.area(shells)[shell])
    owner = np.cumsum(is_shell) - 1
    for each, within in zip(hole[largest_first], shell[largest_first], strict=True):
        owner[holes[each]] = within
    order = np.lexsort((~is_shell, owner))
    return np.asarray(shapely.polygons(rings[order], indices=owner[order]))
