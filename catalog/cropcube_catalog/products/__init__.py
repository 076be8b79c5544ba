"""Product profiles: the built-in ones by name, and the models to declare others."""

from collections.abc import Mapping
from types import MappingProxyType

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.products.cdl import CDL
from cropcube_catalog.products.hls import HLS
from cropcube_catalog.products.landsat import LANDSAT
from cropcube_catalog.products.modis import MODIS_09A1, MODIS_11A2, MODIS_13A1, MODIS_15A2H
from cropcube_catalog.products.naip import NAIP
from cropcube_catalog.products.profile import Band, BitField, Product, Quality
from cropcube_catalog.products.sentinel2 import SENTINEL_2

__all__ = ["PRODUCTS", "Band", "BitField", "Product", "Quality", "product_named"]

_BUILT_IN = (LANDSAT, HLS, SENTINEL_2, MODIS_09A1, MODIS_13A1, MODIS_11A2, MODIS_15A2H, NAIP, CDL)
PRODUCTS: Mapping[str, Product] = MappingProxyType({each.name: each for each in _BUILT_IN})


def product_named(name: str, extra: Mapping[str, Product] = MappingProxyType({})) -> Product:
    """A profile from ``extra`` or, failing that, a built-in one. Raises CatalogError if neither."""
    if name in extra:
        return extra[name].model_copy(update={"name": extra[name].name or name})
    if name.lower() in PRODUCTS:
        return PRODUCTS[name.lower()]
    known = ", ".join({**PRODUCTS, **extra})
    raise CatalogError(
        f"There is no product '{name}'; choose one of {known}, or add a [products.{name}] table."
    )
