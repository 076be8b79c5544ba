"""Search, composite, training, Ray inference, accuracy and catalog, through the command line."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pystac
import pytest
import rasterio
import shapely
from numpy.testing import assert_array_equal
from rasterio.warp import transform_geom
from sklearn import metrics

import cropcube
from cropcube.engines import ray as ray_engine
from cropcube.engines.mapper import local_pool
from cropcube.simulate import Region, simulate_landsat, write_labels
from cropcube_models.inference.engine import Predictor
from cropcube_models.pixels import Pixels
from tests import brute_force as brute
from tests import jobs
from tests.jobs import YEAR, load, snapshot, write_job
from tests.stac_schemas import validate

HOME = Region("home", -89.4, 40.4, 384, field_size=400, seed=1)
AWAY = Region("away", -95.2, 42.1, 192, field_size=400, seed=2)
WEST, SOUTH, EAST, NORTH = AWAY.bounds(5070)
ZONES = {
    "<b>北</b>": shapely.Polygon([(WEST, NORTH), (EAST, NORTH), (WEST + 2000, SOUTH + 2111)]),
    "=south": shapely.box(WEST + 1007, SOUTH + 7, EAST - 7, SOUTH + 1507),
}


def command(*arguments):
    line = [sys.executable, "-m", "cropcube", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A finished job: its folder, its tables and what it printed."""
    folder = tmp_path_factory.mktemp("study") / "my 作物 [1]"
    items = simulate_landsat(folder / "archive", [HOME, AWAY], [YEAR], passes=4, cloud=0.4)
    for region in (HOME, AWAY):
        write_labels(folder / "cdl" / f"{region.name}-{YEAR}.tif", region, YEAR)
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": dict(transform_geom("EPSG:5070", "EPSG:4326", zone.segmentize(200))),
        }
        for name, zone in ZONES.items()
    ]
    (folder / "away.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    tables = {
        "area": None,
        "sites": {
            "home": {"crs": "EPSG:5070", "bounds": list(HOME.bounds(5070))},
            "远方": {"boundary": folder / "away.geojson", "zone_field": "name"},
        },
        "labels": {"source": folder / "cdl/*-{year}.tif"},
        "models": {"default": {"sites": ["home"], "steps": 60}},
        "map": {"precision": "float32"},
        "compute": {"tile": 128},
    }
    ran = command("run", write_job(folder, items, **tables), "--json")
    assert ran.returncode == 0, ran.stderr
    return folder, tables, json.loads(ran.stdout)


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setattr(ray_engine, "ray_pool", lambda *_: local_pool())


def reference(folder, region, dataset):
    codes = brute.sample(folder / f"cdl/{region.name}-{YEAR}.tif", brute.Centres(dataset), 0)
    return np.select([codes == 0, codes == 1, codes == 5], [0, 1, 2], 3)


def test_the_tiled_map_equals_one_pass_over_the_composite_inside_the_boundary(study):
    folder = study[0] / "out"
    composite, result = (
        load(folder / "远方/2021/composite.zarr"),
        load(folder / "远方/2021/map.zarr"),
    )
    values = np.stack([composite[band] for band in jobs.KEYS], axis=1)
    predictor = Predictor(folder / "models/default", precision="float32")
    whole = predictor.predict(Pixels(values, (2.75e-5,) * 6, (-0.2,) * 6, 0))
    inside = shapely.contains_xy(
        shapely.union_all(list(ZONES.values())), *np.meshgrid(result.x, result.y)
    )
    assert (
        (result["class"] == whole.classes * inside).mean()
    ) > 0.9999  # the boundary went through lon/lat
    assert_array_equal(
        result["class"].values[result["class"] > 0], whole.classes[result["class"] > 0]
    )

    periods_seen = (composite.clear_count.values > 0).sum(axis=0)
    assert {0, 1, 2} == set(periods_seen[inside])
    assert (result["class"].values[periods_seen == 0] == 0).all()
    assert (result["class"].values[inside & (periods_seen == 1)] > 0).mean() > 0.999
    assert_array_equal(result.confidence > 0, result["class"] > 0)


