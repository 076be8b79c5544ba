"""A page of a search: where it starts, which fields it shows, and the link to the next."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import Request

from cropcube_catalog.index.table import Index
from cropcube_catalog.index.values import Rows
from cropcube_catalog.scenes import Json
from cropcube_catalog.server.documents import GEOJSON, link


@dataclass(frozen=True)
class Page:
    limit: int
    token: str | None
    include: frozenset[str]
    exclude: frozenset[str]


def start_of(token: str | None, index: Index, rows: Rows) -> int:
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


def next_link(request: Request, body: Json | None, token: str) -> Json:
    if body is None:
        href = str(request.url.include_query_params(token=token))
        return {**link("next", href, GEOJSON), "method": "GET"}
    more = {"method": "POST", "body": {**body, "token": token}}
    return {**link("next", str(request.url), GEOJSON), **more}


def chosen(item: Json, page: Page) -> Json:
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
