"""The ground whose labels a model has learnt, which must not count in its accuracy.

Models and maps are published, and field data show where people farm. So their places are recorded
only as the cells that hold them, unless the user asks for more. `left_out` knows them exactly.
"""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from shapely.geometry.base import BaseGeometry

from cropcube.learning.sources import Source
from cropcube.results import Json
from cropcube.space import grid as grids
from cropcube.space.masks import LEAST_POLYGON, outline, polygons_of
from cropcube.space.windows import Window
from cropcube_models.spec import ModelSpec

POINT_REACH = 45  # metres around a sample: its own pixel, on any grid of 30 m
_CELL = 0.01  # degrees, about a kilometre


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
    sources: Sequence[Source], learnt: Sequence[Sequence[tuple[slice, slice]]], *, exact: bool
) -> list[Json]:
    """The ground whose labels reached a gradient, for each CRS and year."""
    parts: dict[tuple[str, object, int | None], list[BaseGeometry]] = {}
    fields: dict[int | None, list[BaseGeometry]] = {}
    for source, windows in zip(sources, learnt, strict=True):
        if windows:
            grid = source.image.grid
            boxes = shapely.union_all([outline(source.on_grid(window)) for window in windows])
            ground = polygons_of(boxes.intersection(source.region)).simplify(0)
            if not exact and source.label_files.field_ground is not None:
                fields.setdefault(source.year, []).extend(_fields_in(source, ground))
                continue
            where = ("crs", grids.crs_of(grid)) if grid.crs else ("image", source.identity)
            parts.setdefault((*where, source.year), []).append(grids.apply(grid.affine, ground))
    return [
        {key: where, "year": year, "wkt": shapely.to_wkt(shapely.union_all(grounds), 8)}
        for (key, where, year), grounds in parts.items()
    ] + [entry for year, found in fields.items() for entry in _cells(np.array(found), year)]


def places_of(sources: Sequence[Source]) -> list[Json]:
    """Exactly where the sources' field data are, whether learnt from or held out."""
    fields: dict[int | None, list[BaseGeometry]] = {}
    for source in sources:
        if source.label_files.field_ground is not None:
            fields.setdefault(source.year, []).extend(_fields_in(source, source.region))
    return [
        entry
        for year, found in fields.items()
        for entry in seen_at(np.array(found, object), year, exact=True)
    ]


def _fields_in(source: Source, ground: BaseGeometry) -> list[BaseGeometry]:
    """In longitude and latitude. A point's pixel would betray that it lies on a cell's edge."""
    grid, files = source.image.grid, source.label_files.files
    shapes = np.concatenate([file.fields.shapes for file in files if file.fields])
    shapely.prepare(ground)
    shapes = shapes[shapely.intersects(ground, shapes)]
    shapes = np.where(shapely.area(shapes) < LEAST_POLYGON, shapely.centroid(shapes), shapes)
    lonlat = grids.to_lonlat(shapely.GeometryCollection(list(shapes)), grid)
    return list(shapely.get_parts(lonlat))


def _cells(lonlat: NDArray[np.object_], year: int | None) -> list[Json]:
    if not len(lonlat):
        return []
    shapes = shapely.transform(shapely.get_parts(lonlat), lambda points: points / _CELL)
    spans = np.unique(np.floor(shapely.bounds(shapes)).astype(int), axis=0).tolist()
    cells = {(x, y) for w, s, e, n in spans for x in range(w, e + 1) for y in range(s, n + 1)}
    west, south = np.transpose(sorted(cells))
    boxes = shapely.box(west, south, west + 1, south + 1)
    boxes = boxes[np.unique(shapely.STRtree(boxes).query(shapes, predicate="intersects")[1])]
    ground = shapely.transform(shapely.coverage_union_all(boxes), lambda points: points * _CELL)
    return [{"crs": grids.LONLAT, "year": year, "cell": _CELL, "wkt": shapely.to_wkt(ground, 6)}]


def seen_at(lonlat: NDArray[np.object_], year: int | None, *, exact: bool) -> list[Json]:
    """The same for samples at these places."""
    if not exact:
        return _cells(lonlat, year)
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
    return ground_on(spec.provenance.get("seen", ()), grid, year, identity)


def ground_on(
    entries: Sequence[Json], grid: GeoBox, year: int | None, identity: object
) -> BaseGeometry:
    whole, parts, points = outline(Window.whole(grids.shape_of(grid))), [], []
    for seen in entries:
        ground = shapely.from_wkt(str(seen["wkt"]))
        if grid.crs is None or "crs" not in seen:
            if seen.get("image") == identity:
                parts.append(grids.apply(~grid.affine, ground))
        elif None in (year, seen["year"]) or year == seen["year"]:
            pixels = grids.to_pixels(ground, seen["crs"], grid)
            if shapely.get_dimensions(pixels) == 0:
                points.append(shapely.get_coordinates(pixels))
            elif "cell" in seen:
                parts += _beyond(shapely.get_parts(pixels), grid)
            elif np.isfinite(pixels.bounds).all() and pixels.envelope.intersects(whole):
                # On another grid, this takes in the pixels that only partly overlap a seen one.
                parts.append(shapely.make_valid(pixels).buffer(0.49, join_style="mitre"))
    parts = list(shapely.get_parts(polygons_of(shapely.union_all(parts).intersection(whole))))
    if points:
        parts += _around(np.concatenate(points), grid)
    return polygons_of(shapely.disjoint_subset_union_all(parts))


def _beyond(cells: NDArray[np.object_], grid: GeoBox) -> list[BaseGeometry]:
    """The cells near a grid, with the pixels around a point that lies on their very edge."""
    cells, reach = cells[np.isfinite(shapely.bounds(cells)).all(axis=1)], _reach(grid) + 1
    near = shapely.dwithin(cells, outline(Window.whole(grids.shape_of(grid))), 2 * reach)
    return list(shapely.buffer(shapely.make_valid(cells[near]), 1.42 * reach, join_style="mitre"))


def _reach(grid: GeoBox) -> int:
    return max(1, int(POINT_REACH / grids.pixel_metres(grid)))


def _around(points: NDArray[np.float64], grid: GeoBox) -> list[BaseGeometry]:
    """The pixels near (column, row) points, as a box for each run of them along a row."""
    reach, size = _reach(grid), grids.shape_of(grid)[::-1]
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
