"""What the viewer offers: runs, and for each its layers by year."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import shapely
from shapely.geometry import mapping

from cropcube.areas import zones
from cropcube.querying.maps import classes_of, year_of
from cropcube.querying.opening import format_of
from cropcube.results import Json
from cropcube.space.grid import LONLAT, reproject
from cropcube.viewer.tiles import Ramp, ramp_of
from cropcube_catalog.index.root import is_inside
from cropcube_catalog.index.table import Hit, Index
from cropcube_catalog.server.documents import Site, segment

MOST_ITEMS = 200  # of one run; each is a layer of its own in the browser
_UNDRAWN = ["models", "areas", "experiments"]
_TITLES = {"true-colour": "true colour", "clear-count": "clear count"}


def runs_of(index: Index) -> dict[str, list[int]]:
    """The rows of each job and site, or else of each collection. Those with maps come first."""
    job, site, collection = (
        index.values(name) for name in ("cropcube:job", "cropcube:site", "collection")
    )
    runs: dict[tuple[str, str], list[int]] = {}
    for row in np.flatnonzero(~np.isin(collection.data, _UNDRAWN)).tolist():
        name = job.data[row] if job.known[row] else collection.data[row] or "items"
        runs.setdefault((str(name), str(site.data[row]) * bool(site.known[row])), []).append(row)
    divided = {name for name, place in runs if place}
    named = {
        " / ".join(filter(None, key)): rows + (runs.get((key[0], ""), []) if key[1] else [])
        for key, rows in sorted(runs.items())
        if key[1] or key[0] not in divided
    }
    return dict(sorted(named.items(), key=lambda run: "maps" not in collection.data[run[1]]))


def layers_of(hit: Hit, site: Site) -> Iterator[Json]:
    """Each has a name, year, bounds and legend, and the URL of its `tiles` or its `zones`."""
    item, bounds = hit.item, hit.item.get("bbox")
    if not bounds:
        return
    url = site.item_url(item.get("collection") or "", item["id"])
    common: Json = {"bounds": [*bounds[:2], *bounds[len(bounds) // 2 :][:2]]}
    simulated = "From simulated imagery." if item["properties"].get("cropcube:simulated") else ""
    common["note"] = item["properties"].get("description", simulated)
    if item.get("collection") == "maps" and "zones" in (item.get("assets") or {}):
        common["outlines"] = f"{url}/outlines"
    for key, asset in (item.get("assets") or {}).items():
        if not is_inside(site.index.root.path_of(asset["href"], hit.source)):
            continue
        if format_of(asset) == "tif":
            classes, ramp = classes_of(item, key), ramp_of(item, key)
            legend = ramp.legend if ramp else {"classes": [asdict(c) for c in classes.values()]}
            name = _TITLES.get(key, key) + " (cube)" * (item.get("collection") == "cubes")
            tiles = f"{url}/tiles/{segment(key)}/{{z}}/{{x}}/{{y}}.png"
            yield {**common, "name": name, "year": year_of(item), "legend": legend, "tiles": tiles}
        elif key == "zones" and item.get("collection") == "yields":
            for year in item["properties"].get("cropcube:years", ()):
                yield {**common, "name": "yield", "year": year, "zones": f"{url}/zones/{year}"}


def yield_zones(frame: pd.DataFrame, year: int, unit: str) -> Json:
    """A year's forecasts as GeoJSON, in colours that compare between years."""
    known = frame[frame["predicted"].notna()]
    ramp = Ramp("ylgn", float(known["predicted"].min()), float(known["predicted"].max()), unit)
    rows = known[known["year"] == year]
    records = [row for row in rows.to_dict("records") if row["geometry"]]
    shapes = [row.pop("geometry") for row in records]
    coloured = [row | {"color": ramp.colour(row["predicted"])} for row in records]
    return _features(shapes, coloured) | {"legend": ramp.legend}


def zone_outlines(record: Json) -> Json:
    """The zones that a job saved beside its map, as GeoJSON."""
    boundary = zones.from_json(record)
    shapes = [reproject(zone, boundary.crs, LONLAT) for zone in boundary.zones.values()]
    return _features(shapes, [{"name": name} for name in boundary.zones])


def _features(shapes: list[Any], properties: list[Any]) -> Json:
    west, south, east, north = shapely.GeometryCollection(shapes).bounds
    tolerance = max(east - west, north - south) / 8000
    features = [
        {"type": "Feature", "geometry": mapping(shape.simplify(tolerance)), "properties": own}
        for shape, own in zip(shapes, properties, strict=True)
    ]
    return {"type": "FeatureCollection", "features": features}
