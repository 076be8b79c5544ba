"""Why a search found nothing."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

import shapely
from shapely.geometry.base import BaseGeometry

from cropcube_catalog.documents import Found
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.footprints import extent
from cropcube_catalog.hrefs import unsigned
from cropcube_catalog.search.query import Query
from cropcube_catalog.search.selection import Candidate, area_of, sift
from cropcube_catalog.search.sources import Source, open_source

_SAMPLE = 100  # items asked of an API: one page


def explain_empty(query: Query) -> str:
    """One sentence on the filter that removed the last scenes, and on what the catalog holds."""
    opening = (
        f"No {query.product.name} scenes from {query.start} to {query.end} were found in "
        f"{unsigned(query.catalog)}"
    )
    try:
        area, source = area_of(query), open_source(query)
        if source.is_api:
            return f"{opening}: {_ask_api(source, area)}."
        return f"{opening}: {_reason(source.items(area), query, area)}."
    except CatalogError as error:
        return f"{opening}: {error}"


def _ask_api(source: Source, area: BaseGeometry) -> str:
    from cropcube_catalog.search.api import collections_for

    query = source.query
    if near := list(islice(source.items(area), _SAMPLE)):
        return _reason(near, query, area)
    if other_dates := list(islice(source.items(area, any_date=True), _SAMPLE)):
        return _reason(other_dates, query, area, complete=len(other_dates) < _SAMPLE)
    names = _some(collections_for(query))
    if next(source.items(None, any_date=True), None):
        return f"{names} has nothing at any date in {_bounds(area)}; check the area"
    return f"it has no items in {names}; set collection to one that it has"


def _reason(items: Iterable[Found], query: Query, area: BaseGeometry, complete: bool = True) -> str:
    by_filter: dict[str | None, list[Candidate]] = defaultdict(list)
    collections, keys, excluded = set[str](), set[str](), 0
    for found, candidate, failed in sift(items, query, area):
        if candidate:
            by_filter[failed].append(candidate)
        elif failed == "exclude":
            excluded += 1
        else:
            collections.add(found.item.get("collection") or "no collection")
            keys.update(found.item.get("assets") or ())

    also = f" (exclude removes {excluded} more)" if excluded else ""
    if by_filter[None]:
        return "it has matching scenes now; search again"
    if left := by_filter["cloud"]:
        least = min(each.cloud_cover or 0 for each in left)
        return f"the clearest has {least:g}% cloud{also}; raise max_cloud"
    if left := by_filter["tier"]:
        tiers = _some(each.identity.tier or "" for each in left)
        return f"those it has are in tier {tiers}{also}; add that to tiers"
    if left := by_filter["platform"]:
        platforms = _some(each.identity.platform or "no stated platform" for each in left)
        return f"those it has are from {platforms}{also}; change platforms"
    if left := by_filter["dates"]:
        days = [each.day for each in left]
        which = "its scenes of this area" if complete else "some of its scenes of this area"
        return f"{which} run from {min(days)} to {max(days)}{also}; change the years or periods"
    if left := by_filter["area"]:
        covered = _bounds(shapely.union_all([each.footprint.envelope for each in left]))
        return f"its scenes lie in {covered} and the area in {_bounds(area)}{also}; check the area"
    if excluded:
        return "exclude removes every scene; shorten it"
    if collections:
        return (
            f"its items are in {_some(collections)} and have the assets {_some(keys)}; "
            "check product and collection"
        )
    return "it holds no items; check the catalog"


def _some(names: Iterable[str]) -> str:
    unique = sorted(set(names))
    return ", ".join(unique[:8]) + (" and others" if unique[8:] else "")


def _bounds(geometry: BaseGeometry) -> str:
    west, south, east, north = extent(geometry)
    return f"longitudes {west:.2f} to {east:.2f}, latitudes {south:.2f} to {north:.2f}"
