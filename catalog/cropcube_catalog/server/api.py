"""STAC API: core, collections, features and item search, with filter, sort, fields and paging."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any
from urllib.parse import unquote

import attr
import numpy as np
import orjson
from fastapi import Query as Parameter
from pydantic import Field
from stac_fastapi.api.models import ItemCollectionUri
from stac_fastapi.extensions.filter.client import BaseFiltersClient
from stac_fastapi.types.core import BaseCoreClient
from stac_fastapi.types.search import BaseSearchGetRequest, BaseSearchPostRequest
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.index.export import collections_of, default_collection
from cropcube_catalog.index.query import Query
from cropcube_catalog.index.table import Index
from cropcube_catalog.index.values import Rows
from cropcube_catalog.scenes import Json
from cropcube_catalog.server.documents import GEOJSON, JSON, Site, find_item, link
from cropcube_catalog.server.live import Live

MOST_ITEMS = 10_000  # in a page
_CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
_TYPES: dict[str, Json] = {
    "number": {"type": "number"},
    "text": {"type": "string"},
    "time": {"type": "string", "format": "date-time"},
    "boolean": {"type": "boolean"},
    "list": {"type": "array"},
    "any": {},
}

Limit = Annotated[int | None, Parameter(description=f"Items in a page, up to {MOST_ITEMS:,}")]
Time = Annotated[str | None, Parameter(description="A time, day, month or year, or START/END")]


# The library's own requests lower a huge limit without a word.
@attr.s
class GetSearch(BaseSearchGetRequest):
    limit: Limit = attr.ib(default=10)
    datetime: Time = attr.ib(default=None)


@attr.s
class GetItems(ItemCollectionUri):
    limit: Limit = attr.ib(default=10)
    datetime: Time = attr.ib(default=None)


class PostSearch(BaseSearchPostRequest):
    limit: int | None = Field(10, description=f"Items in a page, up to {MOST_ITEMS:,}")


@dataclass(frozen=True)
class _Page:
    limit: int
    token: str | None
    include: frozenset[str]
    exclude: frozenset[str]


@attr.s(kw_only=True)
class Client(BaseCoreClient):
    live: Live = attr.ib()

    def landing_page(self, **kwargs: Any) -> Any:
        site = self._site(kwargs["request"], self.live.index())
        page: Json = dict(self._landing_page(site.base, self.conformance_classes(), []))
        own = site.index.catalogs.get(site.index.root.name, {})
        page |= {key: own[key] for key in ("id", "title", "description") if key in own}
        page["title"] = own.get("title", page["id"])
        page["links"] += [
            link(
                "http://www.opengis.net/def/rel/ogc/1.0/queryables",
                f"{site.base}queryables",
                "application/schema+json",
            ),
            link("service-desc", f"{site.base}api", "application/vnd.oai.openapi+json;version=3.0"),
            *(link("child", site.collection_url(name)) for name in collections_of(site.index)),
        ]
        return _response(page)

    def all_collections(self, **kwargs: Any) -> Any:
        site = self._site(kwargs["request"], self.live.index())
        found = [site.collection(*each) for each in collections_of(site.index).values()]
        links = [link("root", site.base), link("self", f"{site.base}collections")]
        return _response({"collections": found, "links": links, "numberMatched": len(found)})

    def get_collection(self, collection_id: str, **kwargs: Any) -> Any:
        site = self._site(kwargs["request"], self.live.index())
        return _response(site.collection(*find_collection(site.index, collection_id)))

    def get_item(self, item_id: str, collection_id: str, **kwargs: Any) -> Any:
        def read(index: Index) -> Json:
            hit = find_item(index, collection_id, item_id)
            return self._site(kwargs["request"], index).item(hit)

        return _response(self.live.read(read), GEOJSON)

    def item_collection(self, collection_id: str, *_: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        collection, _source = find_collection(self.live.index(), collection_id)
        return self.get_search(collections=[collection["id"]], **kwargs)

    def get_search(self, *_: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        fields = [name.strip().removeprefix("+") for name in kwargs.get("fields") or ()]
        excluded = {name[1:] for name in fields if name.startswith("-")}
        try:
            area = orjson.loads(kwargs.get("intersects") or "null")
        except ValueError:
            raise HTTPException(400, "intersects is not valid JSON") from None
        given = kwargs | {"intersects": area, "filter": kwargs["filter_expr"]}
        included = frozenset(name for name in fields if name[:1] not in "-")
        page = _Page(kwargs["limit"], kwargs["token"], included, frozenset(excluded))
        return self._search(kwargs["request"], given, page, None)

    def post_search(self, search_request: Any, **kwargs: Any) -> Any:
        body = search_request.model_dump(mode="json", by_alias=True, exclude_none=True)
        sort = ["-" * (key["direction"] == "desc") + key["field"] for key in body.get("sortby", ())]
        fields = [frozenset(body.get("fields", {}).get(key, ())) for key in ("include", "exclude")]
        page = _Page(body.get("limit", 10), body.get("token"), *fields)
        given = body | {"sortby": sort, "filter_crs": body.get("filter-crs")}
        return self._search(kwargs["request"], given, page, body)

    def _search(self, request: Request, given: Json, page: _Page, body: Json | None) -> Response:
        if not 1 <= page.limit <= MOST_ITEMS:
            raise HTTPException(400, f"limit must be from 1 to {MOST_ITEMS}; follow `next` links")
        if given.get("bbox") and given.get("intersects"):
            raise HTTPException(400, "give either bbox or intersects")
        if given.get("filter_crs") not in (None, _CRS84):
            raise HTTPException(400, f"filter-crs must be {_CRS84}")

        def read(index: Index) -> Json:
            site, rows = self._site(request, index), _rows(index, given)
            start = _after(page.token, index, rows)
            shown = rows[start : start + page.limit]
            links = [link("root", site.base), link("self", str(request.url), GEOJSON)]
            if start + len(shown) < len(rows):
                token = f"{start + len(shown)}:{index.values('id').data[shown[-1]]}"
                links.append(_next(request, body, token))
            return {
                "type": "FeatureCollection",
                "features": [_chosen(site.item(hit), page) for hit in index.hits(shown)],
                "links": links,
                "numberMatched": len(rows),
                "numberReturned": len(shown),
            }

        return _response(self.live.read(read), GEOJSON)

    def _site(self, request: Request, index: Index) -> Site:
        return Site(str(request.base_url), index)


@attr.s(kw_only=True)
class Queryables(BaseFiltersClient):
    live: Live = attr.ib()

    def get_queryables(self, collection_id: str | None = None, **kwargs: Any) -> Json:
        index = self.live.index()
        kinds = index.properties
        if collection_id:
            rows = _rows(index, {"collections": [find_collection(index, collection_id)[0]["id"]]})
            kinds = {n: kind for n, kind in kinds.items() if index.values(n).known[rows].any()}
        return {
            "$schema": "https://json-schema.org/draft/2019-09/schema",
            "$id": str(kwargs["request"].url),
            "type": "object",
            "title": "What a filter can name",
            "properties": {
                "geometry": {"title": "geometry", "format": "geometry-any"},
                **{name: {"title": name, **_TYPES[kind]} for name, kind in kinds.items()},
            },
            "additionalProperties": True,
        }


def find_collection(index: Index, name: str) -> tuple[Json, str]:
    known = collections_of(index)
    if found := known.get(name) or known.get(unquote(name)):
        return found
    raise HTTPException(404, f"there is no collection {name}")


def _rows(index: Index, given: Json) -> Rows:
    parts = ("bbox", "intersects", "datetime", "collections", "ids", "filter", "sortby")
    try:
        query = Query.of(*(given.get(part) for part in parts))
        if default_collection(index) in query.collections:
            query = replace(query, collections=query.collections | {""})
        return query.rows(index)
    except CatalogError as error:
        raise HTTPException(400, str(error)) from None


def _after(token: str | None, index: Index, rows: Rows) -> int:
    """A page starts after the last item shown, even if others have come or gone since."""
    if token is None:
        return 0
    offset, colon, id = token.partition(":")
    if not (colon and offset.isascii() and offset.isdigit() and len(offset) < 12):
        raise HTTPException(400, "the token is not from a `next` link")
    places = np.flatnonzero(index.values("id").data[rows] == id) + 1
    if not len(places):  # it was deleted, and the next item has moved into its place
        return max(int(offset) - 1, 0)
    return int(places[np.abs(places - int(offset)).argmin()])


def _next(request: Request, body: Json | None, token: str) -> Json:
    if body is None:
        href = str(request.url.include_query_params(token=token))
        return {**link("next", href, GEOJSON), "method": "GET"}
    more = {"method": "POST", "body": {**body, "token": token}}
    return {**link("next", str(request.url), GEOJSON), **more}


def _chosen(item: Json, page: _Page) -> Json:
    """The fields extension. Of an included and an excluded path, the longer one counts."""
    if not (page.include or page.exclude):
        return item
    include = page.include and page.include | ({"id", "collection", "type"} - page.exclude)

    def pick(node: Json, prefix: str, wanted: bool) -> Json:
        picked = {}
        for key, value in node.items():
            path = prefix + key
            own = path in include or (wanted and path not in page.exclude)
            if isinstance(value, dict) and _leads_into(path, include | page.exclude):
                value = pick(value, f"{path}.", own)
                own = own or bool(value)
            if own:
                picked[key] = value
        return picked

    return pick(item, "", not include)


def _leads_into(path: str, names: Iterable[str]) -> bool:
    return any(name.startswith(f"{path}.") for name in names)


def _response(document: Json, media_type: str = JSON) -> Response:
    return Response(orjson.dumps(document), media_type=media_type)
