"""What earlier releases wrote still opens, and what a later one writes is left alone."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio
from numpy.testing import assert_array_equal
from pydantic import TypeAdapter

import cropcube
from cropcube import InputError
from cropcube.histograms.parts import Part
from cropcube.job.load import load_job
from cropcube.learning.seasons import Alignment
from cropcube.results.experiment import Score
from cropcube.results.histograms import HistogramResult
from cropcube.results.maps import MapResult, RotationResult
from cropcube.space.windows import Window
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube.store import formats
from cropcube.yields.job import YieldOutcome
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.index.root import Root
from cropcube_catalog.index.table import Index
from cropcube_catalog.publish.catalog import Catalog
from cropcube_catalog.publish.sharing import check_writable
from tests import jobs
from tests.formats.write import MODELS, SAMPLES, as_raster

FARM, CLASSES = "maps/farm/2021", ("corn", "soybean", "other")
TILED = "shared/data/maps/*/*/map.vrt"
RECORDS = {
    "MAP": f"{FARM}/map.json",
    "ZONES": f"{FARM}/map.zones.json",
    "ROTATION": "maps/farm/rotation.json",
    "DESIGN": f"{FARM}/sample.design.json",
    "SCENES": "cube/2021/scenes/*.json",
    "SEASON": "season.json",
    "EXPERIMENT": "maps/experiment/experiment.json",
    "HISTOGRAMS": "counties/histograms.json",
    "YIELDS": "counties/yield/outcome.json",
    "RUN": "cube/runs/*.json",
}


@pytest.fixture(params=sorted(path.name for path in SAMPLES.iterdir() if path.is_dir()))
def stored(request, tmp_path):
    return shutil.copytree(SAMPLES / request.param, tmp_path / "stored")


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_bytes())


def one(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def pixels_of(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def fields_of(stored, name):
    path, format = one(stored, RECORDS[name]), getattr(formats, name)
    return format.made_from(path, json.loads(path.read_bytes())["fingerprint"])


def cube_plan(stored, expected, find):
    """The query keeps its recorded outline, whose last digits depend on the version of PROJ."""
    job = load_job(jobs.write_job(stored, output="cube", **expected["cube_job"]))
    geometry = expected["query_geometry"]
    return plan_job(job, lambda query, folder: find(replace(query, geometry=geometry), folder))


def test_every_format_that_is_no_cache_has_a_sample_of_its_version():
    patterns = RECORDS | {"TILES": "cube/2021/cube.zarr/zarr.json"}
    for name, format in vars(formats).items():
        if isinstance(format, formats.Format) and not format.is_cache:
            found = (json.loads(p.read_bytes()) for p in SAMPLES.glob(f"*/{patterns[name]}"))
            records = (each.get("attributes", {}).get("cropcube", each) for each in found)
            assert format.version in {record["format"] for record in records}, name


def test_xarray_opens_the_stores(stored, expected):
    for pattern, means in expected["means"].items():
        dataset = jobs.load(one(stored, pattern), decode=True)
        assert {name: float(dataset[name].mean()) for name in means} == pytest.approx(means)
    store = jobs.load(stored / FARM / "map.zarr")
    assert_array_equal(store["class"], pixels_of(stored / FARM / "map.tif"))
    assert_array_equal(store["confidence"], pixels_of(stored / FARM / "confidence.tif"))


def test_a_job_finds_its_frozen_scenes_and_finished_tiles(stored, expected):
    plan = cube_plan(stored, expected, SceneList.saved)
    assert [scene.id for scene in plan.scene_lists[0].scenes] == expected["scenes"]
    assert plan.sites[0].stacks[0].output.store.done().keys() == {"0_0", "0_32", "32_0", "32_32"}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_its_recorded_classes(stored, tmp_path, name):
    image, recorded = as_raster(stored, tmp_path / "image.tif"), pixels_of(stored / f"{name}.tif")
    cropcube.predict(stored / "maps/models" / name, image, tmp_path / "m.tif", precision="float32")
    assert {1, 2, 3} <= set(recorded.flat)
    assert np.mean(pixels_of(tmp_path / "m.tif") == recorded) > 0.995


@pytest.mark.parametrize(
    ("pattern", "zones"),
    [(f"{FARM}/map.tif", {None: 126, "西": 72, "east": 54}), (TILED, {None: 144})],
)
def test_a_map_gives_its_classes_zones_and_hectares(stored, pattern, zones):
    areas = cropcube.area(path := one(stored, pattern)).areas
    assert {each["zone"]: each["area"] for each in areas} == pytest.approx(zones)
    counted = [areas[0]["classes"][name]["counted"] for name in CLASSES]
    assert counted == pytest.approx(0.09 * np.bincount(pixels_of(path).ravel())[1:])


def test_a_labelled_sheet_and_its_design_give_the_recorded_estimates(stored, expected):
    whole = cropcube.area(stored / FARM / "map.tif", reference=stored / FARM / "sample.xlsx").areas[
        0
    ]
    for name in CLASSES:
        found = whole["classes"][name]
        assert [found["estimate"], found["margin"]] == pytest.approx(expected["estimates"][name])


def test_summaries_become_results(stored):
    counts = np.bincount(pixels_of(stored / FARM / "map.tif").ravel())[1:].tolist()
    summary = MapResult(**fields_of(stored, "MAP"), path=stored)
    assert [summary.pixels[name] for name in CLASSES] == counts
    later = Counter()
    for change in RotationResult(**fields_of(stored, "ROTATION")).changes:
        later[change["to"]] += change["pixels"] * (change["zone"] is None)
    assert [later[name] for name in CLASSES] == counts

    scores = [Score(**each) for each in fields_of(stored, "EXPERIMENT")["scores"]]
    table = pd.read_csv(stored / "maps/experiment/accuracy.csv")
    assert [score.accuracy["overall"] for score in scores] == pytest.approx(
        list(table.overall), abs=1e-4
    )
    histograms = HistogramResult(stored, stored, **fields_of(stored, "HISTOGRAMS")["summary"])
    assert (
        histograms.pixels["2021"]
        == jobs.load(stored / "counties/histograms.zarr").pixels.sel(year=2021).sum()
    )
    outcome = TypeAdapter(YieldOutcome).validate_python(fields_of(stored, "YIELDS")["outcome"])
    assert len(outcome.forecasts) == len(pd.read_csv(stored / "counties/yield/forecasts.csv"))
    run = formats.RUN.read(one(stored, RECORDS["RUN"]))
    assert (run["state"], [step["step"] for step in run["steps"]]) == ("done", ["cube", "publish"])


def test_a_season_is_not_measured_again(stored):
    record = json.loads((path := stored / "season.json").read_bytes())
    alignment = Alignment(path, "shift", record["fingerprint"])
    assert alignment.measure(None, None, None, None)
    assert alignment.marks()(Window(0, 0, 40, 40)) == ("shift", record["cells"])


def test_a_tile_s_counts_are_those_of_the_histograms(stored):
    path = one(stored, "counties/2021/histogram-counts/*.npz")
    tally = Part(path.parent, Window(0, 0, 1, 1), "").parsed(path.read_bytes())
    store = jobs.load(stored / "counties/histograms.zarr").sel(year=2021)
    # A tile has its zones in an order of its own.
    assert sorted(tally.counts[..., :-2].tolist()) == sorted(store.histogram.values.tolist())


def test_a_yield_model_gives_its_recorded_forecasts(stored, expected):
    folder = stored / "counties"
    found = cropcube.yields.predict(folder / "yield/model", folder / "histograms.zarr").forecasts
    assert {each.zone: each.predicted for each in found} == pytest.approx(
        expected["forecasts"], rel=1e-4
    )


def test_a_spectra_model_gives_its_recorded_classes(stored, tmp_path):
    cropcube.spectra.predict(
        stored / "leaves/model", stored / "leaves/leaves.csv", tmp_path / "p.csv"
    )
    recorded = pd.read_csv(stored / "leaves/predicted.csv")
    assert recorded.predicted.nunique() == 2
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "p.csv"), recorded, atol=1e-3)


def test_catalogs_are_searched_and_their_data_opened(stored):
    (cube,) = cropcube.search(stored / "cube", datetime="2021")
    assert cube.open().sizes == jobs.load(stored / "cube/2021/cube.zarr").sizes
    (map,) = cropcube.search(stored / "shared", collection="maps", bbox="-89.3,40.3,-89.1,40.5")
    assert_array_equal(map.open("map"), pixels_of(one(stored, TILED)))
    items = list(pystac.Catalog.from_file(stored / "shared/catalog.json").get_items(recursive=True))
    index = Index(
        Root.of(str(stored / "shared")), (stored / "shared/stac/items.parquet").read_bytes()
    )
    assert len(index) == len(items) == 4


def from_the_future(path):
    """Raise the version in a JSON file or a GeoTIFF's tag, keeping the file's length."""
    old, version = path.read_bytes(), rb'((?<!zarr_)format(?:_version)?(?:"|&(?:amp;)?quot;): ?)\d'
    content = re.sub(version, rb"\g<1>9", old)
    assert content != old
    path.write_bytes(content)


def refuses(folder, call, error=InputError):
    before = jobs.snapshot(folder)
    with pytest.raises(error, match=r"has format 9 .*; upgrade cropcube"):
        call()
    assert jobs.snapshot(folder) == before


@pytest.mark.parametrize("name", RECORDS)
def test_a_newer_record_is_refused_whatever_its_inputs(stored, name):
    from_the_future(path := one(stored, RECORDS[name]))
    refuses(path.parent, lambda: getattr(formats, name).made_from(path, "other inputs"))


def test_a_newer_cache_is_passed_over(tmp_path):
    formats.Format(9).write(path := tmp_path / "preview.json", {"fingerprint": "same", "gaps": []})
    assert formats.PREVIEWS.made_from(path, "same") is None


@pytest.mark.parametrize("name", ["map.tif", "map.zones.json", "sample.design.json"])
def test_a_newer_map_gives_no_areas(stored, name):
    folder = stored / FARM
    from_the_future(folder / name)
    refuses(folder, lambda: cropcube.area(folder / "map.tif", reference=folder / "sample.xlsx"))


def test_a_job_replaces_no_newer_store_or_scene_list(stored, expected):
    from_the_future(stored / "cube/2021/cube.zarr/zarr.json")
    refuses(
        stored / "cube",
        lambda: cube_plan(stored, expected, SceneList.saved).sites[0].stacks[0].output.pending(),
    )
    from_the_future(one(stored, RECORDS["SCENES"]))
    refuses(
        stored / "cube", lambda: cube_plan(stored, expected, partial(SceneList.find, refresh=True))
    )


def test_a_newer_model_is_neither_used_nor_trained_again(stored, tmp_path):
    image, model = as_raster(stored, tmp_path / "image.tif"), stored / "maps/models/pixel"
    from_the_future(model / "model.json")
    refuses(model, lambda: cropcube.predict(model, image, tmp_path / "map.tif"))
    labels = jobs.write_raster(tmp_path / "labels.tif", np.eye(40, dtype=np.uint8))
    refuses(model, lambda: cropcube.train(image, labels, model, classes="binary", steps=1))

    model, table = stored / "leaves/model", stored / "leaves/leaves.csv"
    from_the_future(model / "spectra.json")
    refuses(model, lambda: cropcube.spectra.train(table, "crop", out=model))

    model, histograms = stored / "counties/yield/model", stored / "counties/histograms.zarr"
    from_the_future(model / "yield-model.json")
    refuses(model, lambda: cropcube.yields.predict(model, histograms))
    refuses(model, lambda: cropcube.yields.train(histograms, table, model))


def test_newer_histograms_give_no_forecast(stored):
    from_the_future((store := stored / "counties/histograms.zarr") / "zarr.json")
    refuses(store, lambda: cropcube.yields.predict(stored / "counties/yield/model", store))


def test_a_newer_catalog_is_searched_but_not_published_to(stored):
    from_the_future((shared := stored / "shared") / "catalog.json")
    refuses(shared, lambda: check_writable(Catalog.at(str(shared))), CatalogError)
    assert len(cropcube.search(shared)) == 4
