"""The bytes of assets, whole or by range. Only what an item lists is served."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from fastapi import APIRouter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse

from cropcube_catalog.errors import AssetError
from cropcube_catalog.hrefs import is_url
from cropcube_catalog.index.root import Root, is_inside
from cropcube_catalog.scenes import Json
from cropcube_catalog.server.api import find_collection
from cropcube_catalog.server.documents import find_item
from cropcube_catalog.server.live import Live

_PIECE = 2**22  # bytes fetched from object storage at a time
# An asset may be a page or an SVG, whose scripts must not run as the server's.
_HEADERS = {"Content-Security-Policy": "sandbox", "Cache-Control": "no-cache"}


def href_of(root: Root, document: Json, source: str, key: str, inner: str = "") -> str:
    """Where an asset is, or the file `inner` of a store. Raises HTTPException."""
    asset = (document.get("assets") or {}).get(key)
    if asset is None:
        raise HTTPException(404, f"{document['id']} has no asset {key}")
    path = root.path_of(asset["href"], source).rstrip("/")
    is_store = "zarr" in str(asset.get("type")) or path.endswith((".zarr", ".tiles"))
    if inner and not (is_store and re.fullmatch(r"((?!\.\.?(/|$))[^/\\\0?#%]+(/|$))+", inner)):
        raise HTTPException(404, f"the asset {key} has no such part")
    href = root.absolute(f"{path}/{inner}" if inner else path)
    if not is_inside(path) or (
        not is_url(href) and not Path(href).resolve().is_relative_to(Path(root.folder).resolve())
    ):
        raise HTTPException(403, f"the asset {key} lies outside the catalog, so it is not served")
    return href


def asset_routes(live: Live) -> APIRouter:
    router = APIRouter(tags=["Assets"], include_in_schema=False)

    @router.api_route(
        "/collections/{collection}/items/{id}/assets/{key}/{path:path}", methods=["GET", "HEAD"]
    )
    def of_item(request: Request, collection: str, id: str, key: str, path: str) -> Response:
        hit = live.read(lambda index: find_item(index, collection, id))
        return _send(request, live.root, hit.item, hit.source, unquote(key), path)

    @router.api_route("/collections/{collection}/assets/{key}/{path:path}", methods=["GET", "HEAD"])
    def of_collection(request: Request, collection: str, key: str, path: str) -> Response:
        document, source = find_collection(live.index(), collection)
        return _send(request, live.root, document, source, unquote(key), path)

    return router


def _send(
    request: Request, root: Root, document: Json, source: str, key: str, path: str
) -> Response:
    """`path` is the asset's own file name, which tells clients its format, and any part of it."""
    name, _, inner = path.partition("/")
    if name.endswith(".tiles"):  # a mosaic names its tiles from its own address
        key = f"{key.removesuffix('-tiles')}-tiles"
    if name != href_of(root, document, source, key).rpartition("/")[2]:
        raise HTTPException(404, f"the asset {key} has another name")
    href, kind = href_of(root, document, source, key, inner), document["assets"][key].get("type")
    if inner or not (isinstance(kind, str) and kind.isascii() and kind.isprintable()):
        kind = "application/octet-stream"
    if is_url(href):
        return _relay(request, root, href, kind)
    if not os.path.isfile(href):  # noqa: PTH113 (Path raises for too long a name)
        raise HTTPException(404, f"the asset {key} has no such file")
    return FileResponse(href, media_type=kind, headers=_HEADERS)


def _relay(request: Request, root: Root, href: str, kind: str) -> Response:
    try:
        size = root.access.head(href, 1)[1]
    except AssetError as error:
        raise HTTPException(404 if "HTTP 404" in str(error) else 502, str(error)) from None
    start, end, headers = 0, size, {**_HEADERS, "Accept-Ranges": "bytes"}
    wanted = re.fullmatch(r"bytes=(\d{0,18})-(\d{0,18})", request.headers.get("range", ""))
    if wanted and any(wanted.groups()):
        first, last = wanted.groups()
        start = int(first) if first else max(size - int(last), 0)
        end = min(int(last) + 1, size) if first and last else size
        if start >= end:
            raise HTTPException(416, "the range is empty", {"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"

    def pieces() -> Iterator[memoryview]:
        for at in range(start, end if request.method == "GET" else 0, _PIECE):
            yield root.access.read_ranges(href, [(at, min(at + _PIECE, end))])[0]

    headers["Content-Length"] = str(end - start)
    return StreamingResponse(pieces(), 206 if "Content-Range" in headers else 200, headers, kind)