def test_the_cogs_hold_the_same_map_with_colours_and_names(study):
    folder = study[0] / "out/远方/2021"
    result = load(folder / "map.zarr")
    with (
        rasterio.open(folder / "map.tif") as cog,
        rasterio.open(folder / "confidence.tif") as other,
    ):
        assert_array_equal(cog.read(1), result["class"])
        assert_array_equal(other.read(1), result.confidence)
        assert cog.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (cog.crs.to_epsg(), cog.nodata, cog.xy(0, 0)) == (
            5070,
            0,
            (result.x[0], result.y[0]),
        )
        assert (cog.colormap(1)[1], cog.tags()["CLASS_2"]) == ((255, 212, 0, 255), "soybean")


def test_accuracy_and_zone_counts_equal_independent_ones(study):
    folder, _, printed = study
    result, away = load(folder / "out/远方/2021/map.zarr"), printed["maps"][1]
    truth, mapped = reference(folder, AWAY, result), result["class"].values
    both = (truth > 0) & (mapped > 0)
    assert (
        away["accuracy"]["confusion"]
        == metrics.confusion_matrix(truth[both], mapped[both]).tolist()
    )
    assert away["accuracy"]["kappa"] == pytest.approx(
        metrics.cohen_kappa_score(truth[both], mapped[both])
    )
    assert away["accuracy"]["overall"] > 0.6 and away["training_pixels"] == 0
    for name, zone in ZONES.items():
        inside = shapely.contains_xy(zone, *np.meshgrid(result.x, result.y))
        assert away["zones"][name]["corn"] == pytest.approx((mapped[inside] == 1).sum(), abs=2)
    assert sum(zone["corn"] for zone in away["zones"].values()) == away["pixels"]["corn"]


def test_the_training_site_is_assessed_on_held_out_blocks_alone(study):
    folder, _, printed = study
    home = printed["maps"][0]
    spec = json.loads((folder / "out/models/default/model.json").read_text())
    assert home["accuracy"]["pixels"] == spec["training"]["validation"]["pixels"]
    assert home["training_pixels"] > 3 * home["accuracy"]["pixels"]
    again = cropcube.assess(home["path"], folder / f"cdl/home-{YEAR}.tif")
    assert again.accuracy == home["accuracy"]


def test_the_catalog_is_valid_and_whole_after_a_move(study, tmp_path, shared):
    moved = shutil.copytree(study[0] / "out", tmp_path / "moved")
    for path in (moved / "catalog.json", *moved.glob("stac/*/*.json")):
        validate(json.loads(path.read_text()), shared)
        assert str(study[0]) not in path.read_text()
    items = {
        item.id: item for item in pystac.read_file(moved / "catalog.json").get_items(recursive=True)
    }
    assert len(items) == 7
    for asset in (asset for item in items.values() for asset in item.assets.values()):
        assert (moved / asset.get_absolute_href()).exists()
    away = items["test-远方-2021-map"]
    parents = {parent.id for parent in away.get_stac_objects("derived_from")}
    assert parents == {"test-远方-2021-composite", "test-default-model"}
    assert away.properties["cropcube:kappa"] == study[2]["maps"][1]["accuracy"]["kappa"]


