"""STAC 1.1 items for results, as plain dicts.

Local hrefs are relative to the catalog's root here. Writing the catalog rebases them.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cropcube_catalog.footprints import extent, geojson, on_globe
from cropcube_catalog.hrefs import is_url, unsigned
from cropcube_catalog.products.profile import Band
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
_ZARR = "application/vnd.zarr; version=3"
_COG = "image/tiff; application=geotiff; profile=cloud-optimized"
_MEDIA = {
    ".csv": "text/csv",
    ".gpkg": "application/geopackage+sqlite3",
    ".json": "application/json",
    ".parquet": "application/vnd.apache.parquet",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

Classes = Sequence[tuple[str, str]]
"""The name and '#rrggbb' colour of classes 1, 2, ..."""


@dataclass(frozen=True)
class Place:
    """The grid of a result, and the ground that it covers."""

    crs: str
    """An authority code such as EPSG:5070, or WKT."""
    transform: tuple[float, ...]
    """In Affine order."""
    shape: tuple[int, int]
    geometry: Json
    """GeoJSON in longitude and latitude."""

    @property
    def bounds(self) -> list[float]:
        """Left, bottom, right and top pixel edges, in the CRS."""
        a, b, c, d, e, f = self.transform[:6]
        corners = [(x, y) for x in (0, self.shape[1]) for y in (0, self.shape[0])]
        xs, ys = [a * x + b * y + c for x, y in corners], [d * x + e * y + f for x, y in corners]
        return [min(xs), min(ys), max(xs), max(ys)]


@dataclass(frozen=True)
class Link:
    rel: str
    href: str
    title: str | None = None


def stack_item(
    id: str,
    collection: str,
    place: Place,
    start: date,
    end: date,
    href: str,
    bands: Mapping[str, Band],
    axis: str,
    steps: Sequence[str],
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """A composite or cube: a Zarr group of ``(axis, y, x)`` arrays, one per band.

    ``steps`` label the axis. On an axis named "time" they are ISO dates, times or intervals.
    """
    along: Json = {"type": "period", "values": list(steps)}
    if axis == "time":
        times = [_instant(step.partition("/")[0]) for step in steps]
        along = {"type": "temporal", "extent": [min(times), max(times)], "values": times}
    fields = {
        **_projection(place),
        "cube:dimensions": {axis: along, **_spatial_dimensions(place)},
        "cube:variables": {
            name: {"type": "data", "dimensions": [axis, "y", "x"], "unit": band.unit}
            for name, band in bands.items()
        },
    }
    stored = [
        {
            "name": name,
            "data_type": band.dtype,
            "nodata": band.fill,
            "unit": band.unit,
            "raster:scale": band.scale,
            "raster:offset": band.offset,
        }
        for name, band in bands.items()
    ]
    assets = {"data": {**_asset(href, _ZARR, "Zarr store", "data"), "bands": stored}}
    return _item(
        id, collection, place.geometry, start, end, {**fields, **properties}, assets,
        links=[Link("store", href), *links],
        extensions=("projection", "datacube", "raster"),
    )  # fmt: skip


def model_item(
    id: str,
    geometry: Json,
    start: date,
    end: date,
    weights_href: str,
    spec_href: str,
    architecture: str,
    parameters: int,
    bands: Sequence[str],
    periods: int,
    classes: Classes,
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """A segmentation model, with the place and time of its training data."""
    tasks = ["semantic-segmentation"]
    channels = [f"{band}_{period}" for period in range(1, periods + 1) for band in bands]
    # The extension wants an ASCII name of three characters or more that starts with a letter.
    is_plain = re.fullmatch(r"[A-Za-z][\w.\- ]+[A-Za-z0-9]", id, re.ASCII)
    fields = {
        "mlm:name": id if is_plain else f"cropcube-{_slug(id) or 'model'}",
        "mlm:architecture": architecture,
        "mlm:tasks": tasks,
        "mlm:framework": "PyTorch",
        "mlm:total_parameters": parameters,
        "mlm:input": [
            {"name": "composite", "bands": channels, "input": _tensor("bands", len(channels))}
        ],
        "mlm:output": [
            {
                "name": "class scores",
                "description": "Channel n scores the class whose value in a map is n + 1.",
                "tasks": tasks,
                "result": _tensor("classes", len(classes)),
                "classification:classes": _classes(classes),
            }
        ],
        "bands": [{"name": name} for name in channels],
    }
    assets = {
        "weights": {
            **_asset(
                weights_href, "application/octet-stream", "Weights", "mlm:model", "mlm:weights"
            ),
            "mlm:artifact_type": "safetensors.torch.save_file",
            "bands": fields["bands"],
        },
        "spec": _asset(spec_href, "application/json", "Inputs, scaling and classes", "metadata"),
    }
    return _item(
        id, "models", geometry, start, end, {**fields, **properties}, assets,
        links=links,
        extensions=("mlm", "classification"),
    )  # fmt: skip


def map_item(
    id: str,
    place: Place,
    start: date,
    end: date,
    zarr_href: str,
    cog_hrefs: Mapping[str, str],
    thumbnail_href: str | None,
    classes: Classes,
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """A class map, where 0 is no data. COGs whose key starts with "confidence" hold no classes."""
    legend = _classes(classes)
    assets = {"data": _asset(zarr_href, _ZARR, "Class and confidence", "data")}
    for key, href in cog_hrefs.items():
        band = {"name": key, "data_type": "uint8", "nodata": 0}
        if key.startswith("confidence"):
            assets[key] = {**_asset(href, _COG, "Confidence, in percent", "data"), "bands": [band]}
        else:
            extra = {"bands": [band], "classification:classes": legend}
            assets[key] = {**_asset(href, _COG, "Classes", "data"), **extra}
    if thumbnail_href:
        kind = "jpeg" if thumbnail_href.lower().endswith((".jpg", ".jpeg")) else "png"
        assets["thumbnail"] = _asset(thumbnail_href, f"image/{kind}", "Thumbnail", "thumbnail")
    fields = {**_projection(place), "classification:classes": legend}
    return _item(
        id, "maps", place.geometry, start, end, {**fields, **properties}, assets,
        links=[Link("store", zarr_href), *links],
        extensions=("projection", "classification"),
    )  # fmt: skip


def table_item(
    id: str,
    collection: str,
    geometry: Json,
    start: date,
    end: date,
    files: Mapping[str, Path],
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """One table in several formats, by href. Parquet is the main asset, or else CSV."""
    import pyarrow.csv
    import pyarrow.parquet

    hrefs = sorted(files, key=lambda href: (not href.endswith(".parquet"), href))
    main = files[hrefs[0]]
    is_parquet = main.suffix == ".parquet"
    table = pyarrow.parquet.ParquetFile(main).read() if is_parquet else pyarrow.csv.read_csv(main)
    fields = {
        "table:columns": [{"name": field.name, "type": str(field.type)} for field in table.schema],
        "table:row_count": table.num_rows,
    }
    assets = {
        "data" if href == hrefs[0] else files[href].suffix[1:]: file_asset(
            href, files[href].name, "data"
        )
        for href in hrefs
    }
    return _item(
        id, collection, geometry, start, end, {**fields, **properties}, assets,
        links=links,
        extensions=("table",),
    )  # fmt: skip


def file_asset(href: str, title: str, role: str) -> Json:
    return _asset(href, _MEDIA.get(Path(href).suffix, "application/octet-stream"), title, role)


def overview_asset(href: str, title: str, transform: list[float], shape: list[int]) -> Json:
    """A small COG in the item's CRS."""
    grid = {"proj:transform": transform, "proj:shape": shape}
    return {**_asset(href, _COG, title, "overview"), **grid}


