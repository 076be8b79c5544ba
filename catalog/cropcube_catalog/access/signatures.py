"""Signatures that a static catalog put on its hrefs.

Scenes hold unsigned hrefs, since scene lists are stored and published. A signature that we cannot
make ourselves stays in the catalog, and a process that is refused a file looks it up there.
"""

import threading
import time
from typing import NamedTuple
from urllib.parse import urlsplit

from cropcube_catalog.documents import links_of, walk
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_web, resolve, split_query, unsigned
from cropcube_catalog.providers import provider_of

_REREAD_AFTER = 30  # seconds; keeps many missing files from walking the catalog once each


class _Signed(NamedTuple):
    hrefs: dict[str, str]
    read_at: float


_catalogs: dict[str, _Signed] = {}
_lock = threading.Lock()


def inherited(href: str, catalog: str) -> str:
    """An unsigned href with the catalog URL's own credentials, if both are on one server."""
    if catalog == unsigned(catalog) or href != unsigned(href):
        return href
    parts, own, bare = urlsplit(href), urlsplit(catalog), urlsplit(unsigned(catalog))
    if parts[:2] != bare[:2]:
        return href
    query = "&".join(filter(None, (parts.query, split_query(own.query)[1])))
    return parts._replace(netloc=own.netloc, query=query).geturl()


def known(href: str, catalog: str) -> str:
    """The href as signed as it can be without reading anything."""
    signed = _catalogs.get(catalog)
    return (signed and signed.hrefs.get(href)) or inherited(href, catalog)


def looked_up(href: str, catalog: str, refused: str) -> str:
    """The href as the catalog signs it now."""
    is_raster = unsigned(catalog).lower().endswith((".tif", ".tiff"))
    if not is_web(href) or provider_of(catalog) or is_raster:
        return refused
    with _lock:
        signed = _catalogs.get(catalog)
        if (
            signed is None
            or signed.hrefs.get(href) == refused
            or (href not in signed.hrefs and time.monotonic() - signed.read_at > _REREAD_AFTER)
        ):
            _catalogs[catalog] = _Signed(_read(catalog), time.monotonic())
    return known(href, catalog)


def _read(catalog: str) -> dict[str, str]:
    from cropcube_catalog.access import access_for

    access, signed = access_for(catalog), {}
    try:
        href = access.root_href()
        root = access.read_json(href)
        if links_of(root, "search"):
            return {}
        for item, base, _ in walk(root, href, access.read_json):
            for asset in (item.get("assets") or {}).values():
                href = resolve(asset.get("href", ""), base)
                if href != unsigned(href):
                    signed[unsigned(href)] = href
    except CatalogError:
        pass  # the refusal that led here is the error to report
    return signed
