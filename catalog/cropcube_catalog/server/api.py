"""STAC API: core, collections, features and item search, with filter, sort, fields and paging."""

from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import unquote

import attr
import orjson
from fastapi import Query as Parameter
from pydantic import BaseModel, Field, create_model
from stac_fastapi.api.models import ItemCollectionUri
from stac_fastapi.extensions.filter.client import BaseFiltersClient
from stac_fastapi.extensions.filter.request import FilterLang
from stac_fastapi.types.core import BaseCoreClient
from stac_fastapi.types.search import BaseSearchGetRequest
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.index import cql
from cropcube_catalog.index.export import collections_of, default_collection
from cropcube_catalog.index.query import Query
from cropcube_catalog.index.table import Index
from cropcube_catalog.index.values import Rows
from cropcube_catalog.scenes import Json
from cropcube_catalog.server.documents import GEOJSON, JSON, Site, find_item, link
from cropcube_catalog.server.live import Live
from cropcube_catalog.server.pages import Page, chosen, next_link, start_of

MOST_ITEMS = 10_000  # in a page
_CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
_QUERY_OPERATORS = {
    "eq": "=",
    "neq": "<>",
    "lt": "<",
    "lte": "<=",
    "gt": ">",
    "gte": ">=",
    "in": "in",
}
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


class PostSearch(BaseModel):
    """Its values are checked as those of a GET are. The library's own refuses plain dates."""

    collections: list[str] | None = None
    ids: list[str] | None = None
    bbox: list[float] | None = None
    intersects: Json | None = None
    datetime: str | None = None
    limit: int | None = Field(10, description=f"Items in a page, up to {MOST_ITEMS:,}")


def post_search(model: type[BaseModel]) -> type[BaseModel]:
    """The body of a search, with a filter in either language."""
    return create_model(
        "SearchBody",
        __base__=model,
        filter_expr=(Json | str | None, Field(None, alias="filter")),
        filter_lang=(FilterLang | None, Field(None, alias="filter-lang")),
    )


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

    def item_collection(self, collection_id: str, *_: Any, **kwargs: Any) -> Any:
        collection, _source = find_collection(self.live.index(), collection_id)
        return self.get_search(collections=[collection["id"]], **kwargs)

    def get_search(self, *_: Any, **kwargs: Any) -> Any:
        fields = [name.strip().removeprefix("+") for name in kwargs.get("fields") or ()]
        excluded = {name[1:] for name in fields if name.startswith("-")}
        given = kwargs | {"filter": kwargs["filter_expr"]}
        for name in ("intersects", "query"):
            try:
                given[name] = orjson.loads(kwargs.get(name) or "null")
            except ValueError:
                raise HTTPException(400, f"{name} is not valid JSON") from None
        included = frozenset(name for name in fields if name[:1] not in "-")
        page = Page(kwargs["limit"], kwargs["token"], included, frozenset(excluded))
        return self._search(kwargs["request"], given, page, None)

    def post_search(self, search_request: Any, **kwargs: Any) -> Any:
        try:
            body = search_request.model_dump(mode="json", by_alias=True, exclude_none=True)
            orjson.dumps([[[body]]])  # as it will stand in the `next` link
        except (TypeError, ValueError) as error:
            raise HTTPException(400, f"the body is not plain JSON: {error}") from None
        sort = ["-" * (key["direction"] == "desc") + key["field"] for key in body.get("sortby", ())]
        fields = [frozenset(body.get("fields", {}).get(key, ())) for key in ("include", "exclude")]
        page = Page(body.get("limit", 10), body.get("token"), *fields)
        given = body | {"sortby": sort, "filter_crs": body.get("filter-crs")}
        return self._search(kwargs["request"], given, page, body)

    def _search(self, request: Request, given: Json, page: Page, body: Json | None) -> Response:
        if not 1 <= page.limit <= MOST_ITEMS:
            raise HTTPException(400, f"limit must be from 1 to {MOST_ITEMS}; follow `next` links")
        if given.get("bbox") and given.get("intersects"):
            raise HTTPException(400, "give either bbox or intersects")
        if given.get("filter_crs") not in (None, _CRS84):
            raise HTTPException(400, f"filter-crs must be {_CRS84}")

        def read(index: Index) -> Json:
            site, rows = self._site(request, index), _rows(index, given)
            start = start_of(page.token, index, rows)
            shown = rows[start : start + page.limit]
            links = [link("root", site.base), link("self", str(request.url), GEOJSON)]
            if start + len(shown) < len(rows):
                token = f"{start + len(shown)}:{index.values('id').data[shown[-1]]}"
                links.append(next_link(request, body, token))
            return {
                "type": "FeatureCollection",
                "features": [chosen(site.item(hit), page) for hit in index.hits(shown)],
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
        if given.get("query"):
            filters = [*_conditions(given["query"]), True if query.filter is None else query.filter]
            query = replace(query, filter=cql.parse({"op": "and", "args": filters}))
        if default_collection(index) in query.collections:
            query = replace(query, collections=query.collections | {""})
        return query.rows(index)
    except CatalogError as error:
        raise HTTPException(400, str(error)) from None


def _conditions(query: Any) -> list[Json]:
    """The query extension, which is older than CQL2, as CQL2."""
    try:
        return [
            {"op": _QUERY_OPERATORS[op], "args": [{"property": name}, value]}
            for name, tests in query.items()
            for op, value in tests.items()
        ]
    except (AttributeError, KeyError):
        raise HTTPException(400, f"a query takes {', '.join(_QUERY_OPERATORS)}") from None


def _response(document: Json, media_type: str = JSON) -> Response:
    return Response(orjson.dumps(document), media_type=media_type)
