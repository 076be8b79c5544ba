"""A search, as people write it, and the rows that it selects."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.index import cql
from cropcube_catalog.index.places import Box, area_of, box_of
from cropcube_catalog.index.table import Index
from cropcube_catalog.index.times import When, interval
from cropcube_catalog.index.values import Rows
from cropcube_catalog.scenes import Json

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

Names = str | Sequence[str] | None
_MOST_SORT_KEYS = 16


@dataclass(frozen=True)
class Query:
    """An item matches if it meets every part that is given."""

    box: Box | None = None
    area: "BaseGeometry | None" = None
    time: tuple[int, int] | None = None
    collections: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()
    filter: Any = None
    sort: tuple[str, ...] = ()
    """Properties, with a minus before those that descend."""

    @classmethod
    def of(
        cls,
        bbox: str | Sequence[float] | None = None,
        intersects: Any = None,
        datetime: When | tuple[When, When] = None,
        collections: Names = None,
        ids: Names = None,
        filter: str | Json | None = None,
        sort: Names = None,
    ) -> "Query":
        """Several names may stand in one text, with commas. Raises CatalogError."""
        keys = tuple(key.removeprefix("+") for key in _names(sort))
        if len(keys) > _MOST_SORT_KEYS:
            raise CatalogError(f"there are over {_MOST_SORT_KEYS} properties to sort by; drop some")
        return cls(
            None if bbox is None else box_of(bbox),
            None if intersects is None else area_of(intersects),
            None if datetime is None else interval(datetime),
            frozenset(_names(collections)),
            frozenset(_names(ids)),
            None if filter in (None, "") else cql.parse(filter or {}),
            keys,
        )

    def rows(self, index: Index) -> Rows:
        """The matches in order. Cheap tests come first, so that the others see few items."""
        keep = np.ones(len(index), np.bool_)
        if self.time:
            first, last, dated = index.spans
            keep &= dated & (first <= self.time[1]) & (last >= self.time[0])
        if self.box:
            keep &= np.any([_near(index, part) for part in self.box.parts], axis=0)
        if self.area is not None:
            keep &= _near(index, Box(*self.area.bounds))
        rows = np.flatnonzero(keep)
        for name, wanted in (("collection", self.collections), ("id", self.ids)):
            if wanted:
                values = index.values(name)[rows]
                rows = rows[np.fromiter(map(wanted.__contains__, values.data), bool, len(rows))]
        if self.filter is not None:
            rows = cql.matching(self.filter, index, rows)
        if self.box:
            west, south, east, north = (edge[rows] for edge in index.edges)
            meets = np.zeros(len(rows), np.bool_)
            for part in self.box.parts:
                between = (west >= part.west) & (east <= part.east)
                meets |= between & (south >= part.south) & (north <= part.north)
            if not meets.all():
                meets[~meets] = _meets(index, rows[~meets], area_of(self.box))
            rows = rows[meets]
        if self.area is not None:
            rows = rows[_meets(index, rows, self.area)]
        return self._sorted(index, rows)

    def doubts(self, index: Index) -> list[str]:
        """The names in the query that no item has, which are probably misspelt."""
        read = {*cql.named(self.filter), *(key.removeprefix("-") for key in self.sort)}
        unknown = {name for name in read - {"geometry"} if index.find(name)[0] is None}
        doubts = [_doubt("the property", name, list(index.properties)) for name in sorted(unknown)]
        if self.collections:
            known = set(index.values("collection").data)
            doubts += [_doubt("the collection", c, list(known)) for c in self.collections - known]
        return doubts

    def _sorted(self, index: Index, rows: Rows) -> Rows:
        """Items that lack a property come last, and ties stay newest first."""
        keys: list[Any] = []
        for key in reversed(self.sort):
            values = index.values(key.removeprefix("-"))[rows]
            ranks = values.ranks() * values.known
            keys += [-ranks if key.startswith("-") else ranks, ~values.known]
        return rows[np.lexsort(keys)] if keys else rows


def _names(names: Names) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names or ()
    return [part.strip() for part in parts if part.strip()]


def _near(index: Index, box: Box) -> Any:
    west, south, east, north = index.edges
    return (west <= box.east) & (east >= box.west) & (south <= box.north) & (north >= box.south)


def _meets(index: Index, rows: Rows, area: "BaseGeometry") -> Any:
    import shapely

    shapely.prepare(area)
    return shapely.intersects(area, index.geometries(rows))


def _doubt(what: str, name: str, known: list[str]) -> str:
    close = [each for each in known if each.endswith(f":{name}")]
    close += difflib.get_close_matches(name, known, n=1)
    return f"no item has {what} {name}" + (f"; did you mean {close[0]}?" if close else "")
