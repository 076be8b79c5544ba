"""The filters that every item goes through, whatever its source: servers may ignore their own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import shapely
from shapely.geometry.base import BaseGeometry

from cropcube_catalog.documents import Found
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.footprints import middle_longitude, on_globe
from cropcube_catalog.hrefs import unsigned
from cropcube_catalog.products import PRODUCTS
from cropcube_catalog.scenes import Json
from cropcube_catalog.search.assets import asset_keys
from cropcube_catalog.search.naming import NAMINGS, Identity
from cropcube_catalog.search.query import Query

Filter = Literal["product", "assets", "area", "dates", "platform", "tier", "cloud", "exclude"]
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
"""What reading an item of the wrong shape raises."""

_BUILT_IN_COLLECTIONS = {name for each in PRODUCTS.values() for name in each.collection_ids}


@dataclass(frozen=True, slots=True)
class Candidate:
    """An item of the product, with what the filters need to know."""

    found: Found
    identity: Identity
    time: datetime
    day: date
    is_period: bool
    footprint: BaseGeometry
    cloud_cover: float | None


def area_of(query: Query) -> BaseGeometry:
    try:
        area = on_globe(query.geometry)
    except ValueError as error:
        raise CatalogError(f"The area cannot be searched: {error}; correct it.") from None
    shapely.prepare(area)
    return area


def malformed(found: Found, error: Exception) -> CatalogError:
    reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
    return CatalogError(
        f"Item {found.item.get('id', 'without an id')} in {unsigned(found.base)} is not valid "
        f"STAC ({reason}); repair the item or add its id to exclude."
    )


def sift(
    items: Iterable[Found], query: Query, area: BaseGeometry
) -> Iterator[tuple[Found, Candidate | None, Filter | None]]:
    """Each item, with the first filter that it fails, if any."""
    excluded, platforms = set(query.exclude), query.wanted_platforms
    for found in items:
        is_excluded = False
        try:
            is_excluded = found.item["id"] in excluded
            candidate = _candidate(found, query)
            failed = (
                _failed(candidate, query, area, platforms) if candidate else _other(found, query)
            )
        except MALFORMED as error:
            if not is_excluded:
                raise malformed(found, error) from None
            failed = None
        if is_excluded and failed in (None, "assets"):
            yield found, None, "exclude"
        else:
            yield found, candidate, failed


def _other(found: Found, query: Query) -> Filter:
    """Why an item is not of the product. With no collection, only its assets can tell."""
    item = found.item
    if item.get("collection") or (identity := NAMINGS[query.product.naming](item)).foreign:
        return "product"
    return "assets" if any(asset_keys(item, query, identity.platform).values()) else "product"


def _failed(
    candidate: Candidate, query: Query, area: BaseGeometry, platforms: tuple[str, ...]
) -> Filter | None:
    identity, cloud = candidate.identity, candidate.cloud_cover
    if not area.intersects(candidate.footprint):
        return "area"
    if not query.start <= candidate.day <= query.end:
        return "dates"
    # An item that names no platform passes the product's default, but not an explicit choice.
    if platforms and identity.platform not in platforms and (identity.platform or query.platforms):
        return "platform"
    if query.tiers and identity.tier and identity.tier.upper() not in query.tiers:
        return "tier"
    if query.max_cloud is not None and cloud is not None and cloud > query.max_cloud:
        return "cloud"
    return None


def _candidate(found: Found, query: Query) -> Candidate | None:
    item, product = found.item, query.product
    collection = item.get("collection")
    wanted = (query.collection,) if query.collection else product.collection_ids
    is_named = collection in wanted
    is_another = query.collection or (wanted and collection in _BUILT_IN_COLLECTIONS)
    if collection and not is_named and is_another:
        return None
    identity = NAMINGS[product.naming](item)
    if identity.foreign or not (is_named or _has_assets(item, query, identity)):
        return None

    properties = item["properties"]
    is_period = bool(product.period_days or identity.day) or _spans_days(properties)
    first, second = ("start_datetime", "datetime") if is_period else ("datetime", "start_datetime")
    time = _utc(properties.get(first) or properties[second])
    footprint = on_globe(item.get("geometry") or _box(item["bbox"]))
    # Exactly midnight is a date with no time, which has no solar day but its own.
    is_date = is_period or time.time() == datetime.min.time()
    solar = timedelta(hours=0 if is_date else middle_longitude(footprint) / 15)
    day = identity.day or (time + solar).date()
    cloud = properties.get("eo:cloud_cover")
    cloud = float(cloud) if cloud is not None and float(cloud) >= 0 else None
    return Candidate(found, identity, time, day, is_period, footprint, cloud)


def _has_assets(item: Json, query: Query, identity: Identity) -> bool:
    """Half of them will do: an incomplete item has to be reported, not passed over."""
    keys = list(asset_keys(item, query, identity.platform).values())
    present = sum(key is not None for key in keys)
    return 2 * present >= len(keys) or (present > 0 and identity.acquisition is not None)


def _spans_days(properties: Json) -> bool:
    start, end = properties.get("start_datetime"), properties.get("end_datetime")
    return bool(start and end) and _utc(str(end)) - _utc(str(start)) > timedelta(hours=23)


def _utc(text: str) -> datetime:
    time = datetime.fromisoformat(text.upper())
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _box(bbox: list[float]) -> Json:
    (west, south), (east, north) = bbox[:2], bbox[len(bbox) // 2 :][:2]
    east += 360 * (east < west)
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Polygon", "coordinates": [ring]}
