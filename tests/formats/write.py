"""Write a sample of each stored format, from simulated data: `python -m tests.formats.write NAME`.

Add a set whenever a format's version rises, and leave the earlier sets as they are. To stay small,
a set has no pictures, no report and not every year, and its networks are narrower than the default.
"""

import json
import os
import shutil
import sys
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import rasterio
import shapely

import cropcube
from cropcube.engines import ray
from cropcube.engines.mapper import local_pool
from cropcube.job.load import load_job
from cropcube.learning import seasons
from cropcube.simulate import Region, simulate_landsat, simulate_yields, write_labels
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube.tables.read import read_table
from cropcube.tables.write import write_table
from cropcube_catalog.paths import remove
from cropcube_models.networks import ARCHITECTURES
from tests import jobs, leaves
from tests.servers import serve

SAMPLES = Path(__file__).with_name("samples")
MODELS = ("temporal", "pixel")
_COMPOSITE = "shared/data/composites/*/*/composite.zarr"
_SCHOOL = Region("school", -89.4, 40.4, 96, field_size=300, seed=1)
_FARM = Region("farm", -89.2, 40.4, 40, field_size=300, seed=2)
_COUNTIES = Region("counties", -93.0, 42.0, 600, field_size=1200, seed=3)
_PERIODS = [["04-01", "05-31"], ["06-01", "07-15"], ["07-16", "08-31"], ["09-01", "10-31"]]
_NARROW = {"width": 8, "stem": 8, "widths": [8, 8, 16]}
_LEFT_OUT = (
    "**/*.png", "*/report.html", "*/.cropcube", "**/.locks", "**/previews", "**/tested",
    "maps/catalog.json", "maps/stac", "maps/school", "maps/farm/2020", "maps/farm/2021/scenes",
    "maps/farm/2021/composite.zarr", "counties/catalog.json", "counties/stac", "counties/201?",
    "counties/2020",
)  # fmt: skip


def crop_maps(work, url):
    """One job trains and maps two years. Another aligns, writes COG tiles and shares them."""
    items = simulate_landsat(work / "landsat", [_SCHOOL, _FARM], [2020, 2021], passes=8, rows=1)
    for region in (_SCHOOL, _FARM):
        for year in (2020, 2021):
            write_labels(work / f"{region.name}-{year}.tif", region, year)
    west, south, east, north = _FARM.bounds(5070)
    halves = [
        shapely.box(west, south, west + 600, north),
        shapely.box(west + 600, south, east, north - 300),
    ]
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": half.__geo_interface__}
        for name, half in zip(("西", "east"), halves, strict=True)
    ]
    crs = {"type": "name", "properties": {"name": "EPSG:5070"}}
    zones = {"type": "FeatureCollection", "crs": crs, "features": features}
    (work / "farm.geojson").write_text(json.dumps(zones))
    farm = {"boundary": work / "farm.geojson", "zone_field": "name", "crs": "EPSG:5070"}
    school = {"crs": "EPSG:5070", "bounds": list(_SCHOOL.bounds(5070)), "years": [2021]}
    quick = {"sites": ["school"], "steps": 150}
    common = {"description": "SIMULATED", "composite": {"periods": _PERIODS}}
    common["compute"] = {"tile": 96}
    catalog = f"{url}/{items.relative_to(work)}"

    job = jobs.write_job(
        work / "maps", catalog, **common, area=None, years=[2020, 2021],
        sites={
            "school": school | {"labels": work / "school-2021.tif"},
            "farm": farm | {"labels": str(work / "farm-{year}.tif")},
        },
        models={"temporal": quick | {"batch": 4, "patch": 32}, "pixel": quick | {"arch": "pixel"}},
        map={"model": "temporal", "sites": ["farm"], "precision": "float32"},
        assess={"sample": {"size": 60}}, experiment={"sites": ["farm"], "years": [2021]},
    )  # fmt: skip
    cropcube.run(job)
    sheet = read_table(path := work / "maps/out/farm/2021/sample.xlsx")
    with rasterio.open(work / "farm-2021.tif") as truth:
        places = rasterio.warp.transform("EPSG:4326", truth.crs, *sheet.numbers(["lon", "lat"]).T)
        codes = np.ravel(list(truth.sample(zip(*places, strict=True))))
    crops = np.select([codes == 1, codes == 5], ["corn", "soybean"], "other")
    write_table(path, sheet.frame.assign(label=crops, notes="simulated"))
    result = cropcube.run(job)

    area = {"crs": "EPSG:5070", "bounds": [west, south, east, north]}
    tiled = {"model": work / "maps/out/models/pixel", "cog_pixels": 1024, "align": "shift"}
    cropcube.run(
        jobs.write_job(
            work / "tiled", catalog, **common, name="tiled", area=area, map=tiled,
            publish=work / "shared",
        )
    )  # fmt: skip
    cube = {"area": area, "composite": None, "imagery": {"bands": ["red", "nir"]}}
    cube["compute"] = {"tile": 32}
    cube["cube"] = {"start": "06-01", "end": "08-31", "step": 32}
    job = jobs.write_job(work / "cube", catalog, **cube)
    cropcube.run(job)
    (found,) = plan_job(load_job(job), SceneList.find).scene_lists
    return {
        "estimates": {
            name: [each["estimate"], each["margin"]]
            for name, each in result.maps[-1].hectares[0]["classes"].items()
        },
        "cube_job": {"catalog": catalog, **cube},
        "query_geometry": found.query.geometry,
        "scenes": [scene.id for scene in found.scenes],
    }


