"""A study from the US to China: fine-tuning on field points, alignment, and the experiment."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_array_equal
from odc.geo.geobox import GeoBox

import cropcube
from cropcube.engines import ray as ray_engine
from cropcube.engines.mapper import local_pool
from cropcube.learning import seasons
from cropcube.learning.sources import sources_of
from cropcube.reading.field_options import FieldOptions
from cropcube.reading.labels import Labels
from cropcube.simulate import Region, simulate_landsat, write_labels
from cropcube.space import gcj02
from cropcube.space.area import Area
from cropcube.space.grid import LONLAT, transformer
from cropcube_models.classes import scheme_named
from cropcube_models.inputs import Inputs
from cropcube_models.training.settings import TrainSettings
from tests.jobs import CORNER, YEAR, load, write_job

US = Region("us", -89.4, 40.4, 192, field_size=300, seed=1)
CHINA = Region("china", 125.6, 49.2, 160, field_size=250, season_shift=35, seed=2)
NAMES = {1: "玉米", 5: "大豆"}
QUICK = {"steps": 60, "batch": 4, "patch": 32}


def site(region, **more):
    crs = region.label_crs
    return {"crs": crs, "bounds": list(region.bounds(crs)), **more}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Runs a job on one archive. Its 90 field points in China are as a phone map gives them."""
    folder = tmp_path_factory.mktemp("transfer")
    items = simulate_landsat(folder / "archive", [US, CHINA], [YEAR], passes=14, cloud=0.2, rows=1)
    for region in (US, CHINA):
        write_labels(folder / f"{region.name}.tif", region, YEAR)
    west, south, _, _ = CHINA.bounds(CHINA.label_crs)
    cells = np.divmod(np.random.default_rng(0).choice(160**2, 90, replace=False), 160)
    x, y = west + 15 + 30 * cells[0], south + 15 + 30 * cells[1]
    with rasterio.open(folder / "china.tif") as truth:
        crops = [NAMES.get(code[0], "其他") for code in truth.sample(zip(x, y, strict=True))]
    lon, lat = gcj02._gcj02(np.column_stack(transformer(CHINA.label_crs, LONLAT).transform(x, y))).T
    pd.DataFrame({"经度": lon, "纬度": lat, "作物": crops}).to_excel(
        folder / "点.xlsx", index=False
    )
    sites = {
        "us": site(US, labels="us.tif"),
        "china": site(CHINA, labels="china.tif"),
        "points": site(CHINA, labels={"source": "点.xlsx", "datum": "gcj02"}),
    }

    def run(**tables):
        models = {"us": {"sites": ["us"], **QUICK}, **tables.pop("models", {})}
        tables = {"area": None, "composite": None, "sites": sites, "models": models, **tables}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ray_engine, "ray_pool", lambda *_: local_pool())
            return cropcube.run(write_job(folder, items, **tables))

    run.folder, run.sites = folder, sites
    return run


def test_alignment_mends_a_late_season_at_any_tile_size(study, monkeypatch):
    monkeypatch.setattr(seasons, "_CELL", 128)
    table = {"sites": ["china"], "precision": "float32"}
    plain = study(map=table).maps[0]
    assert "days later" in " ".join(plain.warnings)
    moved = study(map=table | {"align": "shift"}).maps[0]
    assert moved.warnings == []
    assert moved.accuracy["overall"] > plain.accuracy["overall"] + 0.02
    cells = np.array(json.loads(moved.path.with_name("season.json").read_text())["cells"])
    home = json.loads((study.folder / "out/models/us/model.json").read_text())["domain"]["season"]
    assert cells[..., 0] - home["green_up"] == pytest.approx(35, abs=8)

    whole = load(moved.path.with_suffix(".zarr"))["class"]
    again = table | {"align": "shift", "model": "out/models/us"}
    tiled = study(
        map=again,
        output="tiled",
        compute={"tile": 48},
        models={"us": QUICK | {"sites": ["us"], "steps": 1}},
    )
    assert_array_equal(load(tiled.maps[0].path.with_suffix(".zarr"))["class"], whole)


