"""Small STAC items and queries for the tests."""

import json
from datetime import date

from shapely.geometry import box, mapping

from cropcube_catalog.products import product_named
from cropcube_catalog.search import Query, search

IOWA = (-94, 41, -93, 42)
WORLD = (-180, -90, 180, 90)
LANDSAT_KEYS = ("blue", "green", "red", "nir08", "swir16", "swir22", "qa_pixel")


def item(id, time, keys, collection, bounds=IOWA, **properties):
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": id,
        "collection": collection,
        "geometry": mapping(box(*bounds)),
        "bbox": list(bounds),
        "properties": {"datetime": time, **properties},
        "assets": {key: {"href": f"{id}_{key}.tif"} for key in keys},
        "links": [],
    }


def landsat(time="2021-06-15T17:00:00Z", path=26, row=31, *, number=8, tier="T1", **more):
    processed = f"_{more.pop('processed')}" if "processed" in more else ""
    day = time[:10].replace("-", "")
    id = f"LC0{number}_L2SP_{path:03d}{row:03d}_{day}{processed}_02_{tier}"
    return item(id, time, LANDSAT_KEYS, "landsat-c2-l2", platform=f"landsat-{number}", **more)


def query(catalog, product="landsat", bounds=IOWA, start="2021-06-01", end="2021-06-30", **more):
    product = product_named(product) if isinstance(product, str) else product
    more = {"bands": product.default_bands, "geometry": mapping(box(*bounds)), **more}
    start, end = date.fromisoformat(start), date.fromisoformat(end)
    return Query(str(catalog), product, start=start, end=end, **more)


def saved(folder, items):
    path = folder / "items.json"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return path


def anything(catalog, product, **more):
    """Every scene of a product, at any place and time and in any tier."""
    more = {"tiers": (), "platforms": product_named(product).platforms, **more}
    return search(query(catalog, product, WORLD, "1980-01-01", "2030-01-01", **more))


def ids(things):
    return [thing["id"] if isinstance(thing, dict) else thing.id for thing in things]
