"""A catalog as the newline-delimited JSON that `pypgstac load` reads."""

from collections.abc import Iterator
from urllib.parse import quote

from cropcube_catalog.documents import links_of
from cropcube_catalog.hrefs import is_web, unsigned
from cropcube_catalog.index.root import is_inside
from cropcube_catalog.index.table import Hit, Index
from cropcube_catalog.scenes import Json

STRUCTURE = ("self", "root", "parent", "collection", "child", "item", "items")
"""Relations that a server writes itself."""


def located(document: Json, source: str, index: Index, base: str | None = None) -> Json:
    """A copy whose hrefs are absolute. `base` stands for the catalog's folder."""

    def place(entry: Json) -> Json:
        path = index.root.path_of(entry["href"], source)
        if base is None or not is_inside(path):
            return {**entry, "href": index.root.absolute(path)}
        return {**entry, "href": f"{base.rstrip('/')}/{quote(path) if is_web(base) else path}"}

    placed = {**document, "links": [place(k) for k in document.get("links") or () if k.get("href")]}
    if document.get("assets"):
        placed["assets"] = {key: place(asset) for key, asset in document["assets"].items()}
    return placed


def standalone(hit: Hit, index: Index) -> Json:
    """An item that can be used wherever it is saved."""
    item = located(hit.item, hit.source, index)
    if hit.source not in index.documents and not links_of(item, "self"):
        href = unsigned(index.root.absolute(hit.source))
        item["links"].append({"rel": "self", "href": href, "type": "application/geo+json"})
    return item


def collections_of(index: Index) -> dict[str, tuple[Json, str]]:
    """Each collection and its path. One is made up for items that name none that is linked."""
    found = {doc["id"]: (doc, path) for path, doc in index.catalogs.items() if "extent" in doc}
    for name in sorted(set(index.values("collection").data) - set(found)):
        made_up: Json = {
            "type": "Collection",
            "stac_version": "1.1.0",
            "id": name or default_collection(index),
            "description": "Items of a catalog that does not describe their collection.",
            "license": "other",
            "extent": {
                "spatial": {"bbox": [[-180, -90, 180, 90]]},
                "temporal": {"interval": [[None, None]]},
            },
            "links": [],
        }
        found.setdefault(made_up["id"], (made_up, index.root.name))
    return found


def default_collection(index: Index) -> str:
    """Where APIs and pgstac, which need one, put an item that has no collection."""
    return str(index.catalogs.get(index.root.name, {}).get("id", "items"))


def pgstac_collections(index: Index, base: str | None) -> Iterator[Json]:
    for collection, path in collections_of(index).values():
        yield _unlinked(located(collection, path, index, base))


def pgstac_items(index: Index, base: str | None) -> Iterator[Json]:
    for hit in index.hits(range(len(index))):
        item = _unlinked(located(hit.item, hit.source, index, base))
        yield {**item, "collection": item.get("collection") or default_collection(index)}


def _unlinked(document: Json) -> Json:
    return {**document, "links": [k for k in document["links"] if k["rel"] not in STRUCTURE]}