def yields(work, url):
    years, folder = list(range(2016, 2022)), work / "modis"
    season = ("06-20", "08-01")
    simulate_yields(folder, _COUNTIES, years, counties=3, products=["13A1"], season=season)
    table = pd.read_csv(folder / "yields.csv", dtype=str)
    table[table.year < "2021"].to_csv(folder / "known.csv", index=False)
    histograms = {"products": "modis-13a1", "start": 177, "end": 209, "step": 16}
    tables = {
        "description": "SIMULATED",
        "years": years,
        "area": {"boundary": folder / "counties.geojson", "zone_field": "code"},
        "histograms": histograms | {"mask": {"source": folder / "masks/{year}.tif", "crop": 5}},
        "yield": {"table": folder / "known.csv", "model": "departure", "models": []},
    }
    job = jobs.write_job(work / "counties", f"{url}/modis/items.json", composite=None, **tables)
    forecasts = cropcube.run(job).yields.forecasts
    return {"forecasts": {each.zone: each.predicted for each in forecasts if each.year == 2021}}


def spectra(work):
    wavelengths, folder = np.arange(500.0, 1000, 10), work / "leaves"
    values, labels = leaves.leaves(72, 2, wavelengths=wavelengths, dips=(560, 900))
    table = leaves.wide(values.round(4), labels, wavelengths)
    write_table(work / "training.csv", table[:60])
    write_table(folder / "leaves.csv", table[60:])
    cropcube.spectra.train(work / "training.csv", "crop", out=folder / "model", method="lda")
    cropcube.spectra.predict(folder / "model", folder / "leaves.csv", folder / "predicted.csv")


def as_raster(folder, path):
    """A set's composite, as a GeoTIFF of reflectance."""
    composite = jobs.load(next(folder.glob(_COMPOSITE)), decode=True)
    layers = {
        f"{band}_{number}": values
        for band in jobs.KEYS
        for number, values in enumerate(composite[band].values.astype(np.float32), 1)
    }
    return jobs.write_raster(path, list(layers.values()), names=list(layers), nodata=np.nan)


def figures(folder):
    """By xarray and GDAL alone."""
    means = {}
    for store in (
        _COMPOSITE,
        "cube/2021/cube.zarr",
        "counties/histograms.zarr",
    ):
        dataset = jobs.load(next(folder.glob(store)), decode=True)
        means[store] = {name: float(values.mean()) for name, values in dataset.data_vars.items()}
    return {"means": means}


def content_of(path):
    """With what a workbook or a Parquet file compresses."""
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as book:
            return b"".join(map(book.read, book.namelist()))
    cells = pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else b""
    return path.read_bytes() + cells


def write(target, work):
    narrow = {"temporal": replace(ARCHITECTURES["temporal"], settings=_NARROW)}
    # Served scenes have URLs, where local ones would put this machine's paths in the scene lists.
    with (
        serve(work) as server,
        patch.dict(ARCHITECTURES, narrow),
        patch.dict(os.environ, CROPCUBE_CACHE=str(work / "cache")),
        patch.object(seasons, "_EVERY", 1),  # the farm is too small to sample
        patch.object(ray, "ray_pool", lambda *_: local_pool()),
    ):
        expected = crop_maps(work, server.url) | yields(work, server.url)
        spectra(work)
    kept = work / "kept"
    for name in ("maps/out", "cube/out", "counties/out", "shared", "leaves"):
        shutil.copytree(work / name, kept / name.removesuffix("/out"))
    for path in [path for pattern in _LEFT_OUT for path in kept.glob(pattern)]:
        remove(path)
    for name in MODELS:
        image = as_raster(kept, work / "image.tif")
        cropcube.predict(
            kept / "maps/models" / name, image, kept / f"{name}.tif", precision="float32"
        )
    shutil.copy(work / "tiled/out/2021/season.json", kept)
    (kept / "expected.json").write_text(json.dumps(expected | figures(kept), indent=1))
    places = [str(place).encode() for place in (work, Path.cwd())]
    for path in filter(Path.is_file, kept.rglob("*")):
        if any(place in content_of(path) for place in places):
            sys.exit(f"{path.relative_to(kept)} holds a path of this machine")
    shutil.copytree(kept, target)


if __name__ == "__main__":
    if len(sys.argv) != 2 or (SAMPLES / sys.argv[1]).exists():
        sys.exit(f"name a new folder for {SAMPLES}")
    with tempfile.TemporaryDirectory() as scratch:
        write(SAMPLES / sys.argv[1], Path(scratch))
