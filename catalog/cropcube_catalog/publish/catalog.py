"""A static catalog that many jobs may add to at once, and that stays valid when it is moved.

Each item is a file of its own. A collection lists whatever its folder holds, and is written after
its items, as the root is after its collections. So no link dangles and no item is lost.
"""

import hashlib
import json
import math
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_url, unsigned
from cropcube_catalog.index.root import is_inside, parsed
from cropcube_catalog.paths import is_bucket
from cropcube_catalog.publish.folder import Folder
from cropcube_catalog.publish.items import STAC_VERSION, collection_path
from cropcube_catalog.scenes import Json

ROOT = "catalog.json"
_FORMAT, _VERSION = "cropcube:format", 1  # of the folders and of the `cropcube:` properties
_DESCRIPTIONS = {
    "composites": "Cloud-masked composites of satellite imagery, one per period.",
    "cubes": "Cloud-masked time series of satellite imagery.",
    "models": "Trained crop classification models.",
    "maps": "Crop maps, with the confidence of each pixel.",
    "areas": "Hectares by class and zone.",
    "histograms": "Histograms of crop pixels by zone, year, band and time.",
    "experiments": "Accuracy of each model on each site and year.",
    "yields": "Yield forecasts by zone.",
}


def item_path(collection: str, id: str) -> str:
    """Where an item is, relative to the catalog's root. Any id gives a safe name of its own."""
    name = re.sub(r"[^\w.-]+", "-", id).lstrip(".")[:60]
    if name != id or name.lower() == "collection":
        name = f"{name}-{hashlib.sha256(id.encode()).hexdigest()[:8]}"
    return f"stac/{collection}/{name}.json"


def local_assets(item: Json) -> set[str]:
    return {asset["href"] for asset in item["assets"].values() if is_inside(asset["href"])}


@dataclass(frozen=True)
class Catalog:
    """Items go in and come out with hrefs relative to the root. The methods raise CatalogError."""

    store: Folder

    @classmethod
    def at(cls, location: str) -> "Catalog":
        """A folder, or s3:// gs:// az://, with or without catalog.json at its end."""
        location = location.removesuffix(f"/{ROOT}")
        if is_url(location) and not is_bucket(location):
            raise CatalogError(
                f"{unsigned(location)} cannot be published to; name a folder, or a URL that "
                "starts with s3://, gs:// or az://"
            )
        return cls(Folder(location))

    def add(self, items: Sequence[Json], id: str, description: str) -> None:
        """Add or replace items whose data are in place, in a catalog that has one writer."""
        check_ids(items)
        for item in items:
            self.put(item["collection"], item["id"], partial(lambda new, _: new, item))
        held = list(self.items())
        self.link({i["collection"] for i in held}, id, description, held, exclusive=True)

    def put(self, collection: str, id: str, make: Callable[[Json | None], Json]) -> Json | None:
        """Write the item that `make` returns, given the one that it replaces. Returns that one."""
        path = item_path(collection, id)

        def change(old: bytes | None) -> bytes:
            item = make(_item(old, path))
            above = [_link("root", ROOT), _link("parent", collection_path(collection))]
            return _text(_rebased({**item, "links": above + item["links"]}, path))

        return _item(self.store.update(path, change), path)

    def link(
        self,
        collections: Iterable[str],
        id: str,
        description: str,
        items: Sequence[Json] = (),
        *,
        exclusive: bool = False,
    ) -> None:
        """Make the collections list their folders, and the root the collections.

        Extents grow to hold `items`. If `exclusive`, those are all there are, and the root is
        named anew. Otherwise it keeps its name, as it keeps whatever else was written by hand.
        """
        names = sorted(collections)
        for name in names:
            own = [item for item in items if item["collection"] == name]
            self._converge(collection_path(name), partial(self._collection, name, own, exclusive))

        def root(old: Json) -> Json:
            named = {"id": id, "description": description or id}
            new = {"type": "Catalog", "stac_version": STAC_VERSION, **named, **old}
            new[_FORMAT] = _VERSION
            links = new.get("links") or [_link("root", f"./{ROOT}")]
            held = {posixpath.normpath(link["href"]) for link in links}
            more = [path for path in map(collection_path, names) if path not in held]
            links = links + [_link("child", f"./{path}") for path in more]
            return {**new, **(named if exclusive else {}), "links": links}

        self._converge(ROOT, root)

    def item(self, collection: str, id: str) -> Json | None:
        return _item(self.store.read(item_path(collection, id)), item_path(collection, id))

    def items(self) -> Iterator[Json]:
        """What the catalog holds in its own collections."""
        for name in sorted(name for name in self.store.names("stac") if "." not in name):
            for path in self._members(name):
                if item := _item(self.store.read(path), path):
                    yield item

    def withdraw(self, items: Sequence[Json]) -> None:
        """Unlist items and then delete their files. Their data stay."""
        for item in items:
            path = item_path(item["collection"], item["id"])
            href = f"./{posixpath.basename(path)}"

            def without(old: Json, href: str = href) -> Json:
                return {**old, "links": [link for link in old["links"] if link["href"] != href]}

            if self.store.read(collection_path(item["collection"])):
                self._converge(collection_path(item["collection"]), without)
            self.store.delete(path)

    def document(self, path: str, content: bytes | None) -> Json:
        """The root or a collection, which is empty if it is absent. No other file is replaced."""
        document = {} if content is None else parsed(content)
        kind = "Catalog" if path == ROOT else "Collection"
        if content is not None and not (document and document.get("type") == kind):
            raise CatalogError(
                f"{self.store.location}/{path} is not a STAC {kind}; repair or delete it, or "
                "publish elsewhere"
            )
        if isinstance(found := (document or {}).get(_FORMAT), int) and found > _VERSION:
            raise CatalogError(
                f"{self.store.location}/{path} has format {found} and this version writes "
                f"{_VERSION}; upgrade cropcube"
            )
        return document or {}

    def check(self) -> None:
        """Refuse a root that is no STAC Catalog, or that a later release wrote."""
        self.document(ROOT, self.store.read(ROOT))

    def _converge(self, path: str, make: Callable[[Json], Json]) -> None:
        """Write until nothing is left to change.

        The last writer thereby sees every item, even on a server that ignores write conditions.
        """
        changed = True

        def change(content: bytes | None) -> bytes:
            nonlocal changed
            new = make(old := self.document(path, content))
            changed = new != old
            return _text(new) if changed or content is None else content

        while changed:
            self.store.update(path, change)

    def _members(self, collection: str) -> list[str]:
        names = set(self.store.names(f"stac/{collection}")) - {"collection.json"}
        return sorted(f"stac/{collection}/{n}" for n in names if re.fullmatch(r"[^.].*\.json", n))

    def _collection(self, name: str, items: Sequence[Json], exclusive: bool, old: Json) -> Json:
        above = f"../../{ROOT}"
        links = old.get("links") or [_link("root", above), _link("parent", above)]
        listed = {posixpath.normpath(link["href"]): link for link in links if link["rel"] == "item"}
        members = {href: link for href, link in listed.items() if "/" in href}  # kept elsewhere
        for path in self._members(name):
            file = posixpath.basename(path)
            if file in listed:
                members[file] = listed[file]
            elif item := _item(self.store.read(path), path):
                members[file] = _link("item", f"./{file}", "application/geo+json")
                items = [*items, item]
        return {
            "type": "Collection",
            "stac_version": STAC_VERSION,
            "id": name,
            "description": _DESCRIPTIONS.get(name, name),
            "license": "other",
            **old,
            "extent": _extent(items, None if exclusive else old.get("extent")),
            "links": [link for link in links if link["rel"] != "item"] + list(members.values()),
        }


