"""The cropland network through the commands and through a job, on simulated aerial images."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import rasterio
import shapely
from affine import Affine
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.warp import transform_geom
from sklearn import metrics
from typer.testing import CliRunner

import cropcube
from cropcube.cli.app import app
from cropcube.cli.tables import console
from cropcube.cli.tables.areas import accuracy_table
from cropcube.commands import predict
from cropcube_models import networks
from cropcube_models.accuracy import Accuracy
from cropcube_models.spec import read_spec, write_spec
from tests.jobs import YEAR, build, item, own_grid, write_items, write_job, write_raster

CRS, AT = "EPSG:26915", Affine(0.6, 0, 400_000, 0, -0.6, 4_650_000)
ARCHES = ("deeplab-se", "deeplab", "unet", "pspnet", "deeplab-xception")


def aerial(seed, shape=(128, 128), bands=3):
    rng = np.random.default_rng(seed)
    field = (rng.random((12, 12)) < 0.5).repeat(32, 0).repeat(32, 1)[: shape[0], : shape[1]]
    spectra = np.array([[150, 120, 110, 90], [60, 140, 50, 200]])[field.astype(int), :bands]
    return (spectra + rng.integers(-20, 20, spectra.shape)).astype(np.uint8), field


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def cli(*arguments):
    ran = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return json.loads(ran.stdout) if "--json" in arguments else ran.stdout


@pytest.fixture(scope="module")
def small_patches():
    with pytest.MonkeyPatch.context() as patch:
        for name in ARCHES:
            usual = networks.ARCHITECTURES[name]
            schedule = replace(usual.schedule, batch=4, patch=64, learning_rate=0.02)
            patch.setitem(networks.ARCHITECTURES, name, replace(usual, schedule=schedule))
        yield


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    for seed, part in enumerate(["train"] * 7 + ["test"] * 2):
        image, field = aerial(seed)
        for kind, values in (("images", image), ("masks", field * np.uint8(255))):
            (folder / part / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(folder / part / kind / f"{seed}.png")
    return folder


@pytest.fixture(scope="module")
def model(tiles, small_patches):
    data = "--image", tiles / "train/images", "--labels", tiles / "train/masks"
    options = "--arch", "deeplab-se", "--weights", "none", "--steps", 24, "--classes", "binary"
    assert "IoU" in cli("train", *data, *options, "--out", tiles / "model")
    return tiles / "model"


def test_a_png_is_mapped_and_assessed_against_its_mask(model, tiles, tmp_path):
    cli("predict", model, tiles / "test/images/8.png", tmp_path / "map.tif")
    right = (read(tmp_path / "map.tif") == np.where(aerial(8)[1], 1, 2)).mean()
    assessed = cropcube.assess(tmp_path / "map.tif", tiles / "test/masks/8.png")
    assert assessed.accuracy["overall"] == pytest.approx(right) and right > 0.9
    iou = metrics.jaccard_score(aerial(8)[1].ravel(), read(tmp_path / "map.tif").ravel() == 1)
    assert assessed.accuracy["classes"]["target"]["iou"] == pytest.approx(iou)
    printed = cli("assess", tmp_path / "map.tif", "--reference", tiles / "test/masks/8.png")
    assert "IoU" in printed and f"{iou:.3f}" in printed


def test_the_accuracy_of_three_classes_fits_80_columns(monkeypatch):
    monkeypatch.setattr(console, "_width", 80)
    found = Accuracy.from_confusion(np.eye(3) * 1_234_567, ["corn", "soybean", "other"])
    with console.capture() as printed:
        accuracy_table(found.to_json())
    assert printed.get().count("1,234,567") == 3


def test_a_16_bit_copy_is_refused_with_the_scale_that_maps_it(model, tiles, tmp_path):
    image, mask = aerial(8)[0].transpose(2, 0, 1), tiles / "test/masks/8.png"
    deep = write_raster(tmp_path / "deep.tif", image * np.uint16(257))
    with pytest.raises(cropcube.InputError, match=r"0\.00001526 and 0 if it is 65,535"):
        cropcube.predict(model, deep, tmp_path / "map.tif")
    cropcube.predict(model, deep, tmp_path / "map.tif", scale=0.00001526, offset=0)
    assert ((read(tmp_path / "map.tif") == 1) == aerial(8)[1]).mean() > 0.9
    data = tiles / "train/images", tiles / "train/masks", tmp_path / "models"
    quick = {"arch": "deeplab", "steps": 1, "pretrained": False}
    with pytest.raises(cropcube.InputError, match=r"not all on one scale: in .*deep\.tif"):
        cropcube.compare(*data, test_images=deep, test_labels=mask, **quick)


def test_a_map_does_not_depend_on_its_tiles(model, tmp_path, monkeypatch):
    shutil.copytree(model, tmp_path / "model")
    write_spec(tmp_path / "model", replace(read_spec(model), window=96, halo=32))
    scene = write_raster(tmp_path / "scene.tif", aerial(20, (200, 300))[0].transpose(2, 0, 1))
    for tile in (16, 112, 1024):
        monkeypatch.setattr(predict, "_TILE", tile)
        confidence = tmp_path / f"{tile}.tif"
        cropcube.predict(tmp_path / "model", scene, tmp_path / "map.tif", confidence=confidence)
        assert_array_equal(read(confidence), read(tmp_path / "16.tif"))


def test_fine_tuning_keeps_what_was_learnt(model, tiles, tmp_path):
    cropcube.train(tiles / "test/images", tiles / "test/masks", tmp_path / "m", base=model, steps=2)
    cropcube.predict(tmp_path / "m", tiles / "train/images/0.png", tmp_path / "map.tif")
    assert ((read(tmp_path / "map.tif") == 1) == aerial(0)[1]).mean() > 0.9


def naip(folder, image):
    """Two quarter quads that overlap, as Planetary Computer lists them."""
    properties = {"datetime": f"{YEAR}-06-22T16:00:00Z", "gsd": 0.6, "naip:year": str(YEAR)}
    items = []
    for name, left, right in (("nw", 0, 150), ("ne", 120, image.shape[1])):
        layers, at = (
            {"image": image[:, left:right].transpose(2, 0, 1)},
            AT @ Affine.translation(left, 0),
        )
        items.append(item(folder, f"ia_m_4209501_{name}", layers, properties, "naip", CRS, at))
    return write_items(folder, items)


def test_naip_items_give_one_period_of_their_four_bands(tmp_path):
    image, field = aerial(30, (100, 256), 4)
    image[0, :2] = [0, 3, 9, 0], [0, 0, 0, 0]  # deep shade, and a collar
    tables = {"area": own_grid(field.shape, CRS, AT), "imagery": {"product": "naip"}}
    found = build(tmp_path / "job", naip(tmp_path, image), composite={}, **tables)
    stored = np.stack([found[band] for band in ("red", "green", "blue", "nir")], axis=-1)
    image[0, 0] = 1, 3, 9, 1
    assert_array_equal(stored, image[None])
    with pytest.raises(cropcube.InputError, match=r"nw_image\.tif has 3 band.*no band 4"):
        build(tmp_path / "other", naip(tmp_path / "rgb", image[..., :3]), composite={}, **tables)


@pytest.mark.slow
def test_a_job_goes_from_naip_and_outlines_to_published_polygons(tmp_path):
    image, field = aerial(31, (256, 256), 4)
    boxes = [
        shapely.box(*(AT @ (32 * x, 32 * y + 32)), *(AT @ (32 * x + 32, 32 * y)))
        for y, x in np.argwhere(field[::32, ::32])
    ]
    for name, shapes in (
        ("fields", boxes),
        ("mask", [shapely.box(*(AT @ (0, 256)), *(AT @ (200, 0)))]),
    ):
        lonlat = (transform_geom(CRS, "EPSG:4326", shapely.geometry.mapping(s)) for s in shapes)
        features = [{"type": "Feature", "properties": {}, "geometry": each} for each in lonlat]
        text = json.dumps({"type": "FeatureCollection", "features": features})
        (tmp_path / f"{name}.geojson").write_text(text)
    net = {"arch": "deeplab-se", "weights": "none", "steps": 40, "batch": 4, "patch": 64}
    tables = {
        "area": own_grid(field.shape, CRS, AT),
        "imagery": {"product": "naip"},
        "composite": None,
        "labels": {"source": "fields.geojson", "classes": "binary"},
        "models": {"cropland": {**net, "learning_rate": 0.02}},
        "map": {"mask": "mask.geojson"},
        "compute": {"tile": 112},
    }
    job = write_job(tmp_path, naip(tmp_path, image), **tables)
    (result,) = cropcube.run(job).maps
    mapped = read(result.path)
    assert ((mapped == 1) == field)[:, :200].mean() > 0.9 and (mapped[:, 200:] == 2).all()

    polygons = result.path.with_name("polygons.parquet")
    hectares = pq.read_table(polygons)["hectares"].to_numpy().sum()
    assert hectares == pytest.approx(result.hectares[0]["classes"]["target"]["counted"], rel=1e-5)
    (published,) = (tmp_path / "out/stac/maps").rglob("*map*.json")
    assert {"polygons.gpkg", "polygons.parquet"} <= json.loads(published.read_text())[
        "assets"
    ].keys()
    written = polygons.stat().st_mtime_ns
    assert not any(step.computed for step in cropcube.run(job).steps)
    assert polygons.stat().st_mtime_ns == written


@pytest.mark.slow
def test_the_comparison_scores_every_network_as_scikit_learn_does(tiles, small_patches, tmp_path):
    arguments = ["compare", "--steps", 3, "--no-pretrained", "--out", tmp_path]
    arguments += ["--image", tiles / "train/images", "--labels", tiles / "train/masks"]
    tested = "--test-image", tiles / "test/images/8.png", "--test-labels", tiles / "test/masks"
    rows = {row["arch"]: row for row in cli(*arguments, *tested, "--json")["networks"]}
    assert set(rows) == set(ARCHES)
    assert min(rows[name]["megabytes"] for name in ARCHES[2:]) > 4 * rows["deeplab-se"]["megabytes"]
    for name in ("deeplab-se", "unet"):
        cropcube.predict(tmp_path / name, tested[1], tmp_path / "map.tif")
        truth, mapped = aerial(8)[1].ravel(), read(tmp_path / "map.tif").ravel() == 1
        assert rows[name]["iou"] == pytest.approx(metrics.jaccard_score(truth, mapped))
        assert rows[name]["recall"] == pytest.approx(metrics.recall_score(truth, mapped))
    arguments += ["--arch", "deeplab"]
    assert "On held-out blocks, after 3 steps" in cli(*arguments)
    with pytest.raises(cropcube.InputError, match="was trained on"):
        cli(
            *arguments,
            "--test-image",
            tiles / "train/images",
            "--test-labels",
            tiles / "train/masks",
        )


@pytest.mark.slow
def test_imagenet_weights_load_by_name_and_the_model_needs_them_no_more(shared, tmp_path):
    data, program = shared / "data/naip-fields", [sys.executable, "-m", "cropcube"]
    online = {k: v for k, v in os.environ.items() if v != "http://127.0.0.1:9"}
    options = ["--classes", "binary", "--arch", "deeplab-se", "--steps", "40", "--out", "model"]
    given = ["--image", data / "train/images", "--labels", data / "train/masks"]
    subprocess.run([*program, "train", *given, *options], cwd=tmp_path, env=online, check=True)
    offline = os.environ | {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    mapping = [*program, "predict", "model", data / "test/images", "maps"]
    subprocess.run(mapping, cwd=tmp_path, env=offline, check=True)
    masks = sorted((data / "test/masks").iterdir())
    truth = np.array([Image.open(mask) for mask in masks]) > 0
    mapped = np.array([read(tmp_path / "maps" / f"{mask.stem}.tif") for mask in masks]) == 1
    assert (truth & mapped).sum() / (truth | mapped).sum() > 0.87  # calling all a field gives 0.745
