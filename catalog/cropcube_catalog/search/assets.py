"""An item's files and grid, in the terms of a product profile."""

import json
import math
from collections.abc import Mapping
from typing import NamedTuple

from cropcube_catalog.access.tokens import container_of
from cropcube_catalog.documents import Found
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import resolve, unsigned
from cropcube_catalog.products.profile import Band
from cropcube_catalog.scenes import Asset, Json
from cropcube_catalog.search.naming import Identity
from cropcube_catalog.search.query import Query

_LANDSATLOOK = "https://landsatlook.usgs.gov/data/"
_PAYING_BUCKET = "s3://usgs-landsat/"
_PAYS = "storage:requester_pays"


class Layout(NamedTuple):
    crs: str | None
    transform: tuple[float, ...] | None
    shape: tuple[int, int] | None


Keys = Mapping[str, str | None]


def asset_keys(item: Json, query: Query, platform: str) -> Keys:
    """The item's key for each band and quality that the query needs, or None if it has none."""
    product, has = query.product, item["assets"].__contains__
    return {
        layer: next(filter(has, product.asset_keys(layer, platform)), None)
        for layer in query.layers
    }


def assets_of(
    found: Found, keys: Keys, identity: Identity, query: Query, from_api: bool
) -> dict[str, Asset]:
    """Raises CatalogError if a file is missing, scaled differently, or not ours to read."""
    item, assets = found.item, {}
    if identity.flaw:
        raise CatalogError(f"Item {item['id']} {identity.flaw}.")
    for layer, key in keys.items():
        if key is None or not item["assets"][key].get("href"):
            names = " or ".join(query.product.asset_keys(layer, identity.platform))
            raise CatalogError(
                f"Item {item['id']} has no asset {names}, which is needed for {layer}; "
                "repair the item or add its id to exclude."
            )
        band = query.product.bands.get(layer)
        shift = identity.shift if band and band.unit == "reflectance" else 0
        if band:
            _check_scaling(item, key, band, shift)
        assets[layer] = Asset(_href(found, key, query, from_api), shift)
    return assets


def _href(found: Found, key: str, query: Query, from_api: bool) -> str:
    item, asset = found.item, found.item["assets"][key]
    href = resolve(asset["href"], found.base)
    if href.startswith(_LANDSATLOOK):  # these lead to a login page, not to the file
        alternate = asset.get("alternate", {}).get("s3", {})
        href = alternate.get("href") or _PAYING_BUCKET + href.removeprefix(_LANDSATLOOK)
    flagged = asset.get(_PAYS, item["properties"].get(_PAYS))
    pays = href.startswith(_PAYING_BUCKET) or (href.startswith("s3://") and flagged)
    if pays and not query.requester_pays:
        raise CatalogError(
            f"Item {item['id']} is in the requester-pays bucket {href.split('/')[2]}; set "
            "requester_pays = true to have your AWS account billed, or use planetary-computer."
        )
    bare = unsigned(href)
    if (
        from_api
        and unsigned(asset["href"]) != asset["href"]
        and not container_of(bare, query.catalog)
    ):
        raise CatalogError(
            f"The API signed asset {key} of item {item['id']}, and signatures are never "
            "stored; save the search as an ItemCollection and use that file as the catalog."
        )
    return bare


def _check_scaling(item: Json, key: str, band: Band, shift: int) -> None:
    asset = item["assets"][key]
    stated = {**asset, **(asset.get("raster:bands") or asset.get("bands") or [{}])[0]}
    for name, expected in (("scale", band.scale), ("offset", band.offset + shift * band.scale)):
        value = stated.get(name, stated.get(f"raster:{name}"))
        if value is not None and not math.isclose(value, expected, rel_tol=1e-4, abs_tol=1e-9):
            raise CatalogError(
                f"Asset {key} of item {item['id']} states {name} {value:g} where the product has "
                f"{expected:g}; choose another product or collection, or declare a profile for it."
            )


def layout_of(item: Json, keys: Keys) -> Layout:
    """The grid of the finest wanted layer, as far as the item states it."""
    properties = item["properties"]

    def pixel(asset: Json) -> float:
        transform = asset.get("proj:transform", properties.get("proj:transform"))
        return abs(transform[0]) if transform else math.inf

    finest = properties | min((item["assets"][key] for key in keys.values() if key), key=pixel)
    transform, shape = finest.get("proj:transform"), finest.get("proj:shape")
    epsg, projjson = finest.get("proj:epsg"), finest.get("proj:projjson")
    crs = (
        finest.get("proj:code")
        or (epsg and f"EPSG:{epsg}")
        or finest.get("proj:wkt2")
        or (projjson and json.dumps(projjson))
    )
    return Layout(
        crs or None,
        tuple(map(float, transform[:6])) if transform else None,
        (int(shape[0]), int(shape[1])) if shape else None,
    )
