"""The web application: the API, the assets, and what guards them."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from stac_fastapi.api.app import StacApi
from stac_fastapi.api.models import create_get_request_model, create_post_request_model
from stac_fastapi.extensions import (
    FieldsExtension,
    FilterExtension,
    QueryExtension,
    SortExtension,
    TokenPaginationExtension,
)
from stac_fastapi.types.config import ApiSettings
from stac_fastapi.types.extension import ApiExtension
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.publish.items import STAC_VERSION
from cropcube_catalog.server.api import (
    Client,
    GetItems,
    GetSearch,
    PostSearch,
    Queryables,
    post_search,
)
from cropcube_catalog.server.assets import asset_routes
from cropcube_catalog.server.live import Live

MOST_BODY_BYTES = 2**22
# The release that pystac-client knows.
_SORTS = [f"https://api.stacspec.org/v1.0.0/{p}#sort" for p in ("item-search", "ogcapi-features")]
_CQL2 = "http://www.opengis.net/spec/cql2/1.0/conf"
_OPERATORS = ["advanced-comparison-operators", "case-insensitive-comparison", "arithmetic"]
_OPERATORS += ["accent-insensitive-comparison", "basic-spatial-functions", "spatial-functions"]
_OPERATORS += ["temporal-functions", "array-functions", "property-property"]


def create_app(live: Live, hosts: Sequence[str] = (), origins: Sequence[str] = ()) -> FastAPI:
    """`hosts` are the names that it answers to, or none for any; `origins` may read it by CORS."""
    filters = FilterExtension(client=Queryables(live=live))
    operators = [f"{_CQL2}/{name}" for name in _OPERATORS]
    filters.conformance_classes = [*filters.conformance_classes, *operators]
    sort = SortExtension(conformance_classes=_SORTS)
    extensions: list[ApiExtension] = [filters, sort, FieldsExtension(), TokenPaginationExtension()]
    extensions.append(QueryExtension())
    app = StacApi(
        settings=ApiSettings(_env_file=None),
        client=Client(live=live),
        extensions=extensions,
        stac_version=STAC_VERSION,
        title="cropcube",
        description="Results of cropcube jobs",
        # The library's page of documentation loads its scripts from the internet.
        app=FastAPI(title="cropcube", openapi_url="/api", docs_url=None, redoc_url=None),
        middlewares=[],
        search_get_request_model=create_get_request_model(extensions, GetSearch),
        search_post_request_model=post_search(create_post_request_model(extensions, PostSearch)),
        items_get_request_model=create_get_request_model(extensions, GetItems),
    ).app
    app.include_router(asset_routes(live))
    for kind in (HTTPException, RequestValidationError, CatalogError):
        app.add_exception_handler(kind, _refusal)
    if origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"]
        )
    app.add_middleware(_Guard, hosts=hosts)
    return app


def _refusal(_: Request | None, error: Exception) -> JSONResponse:
    status, reason, headers = 503, str(error), None
    if isinstance(error, HTTPException):
        status, reason, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        problem: Any = error.errors()[0]
        status, reason = 400, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    reason = reason.encode(errors="replace").decode()  # it may quote half a character
    body = {"code": HTTPStatus(status).phrase.replace(" ", ""), "description": reason}
    return JSONResponse(body, status, headers)


class _Guard:
    """Refuses huge bodies, and other sites' names pointed at this machine (DNS rebinding)."""

    def __init__(self, app: ASGIApp, hosts: Sequence[str]) -> None:
        self._app, self._hosts = app, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def bounded() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MOST_BODY_BYTES:
                raise HTTPException(413, "the request is over 4 MiB; simplify its geometry")
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Content-Type-Options"] = "nosniff"
            await send(message)

        host = Headers(scope=scope).get("host", "") if scope["type"] == "http" else None
        if (
            host is not None
            and self._hosts
            and not {host, host.rpartition(":")[0]} & {*self._hosts}
        ):
            error = HTTPException(400, f"this server answers only to {', '.join(self._hosts)}")
            await _refusal(None, error)(scope, receive, send)
        else:
            await self._app(scope, bounded, marked)
