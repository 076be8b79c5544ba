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
    points = np.unique(shapely.get_coordinates(shapely.centroid(lonlat)).round(5), axis=0)
    wkt = shapely.to_wkt(shapely.multipoints(points), 5) if len(points) else None
    return [{"crs": grids.LONLAT, "year": year, "wkt": wkt}] if wkt else []


def trained_on(spec: ModelSpec, grid: GeoBox, year: int | None, identity: object) -> BaseGeometry:
    """The pixels of a grid that a model has seen the labels of.

    The same ground in another year is new data, if both years are known. A raster with no CRS is
    known by `identity`.
    """
    whole, parts = outline(Window.whole(grids.shape_of(grid))), []
    for seen in spec.provenance.get("seen", ()):
        ground = shapely.from_wkt(seen["wkt"])
        if grid.crs is None or "crs" not in seen:
            if seen.get("image") == identity:
                parts.append(grids.apply(~grid.affine, ground))
        elif None in (year, seen["year"]) or year == seen["year"]:
            pixels = grids.to_pixels(ground, seen["crs"], grid)
            if shapely.get_dimensions(pixels) == 0:
                reach, points = _POINT_REACH / grids.pixel_metres(grid), shapely.get_parts(pixels)
                near = points[shapely.dwithin(points, whole, reach)]
                parts += list(shapely.buffer(near, max(reach, 1), cap_style="square"))
            elif np.isfinite(pixels.bounds).all() and pixels.envelope.intersects(whole):
                # On another grid, this takes in the pixels that only partly overlap a seen one.
                parts.append(shapely.make_valid(pixels).buffer(0.49, join_style="mitre"))
    return polygons_of(shapely.union_all(parts).intersection(whole))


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
