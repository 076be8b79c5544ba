"""Items and collections as the API shows them: with its links in place of paths."""

import posixpath
from dataclasses import dataclass
from urllib.parse import quote, unquote

from starlette.exceptions import HTTPException

from cropcube_catalog.index.export import STRUCTURE, default_collection
from cropcube_catalog.index.query import Query
from cropcube_catalog.index.root import is_inside
from cropcube_catalog.index.table import Hit, Index
from cropcube_catalog.scenes import Json

JSON, GEOJSON = "application/json", "application/geo+json"


def segment(name: str) -> str:
    """A name as one part of a URL's path. A slash is escaped twice, as routers undo it once."""
    return quote(name.replace("%", "%25").replace("/", "%2F"), safe="")


def find_item(index: Index, collection: str, id: str) -> Hit:
    """From two parts of a URL's path. Raises HTTPException."""
    rows = Query(ids=frozenset({id, unquote(id)})).rows(index)
    for row, name in zip(rows, index.values("collection")[rows].data, strict=True):
        if (name or default_collection(index)) in (collection, unquote(collection)):
            return next(index.hits([row]))
    raise HTTPException(404, f"the collection {collection} has no item {id}")


def link(rel: str, href: str, media_type: str = JSON) -> Json:
    return {"rel": rel, "href": href, "type": media_type}


@dataclass(frozen=True)
class Site:
    """`base` is the API's URL, with a slash at its end."""

    base: str
    index: Index

    def collection_url(self, name: str) -> str:
        return f"{self.base}collections/{segment(name or default_collection(self.index))}"

    def item_url(self, collection: str, id: str) -> str:
        return f"{self.collection_url(collection)}/items/{segment(id)}"

    def collection(self, collection: Json, source: str) -> Json:
        url = self.collection_url(collection["id"])
        links = [link("self", url), link("root", self.base), link("parent", self.base)]
        links += [
            link("items", f"{url}/items", GEOJSON),
            link(
                "http://www.opengis.net/def/rel/ogc/1.0/queryables",
                f"{url}/queryables",
                "application/schema+json",
            ),
        ]
        return self._with(collection, source, url, links)

    def item(self, hit: Hit) -> Json:
        name = hit.item.get("collection") or default_collection(self.index)
        url, above = self.item_url(name, hit.item["id"]), self.collection_url(name)
        links = [link("self", url, GEOJSON), link("root", self.base)]
        links += [link("parent", above), link("collection", above)]
        return self._with({**hit.item, "collection": name}, hit.source, url, links)

    def _with(self, document: Json, source: str, url: str, links: list[Json]) -> Json:
        """What lies outside the catalog's folder keeps its own address, and is not served."""
        root, assets, served = self.index.root, {}, {}
        for key, asset in (document.get("assets") or {}).items():
            href = root.path_of(asset["href"], source)
            if is_inside(href):
                served[href] = f"{url}/assets/{segment(key)}/{quote(posixpath.basename(href))}"
            assets[key] = {**asset, "href": served.get(href, href)}
        for each in document.get("links") or ():
            if each.get("href") and each["rel"] not in STRUCTURE:
                path = root.path_of(each["href"], source)
                elsewhere = None if is_inside(path) else path
                if target := served.get(path) or self._item_at(path) or elsewhere:
                    links.append({**each, "href": target})
        return {**document, "links": links, **({"assets": assets} if assets else {})}

    def _item_at(self, path: str) -> str | None:
        if (row := self.index.row_of.get(path)) is None or path in self.index.documents:
            return None
        return self.item_url(*(self.index.values(n).data[row] for n in ("collection", "id")))