def check_ids(items: Sequence[Json]) -> None:
    paths = set()
    for item in items:
        if (path := item_path(item["collection"], item["id"])) in paths:
            raise CatalogError(f"Two {item['collection']} are named {item['id']}; rename one.")
        paths.add(path)


def _link(rel: str, href: str, media_type: str = "application/json") -> Json:
    return {"rel": rel, "href": href, "type": media_type}


def _extent(items: Sequence[Json], old: Json | None) -> Json:
    boxes = [item["bbox"] for item in items if item.get("bbox")]
    times = [
        item["properties"].get(f"{end}_datetime") or item["properties"].get("datetime")
        for item in items
        for end in ("start", "end")
    ]
    if old:
        boxes, times = boxes + old["spatial"]["bbox"][:1], times + old["temporal"]["interval"][0]
    flat = [[*box[:2], *box[len(box) // 2 :][:2]] for box in boxes] or [[-180, -90, 180, 90]]
    wests, souths, easts, norths = zip(*flat, strict=True)
    west, east = min(wests), max(easts)
    if any(w > e for w, e in zip(wests, easts, strict=True)):  # one crosses the antimeridian
        west, east = -180, 180
    known = sorted(filter(None, times)) or [None]
    return {
        "spatial": {"bbox": [[west, min(souths), east, max(norths)]]},
        "temporal": {"interval": [[known[0], known[-1]]]},
    }


def _item(content: bytes | None, path: str) -> Json | None:
    """The item in a file, as it was before it was written."""
    item = parsed(content) if content else None
    if not item or item.get("type") != "Feature":
        return None
    item["links"] = [link for link in item["links"] if link["rel"] not in ("root", "parent")]
    for entry in (*item["links"], *item["assets"].values()):
        if is_inside(entry["href"]):
            entry["href"] = posixpath.normpath(f"{posixpath.dirname(path)}/{entry['href']}")
    return item


def _rebased(item: Json, path: str) -> Json:
    """The item with its root-relative hrefs made relative to its own folder."""
    folder = posixpath.dirname(path)

    def rebase(entry: Json) -> Json:
        href = entry["href"]
        if not is_inside(href):
            return entry
        if href.startswith(f"{folder}/"):
            return {**entry, "href": f"./{href.removeprefix(f'{folder}/')}"}
        return {**entry, "href": posixpath.normpath("../" * path.count("/") + href)}

    assets = {key: rebase(asset) for key, asset in item["assets"].items()}
    return {**item, "links": [rebase(link) for link in item["links"]], "assets": assets}


def _text(document: Json) -> bytes:
    return f"{json.dumps(_strict(document), indent=2, ensure_ascii=False)}\n".encode()


def _strict(value: Any) -> Any:
    """JSON has no NaN, which an accuracy can be, and no NumPy types."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
