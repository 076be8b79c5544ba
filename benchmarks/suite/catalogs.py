"""Searching a catalog of results, and serving a map's tiles."""

import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from rio_tiler.constants import WEB_MERCATOR_TMS
from shapely import box

import cropcube
from benchmarks.peers.tiler import COLOURS
from benchmarks.suite import maps
from benchmarks.suite.harness import (
    CROPCUBE,
    Feature,
    Trial,
    Verdict,
    calling,
    command,
    equal,
    peer,
    result,
    tuned,
)
from benchmarks.suite.inputs import cached
from tests.catalogs import invent, write_catalog

_BOX, _SPAN, _LEAST = [-20, -10, 45, 35], "2017-03-01T00:00:00Z/2020-08-31T00:00:00Z", 0.7


def search(is_first: bool, scale: int) -> Trial:
    count = 1500 * scale
    folder = cached(f"catalog-{scale}", lambda to: write_catalog(to, invent(count, seed=41)))
    bbox, wanted = ",".join(map(str, _BOX)), f"accuracy >= {_LEAST}"
    options = "--bbox", bbox, "--datetime", _SPAN, "--filter", wanted, "--json"
    ours = (
        command("search", folder, *options),
        calling(
            "cropcube:search", folder, bbox=bbox, datetime=_SPAN, filter=wanted,
            loads="cropcube_catalog.index.query, cropcube_catalog.index.export",
        ),
    )  # fmt: skip

    def check(ours: Path, theirs: Path) -> Verdict:
        found = result(ours)
        items = found["features"] if "features" in found else [h["item"] for h in found["hits"]]
        ids = sorted(item["id"] for item in items)
        return Verdict(f"the same {len(ids)} items", ids == sorted(result(theirs)))

    if is_first:
        ours = tuple(f"CROPCUBE_CACHE=$PWD/cache {line}" for line in ours)
    else:
        cropcube.search(folder, limit=0)
    title = f"{count:,} items, {'with no index yet' if is_first else 'searched before'}"
    theirs = peer("walking:search", folder / "catalog.json", _BOX, _SPAN, _LEAST)
    return Trial(title, *ours, theirs, check)


def tiles(scale: int) -> Trial:
    path, count = maps.class_map(scale), 60 * scale

    def make(folder: Path) -> None:
        ground = maps.grid(scale).extent.buffer(-1000).to_crs("EPSG:4326", resolution=5000)
        legend = [
            {"value": value, "name": f"class-{value}", "color_hint": bytes(colour[:3]).hex()}
            for value, colour in COLOURS.items()
        ]
        (item,) = invent(1)
        item |= {"id": "map", "collection": "maps", "geometry": ground.json}
        item |= {"bbox": list(ground.boundingbox)}
        item["assets"]["map"]["classification:classes"] = legend
        write_catalog(folder, [item])
        (folder / "maps/map/map.tif").hardlink_to(path)
        around = WEB_MERCATOR_TMS.tiles(*ground.boundingbox, zooms=[9, 10, 11, 12])
        found = [t for t in around if ground.geom.intersects(box(*WEB_MERCATOR_TMS.bounds(t)))]
        names = [f"{tile.z}/{tile.x}/{tile.y}" for tile in random.Random(0).sample(found, count)]
        (folder / "tiles.txt").write_text("\n".join(names))

    folder = cached(f"tiles-{scale}", make)

    def check(ours: Path, theirs: Path) -> Verdict:
        shares = [
            np.equal(*(Image.open(each).convert("RGBA") for each in (own, theirs / own.name)))
            for own in ours.glob("*.png")
        ]
        # Zoomed out, the two may take different overviews.
        return equal(np.mean([each.all(axis=2).mean() for each in shares]), 0.95, "pixels")

    def browsing(route: str, *server: object) -> str:
        arguments = list(map(str, server)), route, folder / "tiles.txt"
        return calling("benchmarks.suite.browsing:browse", *arguments)

    route = "collections/maps/items/map/tiles/map/"
    return Trial(
        f"Starting a server, and {count} tiles of zooms 9 to 12 over four connections",
        browsing(route, CROPCUBE, "serve", folder, "--port", 0, "--json"),
        None,
        tuned(browsing("", sys.executable, "-m", "benchmarks.peers.tiler", path)),
        check,
    )


FEATURES = (
    Feature("search", "pystac", partial(search, False)),
    Feature("search-first", "pystac", partial(search, True)),
    Feature("tiles", "rio-tiler, FastAPI", tiles),
)
