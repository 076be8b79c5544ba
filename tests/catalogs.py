"""Static catalogs of invented items, as another program would write them."""

import json
import random
from datetime import UTC, datetime, timedelta

from shapely.geometry import Polygon, box, mapping, shape

COLLECTIONS = ("maps", "composites", "yields")
PART = 200  # items in a sub-catalog; pystac takes time in proportion to it for every item
CROPS = ("corn", "soybean", "玉米", "Corn", "it's 50%")


def invented(number, rng):
    """Triangles, so that a box can meet an item's bbox and miss its ground."""
    x, y, size = rng.uniform(-170, 165), rng.uniform(-60, 70), rng.uniform(0.2, 4)
    ground = Polygon([(x, y), (x + size, y), (x, y + size)])
    start = datetime(2015, 1, 1, tzinfo=UTC) + timedelta(hours=rng.randrange(10 * 8760))
    end = start + timedelta(days=rng.randrange(200))
    properties = {"datetime": f"{start:%Y-%m-%dT%H:%M:%SZ}"}
    if number % 2:
        times = {"start_datetime": start.isoformat(), "end_datetime": end.isoformat()}
        properties = {"datetime": None, **times}
    properties |= {"crop": rng.choice(CROPS), "year": start.year, "checked": rng.random() < 0.5}
    if number % 7:
        properties["accuracy"] = round(rng.uniform(0.5, 1), 3)
    return {
        "type": "Feature",
        "stac_version": "1.1.0",
        "id": f"item-{number:06d}",
        "collection": rng.choice(COLLECTIONS),
        "geometry": json.loads(json.dumps(mapping(ground))),
        "bbox": list(ground.bounds),
        "properties": properties,
        "assets": {"map": {"href": "./map.tif", "type": "image/tiff", "roles": ["data"]}},
        "links": [],
    }


def invent(count, seed=0):
    rng = random.Random(seed)
    return [invented(number, rng) for number in range(count)]


def path_of(folder, item):
    return folder / item["collection"] / item["id"] / "item.json"


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")


def write_item(folder, item):
    above = [("root", "../../catalog.json"), ("parent", "../collection.json")]
    above.append(("collection", "../collection.json"))
    links = [{"rel": rel, "href": href} for rel, href in above]
    write(path_of(folder, item), {**item, "links": links + item["links"]})


def write_lists(folder, items):
    names = sorted({item["collection"] for item in items})
    head = {"stac_version": "1.1.0", "description": "Invented items"}
    extent = {
        "spatial": {"bbox": [[-180, -90, 180, 90]]},
        "temporal": {"interval": [["2015-01-01T00:00:00Z", None]]},
    }
    for name in names:
        ids = (item["id"] for item in items if item["collection"] == name)
        own = [{"rel": "item", "href": f"./{id}/item.json"} for id in ids]
        links = [root := {"rel": "root", "href": "../catalog.json"}]
        for start in range(0, len(own), PART) if len(own) > PART else ():
            part = {"type": "Catalog", "id": f"{name}-{start}", **head}
            write(folder / name / f"{start}.json", {**part, "links": [root, *own[start:][:PART]]})
            links.append({"rel": "child", "href": f"./{start}.json"})
        links += own if len(own) <= PART else []
        more = {"license": "other", "extent": extent, "links": links}
        write(folder / name / "collection.json", {"type": "Collection", "id": name, **head, **more})
    links = [{"rel": "root", "href": "./catalog.json"}]
    links += [{"rel": "child", "href": f"./{name}/collection.json"} for name in names]
    write(folder / "catalog.json", {"type": "Catalog", "id": "invented", **head, "links": links})


def write_catalog(folder, items):
    """A folder for each item, which is pystac's layout."""
    for item in items:
        write_item(folder, item)
    write_lists(folder, items)
    return folder


def meets(item, bbox=None, start=None, end=None):
    """The brute-force test of place and time."""
    if bbox:
        west, south, east, north = bbox
        spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
        if not any(shape(item["geometry"]).intersects(box(w, south, e, north)) for w, e in spans):
            return False
    times = item["properties"]
    first, last = (
        datetime.fromisoformat(times.get(f"{side}_datetime") or times["datetime"])
        for side in ("start", "end")
    )
    return (start is None or last >= start) and (end is None or first <= end)