def test_names_stay_text_in_the_report(study):
    page = (study[0] / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;北&lt;/b&gt;" in page and "<b>北" not in page
    assert f"{study[2]['maps'][1]['accuracy']['overall']:.1%}" in page


def test_a_rerun_computes_nothing_and_status_agrees(study):
    job = study[0] / "job.toml"
    result = cropcube.run(job)
    assert not any(step.computed for step in result.steps)
    assert result.maps[1].accuracy == study[2]["maps"][1]["accuracy"]
    assert cropcube.status(job).complete
    for name, expected in (
        ("run", "overall accuracy"),
        ("status", "is complete"),
        ("plan", "to read"),
    ):
        assert expected in command(name, job).stdout


def reuse(study, folder, **tables):
    """A job that maps the away site with the study's model."""
    source, own, _ = study
    site, model = (
        own["sites"]["远方"],
        {"model": source / "out/models/default", "precision": "float32"},
    )
    return write_job(
        folder, source / "archive/items.json", **{"area": site, "map": model, **tables}
    )


def test_another_job_with_other_tiles_gets_the_same_map(study, tmp_path, without_ray):
    result = cropcube.run(reuse(study, tmp_path, compute={"tile": 208}))
    assert_array_equal(
        load(result.steps[-1].path)["class"], load(study[0] / "out/远方/2021/map.zarr")["class"]
    )
    assert result.maps[0].accuracy is None and "no [labels]" in result.maps[0].note
    assert len(list(tmp_path.glob("out/models/default-*/model.safetensors"))) == 1


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"composite": {}}, "takes 2 period"),
        ({"composite": {"periods": [["01-01", "03-31"], ["04-01", "06-30"]]}}, "another season"),
        ({"imagery": {"bands": ["red", "nir"]}}, "needs the band.* blue"),
    ],
)
def test_a_model_for_other_inputs_is_refused_before_any_work(
    study, tmp_path, without_ray, tables, cause
):
    cropcube.run(reuse(study, tmp_path))
    before = snapshot(tmp_path / "out")
    with pytest.raises(cropcube.InputError, match=cause):
        cropcube.run(reuse(study, tmp_path, **tables))
    assert snapshot(tmp_path / "out") == before


def test_a_new_scene_redoes_the_map_tiles_within_its_halo(study, tmp_path, without_ray):
    at = jobs.CORNER
    scenes = [jobs.landsat_item(tmp_path, "2021-05-01", np.full((256, 1024), 9000))]
    tables = {"area": jobs.own_grid((256, 1024)), "compute": {"tile": 256}}
    tables["map"] = {"model": study[0] / "out/models/default"}
    cropcube.run(write_job(tmp_path, jobs.write_items(tmp_path, scenes), **tables))
    scenes.append(jobs.landsat_item(tmp_path, "2021-08-01", np.full((256, 256), 20_000), at=at))
    result = cropcube.run(
        write_job(tmp_path, jobs.write_items(tmp_path, scenes), **tables), refresh=True
    )
    assert [(step.step, step.computed) for step in result.steps] == [("composite", 1), ("map", 2)]


RAY_HEAD = """
import sys
from cropcube.engines.ray import connected

with connected(None, num_cpus=2, num_gpus=2):
    import ray
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""


def test_two_actors_of_a_running_ray_give_the_same_map(study, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", RAY_HEAD], **pipes) as head:
        ran = command("run", reuse(study, tmp_path), "--ray", head.stdout.readline().strip())
    assert ran.returncode == 0, ran.stderr
    theirs, ours = (load(f / "2021/map.zarr") for f in (tmp_path / "out", study[0] / "out/远方"))
    assert_array_equal(theirs["class"], ours["class"])


def test_a_mistake_is_one_line_and_status_2(tmp_path):
    job = write_job(tmp_path, "x", composite={"perods": []})
    sentence = "cropcube: job.toml: unknown key 'perods' in [composite]; did you mean 'periods'?"
    ran = command("run", job, "--log", "text")
    assert (ran.returncode, ran.stdout, ran.stderr) == (2, "", f"{sentence}\n")
    ran = command("run", job)  # with no terminal
    assert (ran.returncode, ran.stdout, json.loads(ran.stderr)["message"]) == (2, "", sentence)


def test_help_imports_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "cropcube", "--help"]
    ran = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {row.rsplit("|", 1)[-1].strip() for row in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "torch", "dask", "ray", "rasterio", "pydantic"}
