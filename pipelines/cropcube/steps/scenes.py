"""The scene list of a query, frozen between runs, and which scenes each tile needs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj.exceptions import CRSError
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError
from cropcube.job.periods import Period
from cropcube.job.schema import ImageryTable
from cropcube.space import grid as grids
from cropcube.space.area import Area
from cropcube.space.masks import outline, polygons_of
from cropcube.space.windows import Window
from cropcube.store.files import fingerprint, read_record, write_json
from cropcube_catalog.products.profile import Product
from cropcube_catalog.scenes import Scene
from cropcube_catalog.search import explain_empty, search
from cropcube_catalog.search.query import Query

# Providers go on adding a season's scenes for weeks after it ends.
_SETTLING = timedelta(days=30)
_FOOTPRINT_ERROR = 5000  # metres by which a catalog's outline may miss a scene's data


def query_for(imagery: ImageryTable, product: Product, area: Area, span: Period) -> Query:
    # A quarter of a pixel, in degrees: no pixel's centre is lost, but most vertices are.
    tolerance = grids.pixel_metres(area.grid) / 4 / grids.metres_a_unit(grids.LONLAT)
    return Query(
        catalog=imagery.catalog,
        product=product,
        geometry=shapely.geometry.mapping(area.covered_lonlat.simplify(tolerance)),
        start=span.start,
        end=span.end,
        bands=imagery.bands or product.default_bands,
        collection=imagery.collection,
        platforms=imagery.platforms,
        tiers=tuple(tier.upper() for tier in imagery.tiers),
        max_cloud=imagery.max_cloud,
        exclude=imagery.exclude,
        requester_pays=imagery.requester_pays,
    )


@dataclass(frozen=True)
class SceneList:
    query: Query
    scenes: list[Scene]
    searched: date
    folder: Path
    frozen: bool = False  # taken from an earlier run in place of a search

    @classmethod
    def find(cls, query: Query, folder: Path, *, refresh: bool = False) -> "SceneList":
        """The list saved under this query once its season has settled, or else a new search."""
        saved = None if refresh else cls.saved(query, folder)
        if saved and saved.searched > query.end + _SETTLING:
            return replace(saved, frozen=True)
        return cls.search(query, folder)

    @classmethod
    def search(cls, query: Query, folder: Path) -> "SceneList":
        return cls(query, search(query), datetime.now(UTC).date(), folder)

    @classmethod
    def saved(cls, query: Query, folder: Path) -> "SceneList | None":
        key = fingerprint(query.to_json())
        record = read_record(folder / "scenes" / f"{key}.json", key)
        if record is None:
            return None
        scenes = [Scene.from_json(scene) for scene in record["scenes"]]
        return cls(query, scenes, date.fromisoformat(record["searched"]), folder)

    @property
    def path(self) -> Path:
        return self.folder / "scenes" / f"{fingerprint(self.query.to_json())}.json"

    def save(self) -> None:
        if self.scenes and not self.frozen:  # an empty answer is asked for again
            record = {"fingerprint": self.path.stem, "searched": self.searched.isoformat()}
            write_json(self.path, record | {"scenes": [scene.to_json() for scene in self.scenes]})

    def require_some(self, periods: Sequence[Period], area: Area) -> None:
        query = self.query
        if not self.scenes:
            raise InputError(f"no scenes were found. {explain_empty(query)}")
        if not any(shape(scene.footprint).intersects(area.lonlat) for scene in self.scenes):
            raise InputError("no scenes cover the area, though some lie beside it; check its place")
        if len(self.empty(periods)) == len(periods):
            days = ", ".join(sorted({str(scene.day) for scene in self.scenes})[:5])
            raise InputError(
                f"no {query.product.name} scenes fall in any period; there are some between the "
                f"periods ({days}), so widen or move them"
            )

    def within(self, periods: Sequence[Period]) -> list[Scene]:
        return [scene for scene in self.scenes if any(scene.day in period for period in periods)]

    def falls_in(self, slot: Period, period: Period) -> bool:
        """Whether a cube slot's scenes are of a period. Merged ones cannot be told apart again."""
        inside = {scene.day in period for scene in self.within([slot])}
        if len(inside) > 1:
            raise InputError(
                f"the cube's slot {slot} holds scenes from both sides of an edge of the period "
                f"{period}; move the periods to the edges of slots, or use a shorter step"
            )
        return True in inside

    def empty(self, periods: Sequence[Period]) -> list[Period]:
        """The periods that have no scene at all."""
        days = {scene.day for scene in self.scenes}
        return [period for period in periods if not any(day in period for day in days)]


def footprint(scene: Scene, grid: GeoBox) -> BaseGeometry:
    """The catalog's outline of a scene's data, in the grid's pixels."""
    lonlat = shapely.make_valid(shape(scene.footprint))
    pixels = grids.to_pixels(lonlat, grids.LONLAT, grid)
    if not np.isfinite(pixels.bounds).all():  # far too large for the grid's CRS
        return outline(Window.whole(grids.shape_of(grid)))
    return polygons_of(shapely.make_valid(pixels))


def reach(scene: Scene, grid: GeoBox) -> BaseGeometry:
    """A polygon in the grid's pixels that is sure to hold all of a scene's data."""
    ground = footprint(scene, grid)
    if scene.crs and scene.transform and scene.shape:
        with suppress(CRSError, TypeError):
            extent = grids.apply(Affine(*scene.transform[:6]), outline(Window.whole(scene.shape)))
            pixels = grids.to_pixels(extent, scene.crs, grid)
            # The stated grid is exact, but only believed where the footprint bears it out.
            if np.isfinite(pixels.bounds).all() and pixels.is_valid:
                if pixels.intersection(ground).area >= 0.9 * ground.area:
                    return pixels
                ground = ground.union(pixels)
    return ground.buffer(_FOOTPRINT_ERROR / grids.pixel_metres(grid), quad_segs=2)


def reaches(scenes: Sequence[Scene], grid: GeoBox) -> list[BaseGeometry]:
    """`reach` of each scene. All dates of a tiled product lie in one place, which is laid once."""
    places = [repr((s.footprint, s.crs, s.transform, s.shape)) for s in scenes]
    laid = {place: reach(s, grid) for place, s in dict(zip(places, scenes, strict=True)).items()}
    return [laid[place] for place in places]


def scenes_by_tile(
    scenes: Sequence[Scene], grid: GeoBox, regions: Sequence[BaseGeometry]
) -> list[tuple[Scene, ...]]:
    """For each region of pixels, the scenes that reach into it."""
    tree = shapely.STRtree(list(map(cache(_inset), reaches(scenes, grid))))
    return [
        tuple(scenes[index] for index in sorted(tree.query(region, predicate="intersects")))
        for region in regions
    ]


def _inset(ground: BaseGeometry) -> BaseGeometry:
    """Pixel centres lie half a pixel inside a region, so a scene that only abuts it is left out."""
    return ground.buffer(-0.25, quad_segs=1)
