"""Telling what kind of catalog a name stands for, and listing its items."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shapely.geometry.base import BaseGeometry

from cropcube_catalog.access import access_for
from cropcube_catalog.documents import Found, links_of, walk
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_url, is_web, plain
from cropcube_catalog.providers import PROVIDERS, provider_of
from cropcube_catalog.scenes import Json
from cropcube_catalog.search.query import Query


def is_local(catalog: str) -> bool:
    """Whether the catalog is a path on this machine, and not a provider or a URL."""
    return not provider_of(catalog) and not is_url(plain(catalog))


@dataclass(frozen=True)
class Source:
    """An opened catalog."""

    query: Query
    href: str
    root: Json | None
    """Its first document. A known provider and a folder of files have none."""

    @property
    def is_api(self) -> bool:
        if self.root is None:
            return not is_local(self.query.catalog)
        return is_web(self.href) and bool(links_of(self.root, "search"))

    def items(self, area: BaseGeometry | None, *, any_date: bool = False) -> Iterator[Found]:
        """At least the items that match. An API narrows them by area and dates; files do not."""
        query = self.query
        if self.is_api:
            from cropcube_catalog.search.api import api_items

            return api_items(query, self.root, area, any_date=any_date)
        if self.root is not None:
            access = access_for(query.catalog, query.requester_pays)
            return walk(self.root, self.href, access.read_json)
        if query.product.naming == "cdl":
            from cropcube_catalog.search.nass_files import nass_items

            return nass_items(Path(self.href))
        from cropcube_catalog.search.usgs_folder import usgs_items

        return usgs_items(Path(self.href), query.exclude)


def open_source(query: Query) -> Source:
    """Raises CatalogError if there is no such catalog."""
    if provider := provider_of(query.catalog):
        return Source(query, provider.url, None)
    access = access_for(query.catalog, query.requester_pays)
    href = access.root_href()
    if is_local(query.catalog):
        path = Path(href)
        if not path.exists():
            raise CatalogError(
                f"There is no catalog at {query.catalog}; give an existing path, a URL, or one of "
                f"{', '.join(each.name for each in PROVIDERS)}."
            )
        is_cdl_file = query.product.naming == "cdl" and path.suffix.lower() in (".tif", ".tiff")
        if path.is_dir() or is_cdl_file:
            return Source(query, href, None)
    return Source(query, href, access.read_json(href))
