"""A site's zones on the grid that they are counted on, and that grid's tiles."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError
from cropcube.job.schema import AreaTable
from cropcube.job.sites import boundary_of
from cropcube.space import grid as grids
from cropcube.space.area import Area
from cropcube.space.boundary import zone_code
from cropcube.space.features import read_features
from cropcube.space.masks import outline
from cropcube.space.windows import Window
from cropcube.store.files import fingerprint
from cropcube_catalog.paths import path_of
from cropcube_catalog.scenes import Scene

SINUSOIDAL = "+proj=sinu +R=6371007.181 +units=m +no_defs"
_MODIS_TILE = 1111950.519667  # metres; a corner lies at the origin
_MARGIN = 4  # pixels, so that searches can use a simplified outline
# Vertices are multiples of this, in pixels. A shift by whole pixels is then exact, so a centre
# on a border falls to the same side in every tile.
_PRECISION = 2.0**-24

Tiles = Mapping[Window, Mapping[str, BaseGeometry]]


@dataclass(frozen=True)
class Zoning:
    """`laid` are the zones in pixels. On MODIS's lattice, its files are `granule` pixels wide."""

    area: Area
    ground: BaseGeometry  # in longitude and latitude, as is each zone in `lonlat`
    lonlat: Mapping[str, BaseGeometry]
    names: Mapping[str, str]
    laid: Mapping[str, BaseGeometry]
    side: int
    granule: int | None
    corner: tuple[int, int] = (0, 0)  # the row and column at which one of the files starts

    @cached_property
    def tiles(self) -> Tiles:
        """The zones that touch each tile. Of two that overlap, the last wins.

        Tiles start at the files' corners, so that no block is decoded twice.
        """
        cuts = []
        for size, corner in zip(grids.shape_of(self.area.grid), self.corner, strict=True):
            places = (np.arange(size) - corner) % (self.granule or size)
            cuts.append(sorted({0, size, *np.flatnonzero(places % self.side == 0).tolist()}))
        spans = product(pairwise(cuts[0]), pairwise(cuts[1]))
        windows = (Window(top, left, bottom, right) for (top, bottom), (left, right) in spans)
        return _zones_by_tile(self.laid, windows)

    def corner_of(self, scenes: Sequence[Scene]) -> tuple[int, int]:
        """That of MODIS's whole files, unless these were clipped, as ordered subsets are."""
        if not self.granule:
            return 0, 0
        affine, known = self.area.grid.affine, (s.transform for s in scenes if s.transform)
        corners = Counter((t[2], t[5]) for t in known if math.isclose(t[0], affine.a, rel_tol=1e-4))
        col, row = ~affine @ (corners.most_common(1)[0][0] if corners else (0, 0))
        return round(row) % self.granule, round(col) % self.granule

    @cached_property
    def marks(self) -> dict[Window, str]:
        """What tells that a tile's zones have changed."""
        return {
            tile: fingerprint([(code, zone.wkb_hex) for code, zone in zones.items()])
            for tile, zones in self.tiles.items()
        }


def zoning(
    table: AreaTable,
    own: Area,
    title: str,
    *,
    modis_pixel: float | None,
    tile: int,
    name_field: str | None,
) -> Zoning:
    """On MODIS's lattice, or else on the site's `own` grid. An undivided site is zone `title`."""
    boundary = boundary_of(table)
    area = own
    if modis_pixel:
        area = Area.of_boundary(replace(boundary, zones={}), SINUSOIDAL, modis_pixel, _MARGIN)
    given = boundary.zones or {title: boundary.geometry}
    shapes, to_pixels = np.array(list(given.values())), ~area.grid.affine
    laid = shapely.transform(
        _moved(shapes, boundary.crs, grids.crs_of(area.grid)),
        lambda xy: np.rint(np.column_stack(to_pixels @ xy.T) / _PRECISION) * _PRECISION,
    )
    return Zoning(
        area,
        _moved(boundary.geometry, boundary.crs, grids.LONLAT),
        dict(zip(given, _moved(shapes, boundary.crs, grids.LONLAT), strict=True)),
        _names(table, name_field) if name_field else {},
        dict(zip(given, laid, strict=True)),
        tile,
        round(_MODIS_TILE / modis_pixel) if modis_pixel else None,
    )


def _moved(shapes: Any, source: str, target: str) -> Any:
    """One polygon or an array of them. Projection can make a polygon touch itself."""
    moved = shapes if source == target else grids.reproject(shapes, source, target)
    return shapely.make_valid(moved, method="structure", keep_collapsed=False)


def _zones_by_tile(zones: Mapping[str, BaseGeometry], windows: Iterator[Window]) -> Tiles:
    # Larger zones come first, so that one which is drawn over another, as a city, keeps its pixels.
    codes = sorted(zones, key=lambda code: (-zones[code].area, code))
    tree = shapely.STRtree([zones[code] for code in codes])
    tiles = {}
    for window in windows:
        centres = outline(window).buffer(-0.25, join_style="mitre")
        if found := sorted(tree.query(centres, predicate="intersects")):
            tiles[window] = {codes[number]: zones[codes[number]] for number in found}
    return tiles


def _names(table: AreaTable, name_field: str) -> dict[str, str]:
    if not (table.boundary and table.zone_field):
        raise InputError("name_field needs a boundary file with a zone_field")
    features = read_features(
        path_of(table.boundary), layer=table.layer, where=table.where, encoding=table.encoding
    )
    pairs = zip(features.column(table.zone_field), features.column(name_field), strict=True)
    return {zone_code(code): str(name) for code, name in pairs if name}
