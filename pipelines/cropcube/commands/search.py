"""`cropcube search`: the items of a catalog that meet a query."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cropcube.errors import InputError, as_input_error
from cropcube.results import Json
from cropcube.results.catalog import Hit, SearchResult
from cropcube_catalog.index.files import current, sweeping
from cropcube_catalog.index.root import Root
from cropcube_catalog.index.times import When

if TYPE_CHECKING:
    from cropcube_catalog.index.query import Names
    from cropcube_catalog.index.table import Index

_PROBLEMS_SHOWN = 3


@as_input_error()
def search(
    catalog: str | Path,
    *,
    bbox: str | Sequence[float] | None = None,
    intersects: Any = None,
    datetime: When | tuple[When, When] = None,
    collection: "Names" = None,
    ids: "Names" = None,
    filter: str | Json | None = None,
    sort: "Names" = None,
    limit: int | None = None,
) -> SearchResult:
    """Query a static STAC catalog, a collection or an ItemCollection. Raises InputError.

    `bbox` is west, south, east, north. `intersects` is a vector file, or GeoJSON or a shapely
    geometry in degrees. `datetime` is a year, month, day or time, or START/END. `filter` is CQL2
    text or JSON. `sort` names properties, with a minus for descending; the default is newest first.
    """
    if limit is not None and limit < 0:
        raise InputError(f"the limit {limit} is below zero; leave it out to get every match")
    if isinstance(intersects, str | Path):
        from cropcube.space.boundary import read_boundary
        from cropcube.space.grid import LONLAT, reproject

        boundary = read_boundary(Path(intersects))
        intersects = reproject(boundary.geometry, boundary.crs, LONLAT)
    root = Root.of(catalog)
    with sweeping(root) as sweep:
        from cropcube_catalog.index.export import standalone
        from cropcube_catalog.index.query import Query
        from cropcube_catalog.index.table import StaleError

        query = Query.of(bbox, intersects, datetime, collection, ids, filter, sort)
        tell_problems(first := current(root, sweep, say=note))

    def found(index: "Index") -> SearchResult:
        rows = query.rows(index)
        hits = [Hit(standalone(hit, index), root.href) for hit in index.hits(rows[:limit])]
        for doubt in query.doubts(index):
            note(doubt)
        return SearchResult(hits, len(rows))

    with suppress(StaleError):  # somebody is publishing, so look once more
        return found(first)
    return found(checked_index(root))


def checked_index(root: Root) -> "Index":
    """The catalog's index. What had to be left out of it is said on standard error."""
    with sweeping(root) as sweep:
        index = current(root, sweep, say=note)
    tell_problems(index)
    return index


def tell_problems(index: "Index") -> None:
    for problem in index.problems[:_PROBLEMS_SHOWN]:
        note(f"left out: {problem}")
    if more := index.problems[_PROBLEMS_SHOWN:]:
        note(f"left out: {len(more):,} more")


def note(message: str) -> None:
    # Loading rich for `progress.say` would add a tenth to a search.
    print(message, file=sys.stderr)
