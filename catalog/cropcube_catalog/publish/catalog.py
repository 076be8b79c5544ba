"""Writing items as a static catalog that stays valid when its folder is moved."""

import hashlib
import json
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_url
from cropcube_catalog.publish.items import STAC_VERSION, collection_path
from cropcube_catalog.scenes import Json

_ROOT = "catalog.json"
_DESCRIPTIONS = {
    "composites": "Cloud-masked composites of satellite imagery, one per period.",
    "cubes": "Cloud-masked time series of satellite imagery.",
    "models": "Trained crop classification models.",
    "maps": "Crop maps, with the confidence of each pixel.",
}


def item_path(collection: str, id: str) -> str:
    """Where an item is, relative to the catalog's root. Any id gives a safe name of its own."""
    name = re.sub(r"[^\w.-]+", "-", id).lstrip(".")[:60]
    if name != id or name.lower() == "collection":
        name = f"{name}-{hashlib.sha256(id.encode()).hexdigest()[:8]}"
    return f"stac/{collection}/{name}.json"


def write_catalog(
    put: Callable[[str, bytes], None], id: str, description: str, items: Sequence[Json]
) -> None:
    """Write items, then collections, then ``catalog.json``, so that no link is ever dangling.

    ``put`` takes a path relative to the root. Raises CatalogError if two items share an id.
    """
    collections: dict[str, dict[str, Json]] = defaultdict(dict)
    for item in sorted(items, key=lambda item: (item["collection"], item["id"])):
        members, path = collections[item["collection"]], item_path(item["collection"], item["id"])
        if path in members:
            raise CatalogError(f"Two {item['collection']} are named {item['id']}; rename one.")
        members[path] = item

    def write(path: str, document: Json, *links: Json) -> None:
        linked = {**document, "links": [_link("root", _ROOT), *links]}
        text = json.dumps(_strict(_rebased(linked, path)), indent=2, ensure_ascii=False)
        put(path, f"{text}\n".encode())

    for name, members in collections.items():
        for path, item in members.items():
            write(path, item, _link("parent", collection_path(name)), *item["links"])
        links = (_link("item", path, "application/geo+json") for path in members)
        collection = _collection(name, list(members.values()))
        write(collection_path(name), collection, _link("parent", _ROOT), *links)
    root = {"type": "Catalog", "stac_version": STAC_VERSION, "id": id}
    children = (_link("child", collection_path(name)) for name in collections)
    write(_ROOT, {**root, "description": description or id}, *children)


def _link(rel: str, href: str, media_type: str = "application/json") -> Json:
    return {"rel": rel, "href": href, "type": media_type}


def _collection(name: str, items: Sequence[Json]) -> Json:
    wests, souths, easts, norths = zip(*(item["bbox"] for item in items), strict=True)
    west, east = min(wests), max(easts)
    if any(w > e for w, e in zip(wests, easts, strict=True)):  # one crosses the antimeridian
        west, east = -180, 180
    start = min(item["properties"]["start_datetime"] for item in items)
    end = max(item["properties"]["end_datetime"] for item in items)
    return {
        "type": "Collection",
        "stac_version": STAC_VERSION,
        "id": name,
        "description": _DESCRIPTIONS.get(name, name),
        "license": "other",
        "extent": {
            "spatial": {"bbox": [[west, min(souths), east, max(norths)]]},
            "temporal": {"interval": [[start, end]]},
        },
    }


def _rebased(document: Json, path: str) -> Json:
    """The document with its root-relative hrefs made relative to its own folder."""
    folder = posixpath.dirname(path)

    def rebase(entry: Json) -> Json:
        href = entry["href"]
        if is_url(href) or posixpath.isabs(href):
            return entry
        if not folder or href.startswith(f"{folder}/"):
            return {**entry, "href": f"./{href.removeprefix(f'{folder}/')}"}
        return {**entry, "href": posixpath.normpath("../" * path.count("/") + href)}

    rebased = {**document, "links": [rebase(link) for link in document["links"]]}
    if "assets" in document:
        rebased["assets"] = {key: rebase(asset) for key, asset in document["assets"].items()}
    return rebased


def _strict(value: Any) -> Any:
    """JSON has no NaN, which an accuracy can be, and no NumPy types."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