def with_thumbnail(item: Json, href: str, title: str) -> Json:
    thumbnail = _asset(href, "image/png", title, "thumbnail")
    return {**item, "assets": {**item["assets"], "thumbnail": thumbnail}}


def with_files(item: Json, folder: Path) -> Json:
    """The item with the size and checksum of each file, and its scene lists among its assets.

    Only assets are served, and copied to a shared catalog.
    """
    lists = [k for k in item["links"] if k["rel"] == "via" and not is_url(k["href"])]
    assets = dict(item["assets"])
    for number, link in enumerate(lists, 1):
        title = link.get("title", "Scenes")
        assets[f"scenes-{number}"] = _asset(link["href"], "application/json", title, "metadata")
    for key, asset in assets.items():
        if (path := folder / asset["href"]).is_file():
            with path.open("rb") as file:
                # A multihash: 12 is SHA-256, and 20 its length.
                checksum = f"1220{hashlib.file_digest(file, 'sha256').hexdigest()}"
            assets[key] = {**asset, "file:size": path.stat().st_size, "file:checksum": checksum}
    extensions = dict.fromkeys([*item["stac_extensions"], _EXTENSIONS["file"]])
    return {**item, "stac_extensions": list(extensions), "assets": assets}


def _item(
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
    extra = {"type": _ZARR if link.rel == "store" else None, "title": link.title}
    return {"rel": link.rel, "href": unsigned(link.href), **{k: v for k, v in extra.items() if v}}


def _asset(href: str, media_type: str, title: str, *roles: str) -> Json:
    return {"href": unsigned(href), "type": media_type, "title": title, "roles": list(roles)}


def _projection(place: Place) -> Json:
    is_code = re.fullmatch(r"\w+:\w+", place.crs)
    return {
        **({"proj:code": place.crs} if is_code else {"proj:code": None, "proj:wkt2": place.crs}),
        "proj:transform": list(place.transform[:6]),
        "proj:shape": list(place.shape),
        "proj:bbox": place.bounds,
    }


def _spatial_dimensions(place: Place) -> Json:
    left, bottom, right, top = place.bounds
    epsg = re.fullmatch(r"EPSG:(\d+)", place.crs, re.IGNORECASE)
    return {
        axis: {
            "type": "spatial",
            "axis": axis,
            "extent": edges,
            "step": step,
            "reference_system": int(epsg[1]) if epsg else place.crs,
        }
        for axis, edges, step in (
            ("y", [bottom, top], place.transform[4]),
            ("x", [left, right], place.transform[0]),
        )
    }


def _tensor(channel_axis: str, channels: int) -> Json:
    return {
        "shape": [-1, channels, -1, -1],
        "dim_order": ["batch", channel_axis, "height", "width"],
        "data_type": "float32",
    }


def _classes(classes: Classes) -> list[Json]:
    """The extension's `name` is an ASCII identifier, so the real name is the title."""
    slugs = [_slug(title) for title, _ in classes]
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


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-_")


def _instant(text: str) -> str:
    time = datetime.fromisoformat(text)
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%dT%H:%M:%SZ}"