@pytest.mark.slow
def test_field_points_improve_the_map_and_never_count_in_its_accuracy(study):
    models = {"tuned": {"base": "us", "sites": ["points"], "batch": 4, "exact_places": True}}
    tests = {"sites": ["china", "points"], "seasons": {"points": "china"}}
    result = study(models=models, map={"model": "tuned", "sites": ["china"]}, experiment=tests)
    scores = {(s.model, s.site): s.accuracy for s in result.experiment.scores}
    assert scores["tuned", "china"]["overall"] > scores["us", "china"]["overall"] + 0.05
    assert scores["tuned", "points"] is None
    assert scores["us", "points"]["pixels"] == scores["random forest", "points"]["pixels"] == 90
    assert scores["tuned", "china"] == result.maps[0].accuracy
    assert 90 < result.maps[0].training_pixels <= 9 * 90

    folder = result.experiment.folder
    table = pd.read_csv(folder / "accuracy.csv").set_index(["model", "site"])
    assert table.overall["us", "china"] == pytest.approx(scores["us", "china"]["overall"])
    assert [each.model for each in result.experiment.seasons] == ["us", "random forest"]
    assert all((folder / name).read_bytes()[1:4] == b"PNG" for name in result.experiment.figures)
    assert cropcube.status(study.folder / "job.toml").complete
    again = study(models=models, map={"model": "tuned", "sites": ["china"]}, experiment=tests)
    assert again.experiment == result.experiment
    assert not any(step.computed for step in again.steps)


def test_polygons_label_the_pixels_whose_centres_they_hold(study, tmp_path):
    import pyogrio

    west, south, _, _ = CHINA.bounds(CHINA.label_crs)
    fields = [shapely.box(west + x, south + 300, west + x + 150, south + 420) for x in (300, 3000)]
    crops = np.array(["玉米", "大豆"], object)
    options = {"crs": CHINA.label_crs, "geometry_type": "Polygon"}
    pyogrio.raw.write(tmp_path / "地块.gpkg", shapely.to_wkb(fields), [crops], ["作物"], **options)
    sites = study.sites | {"points": site(CHINA, labels=tmp_path / "地块.gpkg")}
    study(sites=sites, models={"fields": {"base": "us", "sites": ["points"], "steps": 2}})
    spec = json.loads((study.folder / "out/models/fields/model.json").read_text())
    assert spec["training"]["pixels"] == {"corn": 20, "soybean": 20, "other": 0}


def test_thousands_of_scattered_points_all_fit_in_the_training_memory(tmp_path):
    grid = GeoBox((8000, 8000), CORNER, "EPSG:32615")
    x, y = CORNER @ (np.indices((70, 70)).reshape(2, -1) * 100 + 50.5)
    pd.DataFrame({"x": x, "y": y, "label": "corn"}).to_csv(tmp_path / "points.csv")
    scheme, options = scheme_named("cdl-corn-soy"), FieldOptions(crs="EPSG:32615")
    labels = Labels.from_files([str(tmp_path / "points.csv")], grid, scheme, None, options)
    image = SimpleNamespace(inputs=Inputs(tuple("abcdef"), (None,) * 7, None, False))
    sources = sources_of(image, labels, Area.of_grid(grid), None, None)
    assert len(sources) == 4900
    assert sum(each.window.size for each in sources) * 42 * 4 < TrainSettings().memory_mib * 2**20


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"models": {"a": {"base": "b"}, "b": {}}}, "put it after"),
        ({"models": {"a": {"sites": ["us"], "preset": "papre"}}}, "no preset"),
        ({"experiment": {"models": ["nothing"]}}, "among the job's"),
        ({"experiment": {"seasons": {"china": "mars"}}}, "seasons names mars"),
        ({"sites": {"us": site(CHINA, labels="点.xlsx")}}, "lies in China"),
    ],
)
def test_mistakes_are_refused_before_any_work(study, tmp_path, tables, cause):
    with pytest.raises(cropcube.InputError, match=cause):
        study(output=tmp_path / "out", **tables)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_two_ray_train_workers_learn_as_well_as_one_process(study):
    models = {"us": {"sites": ["us"], **QUICK, "batch": 8}}
    accuracies = []
    for trainers in (1, 2):
        output = f"trainers-{trainers}"
        with ray_engine.connected(None, num_cpus=2, num_gpus=0):
            study(models=models, output=output, compute={"trainers": trainers})
        spec = json.loads((study.folder / output / "models/us/model.json").read_text())
        accuracies.append(spec["training"]["validation"]["overall"])
    assert accuracies[0] != accuracies[1]  # each worker draws its own half of a batch
    assert accuracies[1] == pytest.approx(accuracies[0], abs=0.04)
    assert accuracies[1] > 0.8
