"""The ground whose labels a model has learnt, which must not count in its accuracy."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from shapely.geometry.base import BaseGeometry

from cropcube.learning.sources import Source
from cropcube.results import Json
from cropcube.space import grid as grids
from cropcube.space.masks import outline, polygons_of
from cropcube.space.windows import Window
from cropcube_models.spec import ModelSpec

_POINT_REACH = 45  # metres around a sample: its own pixel, on any grid of 30 m


def overlap(sources: Sequence[Source]) -> bool:
    """Whether any two sources show the same ground in the same year."""
    placed = [source for source in sources if source.image.grid.crs]
    if len(placed) < 2:
        return False
    first = placed[0].image.grid
    grounds = [
        grids.to_pixels(
            grids.apply(grid.affine, source.region.buffer(-1)), grids.crs_of(grid), first
        )
        for source, grid in ((source, source.image.grid) for source in placed)
    ]
    pairs = shapely.STRtree(grounds).query(grounds, predicate="intersects").T
    return any(a != b and placed[a].year == placed[b].year for a, b in pairs)


def seen_in(
    sources: Sequence[Source], learnt: Sequence[Sequence[tuple[slice, slice]]]
) -> list[Json]:
    """The ground whose labels reached a gradient, for each CRS and year."""
    parts: dict[tuple[str, object, int | None], list[BaseGeometry]] = {}
    for source, windows in zip(sources, learnt, strict=True):
        if windows:
            grid = source.image.grid
            boxes = shapely.union_all([outline(source.on_grid(window)) for window in windows])
            ground = polygons_of(boxes.intersection(source.region)).simplify(0)
            where = ("crs", grids.crs_of(grid)) if grid.crs else ("image", source.identity)
            parts.setdefault((*where, source.year), []).append(grids.apply(grid.affine, ground))
    return [
        {key: where, "year": year, "wkt": shapely.to_wkt(shapely.union_all(grounds), 8)}
        for (key, where, year), grounds in parts.items()
    ]


def seen_at(lonlat: NDArray[np.object_], year: int | None) -> list[Json]:
    """The same for samples at these places."""
    is_field = shapely.get_dimensions(lonlat) == 2
    fields = polygons_of(shapely.union_all(shapely.make_valid(lonlat[is_field])))
    places = np.unique(shapely.get_coordinates(lonlat[~is_field]).round(5) @ (1, 1j))
    points = shapely.multipoints(np.column_stack([places.real, places.imag]))
    return [
        {"crs": grids.LONLAT, "year": year, "wkt": shapely.to_wkt(ground, 6)}
        for ground in (points, fields)
        if ground
    ]


def trained_on(spec: ModelSpec, grid: GeoBox, year: int | None, identity: object) -> BaseGeometry:
    """The pixels of a grid that a model has seen the labels of.

    The same ground in another year is new data, if both years are known. A raster with no CRS is
    known by `identity`.
    """
    whole, parts, points = outline(Window.whole(grids.shape_of(grid))), [], []
    for seen in spec.provenance.get("seen", ()):
        ground = shapely.from_wkt(seen["wkt"])
        if grid.crs is None or "crs" not in seen:
            if seen.get("image") == identity:
                parts.append(grids.apply(~grid.affine, ground))
        elif None in (year, seen["year"]) or year == seen["year"]:
            pixels = grids.to_pixels(ground, seen["crs"], grid)
            if shapely.get_dimensions(pixels) == 0:
                points.append(shapely.get_coordinates(pixels))
            elif np.isfinite(pixels.bounds).all() and pixels.envelope.intersects(whole):
                # On another grid, this takes in the pixels that only partly overlap a seen one.
                parts.append(shapely.make_valid(pixels).buffer(0.49, join_style="mitre"))
    parts = list(shapely.get_parts(polygons_of(shapely.union_all(parts).intersection(whole))))
    if points:
        parts += _around(np.concatenate(points), grid)
    return polygons_of(shapely.disjoint_subset_union_all(parts))


def _around(points: NDArray[np.float64], grid: GeoBox) -> list[BaseGeometry]:
    """The pixels near (column, row) points, as a box for each run of them along a row."""
    reach, size = max(1, int(_POINT_REACH / grids.pixel_metres(grid))), grids.shape_of(grid)[::-1]
    near = points[((points >= -reach) & (points < np.add(size, reach))).all(axis=1)]
    pixels = np.floor(near)[np.lexsort(np.floor(near).T)]
    cols, rows = np.diff(pixels, axis=0, prepend=-np.inf).T
    starts = (rows > 0) | (cols > 2 * reach + 1)
    low, high = pixels[starts] - reach, pixels[np.roll(starts, -1)] + reach + 1
    return list(shapely.box(*low.clip(0, size).T, *high.clip(0, size).T))


def seen_lonlat(spec: ModelSpec) -> BaseGeometry:
    """A rough outline of where a model was trained; empty if its images had no CRS."""
    hulls = [
        grids.reproject(
            shapely.from_wkt(seen["wkt"]).convex_hull, seen["crs"], grids.LONLAT
        ).buffer(1e-4, 1)
        for seen in spec.provenance.get("seen", ())
        if "crs" in seen
    ]
    return shapely.union_all(hulls)
