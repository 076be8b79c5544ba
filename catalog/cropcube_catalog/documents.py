"""The items of a static catalog, a collection or an ItemCollection, as plain JSON."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_url, is_web, resolve, unsigned
from cropcube_catalog.scenes import Json

_BATCH = 16


class Found(NamedTuple):
    """An item and where it was found."""

    item: Json
    base: str
    """What its relative hrefs start from."""
    source: str | None
    """Its own path or URL, if it has one."""


def links_of(document: Json, *rels: str) -> list[Json]:
    """The document's links of these relations."""
    links = document.get("links") or ()
    return [link for link in links if link.get("rel") in rels and link.get("href")]


def listed(item: Json, base: str) -> Found:
    """An item that came in a list, where only an absolute self link says where it lives."""
    if not isinstance(item, dict):
        raise CatalogError(f"{unsigned(base)} lists something that is not an item; correct it.")
    own = next((link["href"] for link in links_of(item, "self")), None)
    if own and (is_url(own) or own.startswith("/")):
        own = resolve(own, base)
        return Found(item, base if _is_downloaded(item, base) else own, own)
    return Found(item, base, None if is_web(base) else base)


def _is_downloaded(item: Json, base: str) -> bool:
    """Whether a local file's item points to local assets, though it kept its provider's links."""
    hrefs = (str(asset.get("href")) for asset in (item.get("assets") or {}).values())
    return not is_url(base) and any(
        href.startswith("/") or (not is_url(href) and Path(resolve(href, base)).exists())
        for href in hrefs
    )


def walk(root: Json, href: str, load: Callable[[str], Json]) -> Iterator[Found]:
    """Every item under a document, following each link once."""
    seen, waiting = {href}, list[str]()
    batch = [(root, href)]
    with ThreadPoolExecutor(_BATCH) as pool:
        while batch:
            for document, location in batch:
                yield from _items_in(document, location)
                for target in _targets(document, location):
                    if target not in seen:
                        seen.add(target)
                        waiting.append(target)
            locations = list(islice(reversed(waiting), _BATCH))
            del waiting[-_BATCH:]
            # Threads hide a server's latency, but would only slow down reading a disk.
            documents = pool.map(load, locations) if is_url(href) else map(load, locations)
            batch = list(zip(documents, locations, strict=True))


def _items_in(document: Json, location: str) -> Iterator[Found]:
    kind = document.get("type")
    if kind == "Feature":
        yield Found(document, location, location)
    elif kind == "FeatureCollection":
        yield from (listed(item, location) for item in document.get("features") or ())
    elif "links" not in document:
        raise CatalogError(
            f"{unsigned(location)} is not a STAC catalog, collection, item or ItemCollection; "
            "name one of those."
        )


def _targets(document: Json, location: str) -> list[str]:
    kind = document.get("type")
    if kind == "Feature":
        links = []
    elif kind == "FeatureCollection":
        # A page saved to disk stands for itself; one from a server goes on.
        more = is_web(location) and document.get("features")
        links = links_of(document, "next") if more else []
    else:
        links = links_of(document, "child", "item") or links_of(document, "items")
    return [resolve(link["href"], location) for link in links]
