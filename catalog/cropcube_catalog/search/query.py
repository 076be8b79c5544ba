"""What to search for."""

import re
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import unsigned
from cropcube_catalog.products.profile import Product
from cropcube_catalog.scenes import Json

TIERS = ("T1", "T2", "RT")
_ALIASES = {"mod": "terra", "myd": "aqua", "mcd": "combined", "terra,aqua": "combined"}


def platform_name(text: str) -> str:
    """One spelling for ``LANDSAT_8``, ``Landsat 8`` and ``landsat-8``, or ``MOD`` and ``terra``."""
    name = re.sub(r"[\s_]+", "-", text.strip().lower())
    return _ALIASES.get(name, name)


@dataclass(frozen=True)
class Query:
    """Raises CatalogError if it asks for something that the product does not have."""

    catalog: str = field(repr=False)
    """A provider, a STAC API URL, or the path or URL of a static catalog or a folder of files."""
    product: Product
    geometry: Json = field(hash=False)
    """GeoJSON in longitude and latitude."""
    start: date
    end: date
    """Inclusive. Both are compared with ``Scene.day``."""
    bands: tuple[str, ...]
    collection: str | None = None
    """In place of the product's own collections."""
    platforms: tuple[str, ...] = ()
    """Empty means the product's default platforms."""
    tiers: tuple[str, ...] = ("T1",)
    """Applies to items that have a tier. Empty means all."""
    max_cloud: float | None = None
    """Percent, inclusive. Items that state no cloud cover pass."""
    exclude: tuple[str, ...] = ()
    """Item ids."""
    requester_pays: bool = False

    def __post_init__(self) -> None:
        product = self.product
        if isinstance(self.start, datetime) or isinstance(self.end, datetime):
            raise CatalogError("A search runs over whole days; give dates without a time.")
        if self.start > self.end:
            raise CatalogError(f"The start, {self.start}, is after the end, {self.end}; swap them.")
        if not self.bands:
            raise CatalogError(f"No bands were named; choose among {', '.join(product.bands)}.")
        if self.max_cloud is not None and not 0 <= self.max_cloud <= 100:
            raise CatalogError(f"max_cloud is {self.max_cloud}; give a percentage from 0 to 100.")
        for kind, asked, known in (
            ("band", self.bands, tuple(product.bands)),
            ("platform", self.wanted_platforms, product.platforms),
            ("tier", self.tiers, TIERS),
        ):
            if known and (unknown := [name for name in asked if name not in known]):
                raise CatalogError(
                    f"Product {product.name} has no {kind} '{unknown[0]}'; "
                    f"choose among {', '.join(known)}."
                )

    @cached_property
    def layers(self) -> tuple[str, ...]:
        """The bands, then the qualities that mask them."""
        return self.product.layers(self.bands)

    @property
    def wanted_platforms(self) -> tuple[str, ...]:
        """Normalised, with the product's default applied. Empty means all."""
        return tuple(map(platform_name, self.platforms or self.product.default_platforms))

    def to_json(self) -> Json:
        """Everything that decides the result, and no credential."""
        return {
            "catalog": unsigned(self.catalog),
            "product": self.product.model_dump(mode="json"),
            "geometry": _listed(self.geometry),
            "start": self.start.isoformat(),
            "end": self.end.isoformat(),
            "bands": list(self.bands),
            "collection": self.collection,
            "platforms": sorted(self.wanted_platforms),
            "tiers": sorted(self.tiers),
            "max_cloud": self.max_cloud,
            "exclude": sorted(self.exclude),
            "requester_pays": self.requester_pays,
        }


def _listed(value: object) -> object:
    """Tuples as lists, so that the record equals itself after a trip through JSON."""
    if isinstance(value, dict):
        return {key: _listed(each) for key, each in value.items()}
    return [_listed(each) for each in value] if isinstance(value, list | tuple) else value
