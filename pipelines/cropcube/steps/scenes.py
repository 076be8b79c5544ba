"""The scene list of a query, frozen between runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

import shapely
from shapely.geometry import shape

from cropcube.errors import InputError
from cropcube.job.periods import Period
from cropcube.job.schema import ImageryTable
from cropcube.progress import say
from cropcube.space import grid as grids
from cropcube.space.area import Area
from cropcube.store import formats
from cropcube.store.files import fingerprint
from cropcube.wording import some
from cropcube_catalog.paths import AnyPath
from cropcube_catalog.products.profile import Product
from cropcube_catalog.scenes import Scene
from cropcube_catalog.search import explain_empty, findings
from cropcube_catalog.search.query import Query

# Providers go on adding a season's scenes for weeks after it ends.
_SETTLING = timedelta(days=30)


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
    folder: AnyPath
    excluded: Sequence[str] = ()  # the ids in the query's `exclude` that did remove a scene
    frozen: bool = False  # taken from an earlier run in place of a search

    @classmethod
    def find(cls, query: Query, folder: AnyPath, *, refresh: bool = False) -> "SceneList":
        """The list saved under this query once its season has settled, or else a new search."""
        if refresh:
            formats.SCENES.read(_path(query, folder))  # refuses to replace a newer one
        saved = None if refresh else cls.saved(query, folder)
        if saved and saved.searched > query.end + _SETTLING:
            return replace(saved, frozen=True)
        return cls.search(query, folder)

    @classmethod
    def search(cls, query: Query, folder: AnyPath) -> "SceneList":
        found = findings(query)
        if found.incomplete:
            say(
                f"passed over {some(found.incomplete, 3)}: no collection is named, and most assets "
                f"of {query.product.name} are missing; repair those that are its scenes",
                "warning",
            )
        return cls(query, found.scenes, datetime.now(UTC).date(), folder, found.excluded)

    @classmethod
    def saved(cls, query: Query, folder: AnyPath) -> "SceneList | None":
        path = _path(query, folder)
        if (record := formats.SCENES.made_from(path, path.stem)) is None:
            return None
        scenes = [Scene.from_json(scene) for scene in record["scenes"]]
        searched = date.fromisoformat(record["searched"])
        return cls(query, scenes, searched, folder, record["excluded"])

    @cached_property
    def path(self) -> AnyPath:
        return _path(self.query, self.folder)

    def save(self) -> None:
        if self.scenes and not self.frozen:  # an empty answer is asked for again
            record = {
                "fingerprint": self.path.stem,
                "searched": self.searched.isoformat(),
                "excluded": list(self.excluded),
                "scenes": [scene.to_json() for scene in self.scenes],
            }
            formats.SCENES.write(self.path, record)

    def require_some(self, periods: Sequence[Period], area: Area) -> None:
        query = self.query
        if not self.scenes:
            raise InputError(f"no scenes were found. {explain_empty(query)}")
        shapely.prepare(area.lonlat)
        if not any(area.lonlat.intersects(shape(scene.footprint)) for scene in self.scenes):
            raise InputError("no scenes cover the area, though some lie beside it; check its place")
        if len(self.empty(periods)) == len(periods):
            days = ", ".join(sorted({str(scene.day) for scene in self.scenes})[:5])
            raise InputError(
                f"no {query.product.name} scenes fall in any period; there are some between the "
                f"periods ({days}), so widen or move them"
            )

    def within(self, periods: Sequence[Period]) -> list[Scene]:
        days = {day for day in self._days if any(day in period for period in periods)}
        return [scene for scene in self.scenes if scene.day in days]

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
        return [period for period in periods if not any(day in period for day in self._days)]

    @cached_property
    def _days(self) -> set[date]:
        return {scene.day for scene in self.scenes}


def warn_of_idle_excludes(lists: Sequence[SceneList]) -> None:
    """A misspelt id leaves in the scene that it was meant to remove."""
    asked = {id for each in lists for id in each.query.exclude}
    if idle := sorted(asked - {id for each in lists for id in each.excluded}):
        names = some(idle, 3)
        say(f"`exclude` names {names}, which no search found; check the spelling", "warning")


def _path(query: Query, folder: AnyPath) -> AnyPath:
    return folder / "scenes" / f"{fingerprint(query.to_json())}.json"
