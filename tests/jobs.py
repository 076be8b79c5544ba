"""Job files and small hand-made archives for tests."""

import json
from pathlib import Path

import numpy as np
import rasterio
import shapely
import xarray as xr
from affine import Affine
from rasterio.warp import transform_geom

import cropcube
from cropcube.simulate import Region

YEAR = 2021
REGION = Region("iowa", -95.8, 42.0, 200, field_size=500)
SEASONS = [["04-01", "06-30"], ["07-01", "10-31"]]
ALBERS = {"crs": "EPSG:5070", "bounds": list(REGION.bounds(5070)), "resolution": 30}
CLEAR, CLOUD, FILL = 21824, 22280, 1
KEYS = {"blue": "blue", "green": "green", "red": "red"}
KEYS |= {"nir": "nir08", "swir1": "swir16", "swir2": "swir22"}
CORNER = Affine(30, 0, 400_005, 0, -30, 4_650_015)  # in UTM zone 15, on Landsat's lattice


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


def write_job(folder, catalog, **tables):
    """A job that composites two seasons into folder/out, with `tables` on top; None drops one."""
    job = {"name": "test", "years": [YEAR], "output": "out", "area": ALBERS}
    job |= {"composite": {"periods": SEASONS}, **tables}
    job["imagery"] = {"catalog": catalog, **tables.get("imagery", {})}
    folder.mkdir(parents=True, exist_ok=True)
    lines = (f"{key} = {toml(value)}\n" for key, value in job.items() if value is not None)
    (folder / "job.toml").write_text("".join(lines), encoding="utf-8")
    return folder / "job.toml"


def build(folder, catalog, decode=False, **tables):
    """Run a job and load the last store that it made, by default as stored integers."""
    result = cropcube.run(write_job(folder, catalog, **tables))
    return load(result.steps[-1].path, decode)


def load(path, decode=False):
    return xr.open_zarr(path, mask_and_scale=decode, chunks=None).load()


def snapshot(folder):
    """The content of every file under a folder."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_raster(path, values, crs="EPSG:32615", transform=CORNER, names=None, tags=(), **profile):
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    profile = {"driver": "GTiff", "compress": "deflate", "tiled": True, **profile}
    count, height, width = values.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", count=count, height=height, width=width, dtype=values.dtype, crs=crs,
        transform=transform, **profile,
    ) as target:  # fmt: skip
        target.write(values)
        target.update_tags(**dict(tags))
        if names:
            target.descriptions = names
    return path


def item(folder, id, layers, properties, collection=None, crs="EPSG:32615", at=CORNER, **profile):
    """A STAC item with one file for each of `layers`."""
    assets = {}
    for key, values in layers.items():
        path = write_raster(folder / f"{id}_{key}.tif", values, crs, at, **profile)
        assets[key] = {"href": str(path)}
    with rasterio.open(path) as source:
        outline = shapely.geometry.mapping(shapely.box(*source.bounds).segmentize(5000))
        grid = {"proj:code": crs, "proj:transform": at[:6], "proj:shape": source.shape}
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": id,
        "collection": collection,
        "geometry": transform_geom(crs, "EPSG:4326", outline),
        "properties": properties | grid,
        "assets": assets,
        "links": [],
    }


def landsat_item(folder, day, values, qa=CLEAR, row=30, **more):
    """A Landsat 8 scene on `day` (YYYY-MM-DD) with the same stored values in every band."""
    values = np.asarray(values, np.uint16)
    layers = dict.fromkeys(KEYS.values(), values)
    layers["qa_pixel"] = np.broadcast_to(qa, values.shape).astype(np.uint16)
    properties = {
        "datetime": f"{day}T17:00:{row}Z",
        "platform": "landsat-8",
        "landsat:wrs_path": "027",
        "landsat:wrs_row": f"{row:03d}",
        "landsat:collection_category": "T1",
    }
    id = f"LC08_L2SP_027{row:03d}_{day.replace('-', '')}_02_T1"
    return item(folder, id, layers, properties, "landsat-c2-l2", **more)


def write_items(folder, items):
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return folder / "items.json"


def read_items(path):
    """The items of an ItemCollection, with absolute hrefs."""
    items = json.loads(path.read_text())["features"]
    for asset in (asset for each in items for asset in each["assets"].values()):
        asset["href"] = str(path.parent / asset["href"])
    return items


def own_grid(shape, crs="EPSG:32615", at=CORNER, resolution=None):
    """The [area] table of a raster's own extent."""
    (west, north), (east, south) = at @ (0, 0), at @ shape[::-1]
    return {"crs": crs, "bounds": [west, south, east, north], "resolution": resolution or at.a}
