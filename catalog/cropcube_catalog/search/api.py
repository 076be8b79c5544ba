"""Item search on a STAC API, through pystac-client."""

import json
import logging
import marshal
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import islice

from pystac_client import ItemSearch
from pystac_client.stac_api_io import StacApiIO
from shapely.geometry.base import BaseGeometry

from cropcube_catalog.access.signatures import inherited
from cropcube_catalog.access.web import fetch_json
from cropcube_catalog.documents import Found, links_of, listed
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.footprints import geojson, outline
from cropcube_catalog.hrefs import resolve, unsigned
from cropcube_catalog.products.profile import ANY_PROVIDER
from cropcube_catalog.providers import PROVIDERS, provider_of
from cropcube_catalog.scenes import Json
from cropcube_catalog.search.query import Query
from cropcube_catalog.search.regions import regions_of, side_by_side

_PAGE_SIZE = 100
_FEW_PAGES = 3
_log = logging.getLogger(__name__)


class _PatientIO(StacApiIO):
    """pystac-client's own transport retries neither a POST nor a body that was cut off."""

    def __init__(self, url: str, catalog: str) -> None:
        super().__init__()
        self._url, self._catalog = url, catalog
        self._sent: set[str] = set()
        self._page: Json = {}

    def request(
        self,
        href: str,
        method: str | None = None,
        headers: dict[str, str] | None = None,
        parameters: Json | None = None,
    ) -> str:
        shown = unsigned(self._url)
        sent = json.dumps([href, headers, parameters], sort_keys=True)
        if sent in self._sent:
            raise CatalogError(f"The pages of {shown} run in a circle; try another catalog.")
        self._sent.add(sent)
        href = inherited(resolve(href, self._url), self._catalog)
        page = fetch_json(href, (method or "GET").upper(), parameters, headers)
        if not isinstance(page.get("features"), list):
            raise CatalogError(f"{shown} did not answer with items; check that it is a STAC API.")
        self._page = page
        return ""

    def json_loads(self, txt: str, *args: object, **kwargs: object) -> Json:
        """The page was parsed as it came, to tell whether it was whole."""
        return self._page


def collections_for(query: Query) -> tuple[str, ...]:
    """The collection ids to ask an API for. Raises CatalogError if there are none."""
    product, provider = query.product, provider_of(query.catalog)
    if query.collection:
        return (query.collection,)
    names = product.collection_ids
    if provider:
        names = product.collections.get(provider.name, product.collections.get(ANY_PROVIDER, ()))
    if not names:
        others = " or ".join(each.name for each in PROVIDERS if each.name in product.collections)
        raise CatalogError(
            f"No collection is known for {product.name} at {unsigned(query.catalog)}; "
            f"set collection{f', or use {others}' if others else ''}."
        )
    return names


def api_items(
    query: Query, landing: Json | None, area: BaseGeometry | None, *, any_date: bool = False
) -> Iterator[Found]:
    """The product's items around the query's dates, in no set order.

    ``landing`` is the API's root document, or None for a known provider. Only collection, area
    and time are sent, because servers differ in which other filters they honour.
    """
    provider = provider_of(query.catalog)
    if provider:
        url, method = f"{provider.url}/search", "POST"
    else:
        links = {link.get("method", "GET"): link for link in links_of(landing or {}, "search")}
        method = "POST" if "POST" in links else "GET"
        url = resolve(links[method]["href"], query.catalog)
    # Solar days are up to half a day off UTC. Times are explicit, since servers read a bare
    # end date as that day's first instant.
    one = timedelta(days=1)
    start, end = max(query.start, date.min + one) - one, min(query.end, date.max - one) + one
    collections = list(collections_for(query))

    def pages(region: BaseGeometry | None) -> Iterator[Json]:
        promised, ids = 0, set()
        for page in ItemSearch(
            url,
            method=method,
            stac_io=_PatientIO(url, query.catalog),
            limit=provider.page_size if provider else _PAGE_SIZE,
            collections=collections,
            intersects=None if region is None else geojson(region),
            datetime=None if any_date else f"{start}T00:00:00Z/{end}T23:59:59Z",
        ).pages_as_dicts():
            promised = promised or page.get("numberMatched") or 0
            items = (item for item in page["features"] if isinstance(item, dict))
            ids |= {(str(item.get("collection")), str(item.get("id"))) for item in items}
            yield page
        if len(ids) < promised:  # only a warning, because some servers estimate the count
            _log.warning("%s counted %d items but sent %d", unsigned(url), promised, len(ids))

    def all_pages() -> Iterator[Json]:
        """The first page tells whether the answer is long enough to be worth splitting."""
        whole = pages(None if area is None else outline(area))
        for page in islice(whole, 1):
            yield page
            if area and _is_long(page) and len(regions := regions_of(area)) > 1:
                whole = side_by_side([pages(outline(region)) for region in regions])
        yield from whole

    seen = set()
    for page in all_pages():
        for item in page["features"]:
            found = listed(item, url)
            # By content: of two versions under one id, the newer must win whichever comes first.
            if (key := (str(item.get("id")), hash(marshal.dumps(item, 2)))) not in seen:
                seen.add(key)
                yield found


def _is_long(page: Json) -> bool:
    if isinstance(count := page.get("numberMatched"), int):
        return count > _FEW_PAGES * len(page["features"])
    return bool(links_of(page, "next"))
