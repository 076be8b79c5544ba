"""What the STAC 1.1 items of all results share, as plain dicts.

Local hrefs are relative to the catalog's root here. Writing the catalog rebases them.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from pathlib import Path

from cropcube_catalog.footprints import extent, geojson, on_globe
from cropcube_catalog.hrefs import is_url, unsigned
from cropcube_catalog.paths import AnyPath, for_each, version_of
from cropcube_catalog.scenes import Json

STAC_VERSION = "1.1.0"

_EXTENSIONS = {
    name: f"https://stac-extensions.github.io/{name}/v{release}/schema.json"
    for name, release in {
        "classification": "2.0.0",
        "datacube": "2.3.0",
        "file": "2.1.0",
        "mlm": "1.5.2",
        "processing": "1.2.0",
        "projection": "2.0.0",
        "raster": "2.0.0",
        "table": "1.2.0",
    }.items()
}
_MOST_CHECKED = 32 * 2**20  # bytes
ZARR = "application/vnd.zarr; version=3"
_MEDIA = {
    ".csv": "text/csv",
    ".gpkg": "application/geopackage+sqlite3",
    ".json": "application/json",
    ".parquet": "application/vnd.apache.parquet",
    ".png": "image/png",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

Classes = Sequence[tuple[str, str]]
"""The name and '#rrggbb' colour of classes 1, 2, ..."""


@dataclass(frozen=True)
class Link:
    rel: str
    href: str
    title: str | None = None


def file_asset(href: str, title: str, role: str) -> Json:
    return asset_of(href, _MEDIA.get(Path(href).suffix, "application/octet-stream"), title, role)


def with_thumbnail(item: Json, href: str, title: str) -> Json:
    thumbnail = asset_of(href, "image/png", title, "thumbnail")
    return {**item, "assets": {**item["assets"], "thumbnail": thumbnail}}


def with_files(item: Json, folder: AnyPath) -> Json:
    """The item with the size and checksum of each file, and its scene lists among its assets.

    Only assets are served, and copied to a shared catalog. A large file gets no checksum, which
    would bring a whole map through this machine on every run.
    """
    lists = [k for k in item["links"] if k["rel"] == "via" and not is_url(k["href"])]
    assets = dict(item["assets"])
    for number, link in enumerate(lists, 1):
        title = link.get("title", "Scenes")
        assets[f"scenes-{number}"] = asset_of(link["href"], "application/json", title, "metadata")

    def described(asset: Json) -> Json:
        if not (found := version_of(path := folder / asset["href"])):
            return asset
        asset = {**asset, "file:size": found[0]}
        if found[0] <= _MOST_CHECKED:
            # A multihash: 12 is SHA-256, and 20 its length.
            asset["file:checksum"] = f"1220{hashlib.sha256(path.read_bytes()).hexdigest()}"
        return asset

    files = {key: asset for key, asset in assets.items() if asset["type"] != ZARR}
    assets |= zip(files, for_each(folder, described, files.values()), strict=True)
    extensions = dict.fromkeys([*item["stac_extensions"], _EXTENSIONS["file"]])
    return {**item, "stac_extensions": list(extensions), "assets": assets}


def item_of(
    id: str,
    collection: str,
    geometry: Json,
    start: date,
    end: date,
    properties: Json,
    assets: Json,
    *,
    links: Sequence[Link],
    extensions: tuple[str, ...],
) -> Json:
    ground = on_globe(geometry)
    return {
        "type": "Feature",
        "stac_version": STAC_VERSION,
        "stac_extensions": [_EXTENSIONS[name] for name in (*extensions, "processing")],
        "id": id,
        "collection": collection,
        "geometry": geojson(ground),
        "bbox": list(extent(ground)),
        "properties": {
            # Loaders sort by `datetime`, so it is given beside the range.
            "datetime": f"{start}T00:00:00Z",
            "start_datetime": f"{start}T00:00:00Z",
            "end_datetime": f"{end}T23:59:59Z",
            "processing:software": {"cropcube": version("cropcube")},
            **properties,
        },
        "assets": assets,
        "links": [
            {"rel": "collection", "href": collection_path(collection), "type": "application/json"},
            *map(_link, dict.fromkeys(links)),
        ],
    }


def collection_path(collection: str) -> str:
    """Where a collection is, relative to the catalog's root."""
    return f"stac/{collection}/collection.json"


def _link(link: Link) -> Json:
    extra = {"type": ZARR if link.rel == "store" else None, "title": link.title}
    return {"rel": link.rel, "href": unsigned(link.href), **{k: v for k, v in extra.items() if v}}


def asset_of(href: str, media_type: str, title: str, *roles: str) -> Json:
    return {"href": unsigned(href), "type": media_type, "title": title, "roles": list(roles)}


def legend_of(classes: Classes) -> list[Json]:
    """The extension's `name` is an ASCII identifier, so the real name is the title."""
    slugs = [slug_of(title) for title, _ in classes]
    return [
        {
            "value": value,
            "name": slug if slug and slugs.count(slug) == 1 else f"{slug or 'class'}-{value}",
            "title": title,
            "description": title,
            "color_hint": colour.removeprefix("#").upper(),
        }
        for value, (slug, (title, colour)) in enumerate(zip(slugs, classes, strict=True), start=1)
    ]


def slug_of(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-_")
