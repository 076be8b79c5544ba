"""train, predict and assess on users' own GeoTIFFs."""

import json

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from numpy.testing import assert_array_equal
from sklearn import metrics
from typer.testing import CliRunner

import cropcube
from cropcube.cli.app import app
from cropcube.commands import predict
from cropcube.reading.images import RasterImage
from cropcube_models.inputs import match_inputs
from tests.jobs import CORNER, KEYS, write_job, write_raster

BANDS = tuple(KEYS)
ELSEWHERE = CORNER @ Affine.translation(5000, 0)


def landscape(seed, shape=(200, 260)):
    """Square fields whose CDL code decides their spectrum, as reflectance x 10,000."""
    rng = np.random.default_rng(seed)
    kinds = rng.integers(0, 3, (20, 20)).repeat(20, 0).repeat(20, 1)[: shape[0], : shape[1]]
    spectra = np.array([[3, 6, 4, 45, 18, 8], [4, 8, 5, 30, 25, 15], [9, 12, 15, 22, 30, 26]]) * 100
    image = np.moveaxis(spectra[kinds], -1, 0) + rng.normal(0, 60, (6, *shape))
    return image.astype(np.int16), np.uint8([1, 5, 176])[kinds]


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def cli(*arguments):
    ran = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return json.loads(ran.stdout) if "--json" in arguments else ran.stdout


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rasters")
    for seed, (name, at) in enumerate({"train/a": CORNER, "test/b": ELSEWHERE}.items()):
        image, codes = landscape(seed)
        image[:, :10, :10] = -9999
        write_raster(folder / f"{name}_sr.tif", image, transform=at, names=BANDS, nodata=-9999)
        write_raster(folder / f"{name}_cdl.tif", codes, transform=at)
    both = ("--image", folder / "train", "--labels", folder / "train")
    assert "Held-out blocks" in cli(
        "train", *both, "--steps", 40, "--year", 2020, "--out", folder / "model"
    )
    cli(
        "predict",
        folder / "model",
        folder / "test/b_sr.tif",
        folder / "b.tif",
        "--precision",
        "float32",
    )
    return folder


def test_a_model_maps_another_raster_and_assess_agrees_with_scikit_learn(data):
    printed = cli("assess", data / "b.tif", "--reference", data / "test/b_cdl.tif", "--json")
    mapped, truth = (
        read(data / "b.tif"),
        np.searchsorted([1, 5, 176], read(data / "test/b_cdl.tif")) + 1,
    )
    assert (mapped[:10, :10] == 0).all() and np.count_nonzero(mapped) == mapped.size - 100
    assert printed["accuracy"]["overall"] == metrics.accuracy_score(
        truth[mapped > 0], mapped[mapped > 0]
    )
    assert printed["accuracy"]["overall"] > 0.9


def test_training_pixels_count_only_in_another_year(data, tmp_path):
    left_out = {}
    for year in (None, 2020, 2021):
        cropcube.predict(data / "model", data / "train/a_sr.tif", tmp_path / "a.tif", year=year)
        left_out[year] = cropcube.assess(
            tmp_path / "a.tif", data / "train/a_cdl.tif"
        ).training_pixels
    assert left_out[None] == left_out[2020] > 30_000 and left_out[2021] == 0


def variants(image):
    missing, floats = image == -9999, (image / 1e4).astype(np.float32)
    raw = np.where(missing, 0, np.round((image / 1e4 + 0.2) / 2.75e-5)).astype(np.uint16)
    assets = [key.upper() for key in KEYS.values()]
    return {
        "reordered": (image[::-1], {"names": BANDS[::-1], "nodata": -9999}, {}),
        "asset names": (image, {"names": assets, "nodata": -9999}, {}),
        "extra band": (image[[*range(6), 0]], {"names": (*BANDS, "qa"), "nodata": -9999}, {}),
        "unnamed, in strips": (image, {"nodata": -9999, "tiled": False, "compress": None}, {}),
        "no nodata tag": (image, {}, {}),
        "zero fill": (np.where(missing, 0, image), {}, {}),
        "spaced names": (image, {"names": (*BANDS[:4], "SWIR 1", "SWIR 2")}, {}),
        "red edges": (
            image[[*range(6), 0, 0]],
            {"names": (*BANDS, "red_edge_1", "red_edge_2")},
            {},
        ),
        "floats": (np.where(missing, np.nan, floats), {}, {}),
        "raw landsat": (raw, {"nodata": 0}, {"scale": 2.75e-5, "offset": -0.2}),
    }


@pytest.mark.parametrize("name", variants(np.zeros((6, 1, 1))))
def test_a_raster_saved_another_way_gives_the_same_map(data, tmp_path, name):
    with rasterio.open(data / "test/b_sr.tif") as file:
        values, profile, options = variants(file.read())[name]
    path = write_raster(tmp_path / "影像 1.TIF", values, transform=ELSEWHERE, **profile)
    cropcube.predict(data / "model", path, tmp_path / "map.tif", precision="float32", **options)
    assert (read(tmp_path / "map.tif") == read(data / "b.tif")).mean() > 0.9995


def test_tiles_leave_no_seam(data, tmp_path, monkeypatch):
    monkeypatch.setattr(predict, "_TILE", 48)
    cropcube.predict(
        data / "model", data / "test/b_sr.tif", tmp_path / "b.tif", precision="float32"
    )
    assert_array_equal(read(tmp_path / "b.tif"), read(data / "b.tif"))


def test_band_descriptions_and_periods_sort_out_a_stack(tmp_path):
    by_band = write_raster(
        tmp_path / "a.tif", np.zeros((4, 2, 2)), names=("red_2", "red_1", "NIR_2", "NIR_1")
    )
    assert RasterImage.open(str(by_band)).indexes == ((2, 4), (1, 3))
    unnamed = str(write_raster(tmp_path / "b.tif", np.zeros((6, 2, 2))))
    two = [("05-01", "05-31"), ("08-01", "08-31")]
    assert RasterImage.open(unnamed, periods=two).indexes == ((1, 2, 3), (4, 5, 6))
    with pytest.raises(cropcube.InputError, match=r"6 bands.* 4 periods"):
        RasterImage.open(unnamed, periods=two * 2)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_binary_masks_with_no_georeference(tmp_path):
    for seed, name in enumerate("ab"):
        image, codes = landscape(seed)
        plain = {"crs": None, "transform": Affine.identity()}
        write_raster(tmp_path / f"images/{name}.tif", (image[:3] // 10).astype(np.uint8), **plain)
        write_raster(
            tmp_path / f"masks/{name}.tif", np.uint8(codes == 176) * 255, nodata=0, **plain
        )
    first = (tmp_path / "images/a.tif", tmp_path / "masks")
    assert cropcube.train(*first, tmp_path / "m", classes="binary", steps=30).classes == (
        "target",
        "other",
    )
    results = {}
    for name in "ab":
        cropcube.predict(tmp_path / "m", tmp_path / f"images/{name}.tif", tmp_path / "map.tif")
        results[name] = cropcube.assess(tmp_path / "map.tif", tmp_path / f"masks/{name}.tif")
    assert results["a"].training_pixels > 0 == results["b"].training_pixels
    assert results["b"].accuracy["overall"] > 0.9


def test_mistakes_are_named_and_nothing_is_lost(data, tmp_path):
    image, _ = landscape(0)
    model, source, labels = data / "model", data / "test/b_sr.tif", data / "test/b_cdl.tif"
    four = write_raster(tmp_path / "four.tif", image[:4])
    raw = write_raster(tmp_path / "raw.tif", ((image / 1e4 + 0.2) / 2.75e-5).astype(np.uint16))
    numbered = write_raster(tmp_path / "n.tif", read(data / "b.tif"), transform=ELSEWHERE)
    shifted = write_raster(tmp_path / "shifted.tif", image + 1000)
    small = write_raster(tmp_path / "small.tif", image // 10)
    floats = write_raster(tmp_path / "floats.tif", image.astype(np.float32), transform=ELSEWHERE)
    uneven = write_raster(tmp_path / "uneven.tif", image[:3], names=("red_1", "nir_1", "red_2"))
    cut, out = tmp_path / "cut.tif", tmp_path / "out.tif"
    cut.write_bytes(source.read_bytes()[:200_000])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for call, arguments, cause in (
        (cropcube.predict, (model, four, out), "takes 6 band"),
        (cropcube.predict, (model, raw, out), "give --scale and --offset"),
        (cropcube.predict, (model, shifted, out), "give --scale and --offset"),
        (cropcube.predict, (model, small, out), "give --scale and --offset"),
        (cropcube.predict, (model, uneven, out), "2 red, 1 nir"),
        (cropcube.train, ([source, floats], labels, tmp_path / "m"), "not all on one scale"),
        (cropcube.train, (source, numbered, tmp_path / "m"), "look like class numbers"),
        (cropcube.predict, (model, cut, out), "cut.tif is corrupt"),
        (cropcube.predict, (model, tmp_path / "absent.tif", out), "does not exist"),
        (cropcube.predict, (model, four, four), "different files"),
        (cropcube.predict, (model, source, four), "not a cropcube map"),
        (cropcube.predict, (tmp_path, source, out), "no model at"),
        (cropcube.train, (four, labels, tmp_path / "m"), "do not overlap"),
        (cropcube.train, (source, source, tmp_path / "m"), "has 6 bands; labels are one"),
        (cropcube.train, (source, labels, tmp_path), "something other than a model"),
        (cropcube.train, ([source, four], [labels] * 2, tmp_path / "m"), "four.tif differs"),
        (cropcube.assess, (data / "b.tif", data / "train/a_cdl.tif"), "does not overlap"),
        (cropcube.assess, (data / "b.tif", numbered), "--classes corn=1,soybean=2,other=3"),
        (cropcube.assess, (numbered, labels), "does not name its classes"),
    ):
        with pytest.raises(cropcube.InputError, match=cause):
            call(*arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    told = cropcube.assess(data / "b.tif", numbered, classes="soybean=2,corn=1,other=3")
    assert told.accuracy["overall"] == 1


def test_other_names_dates_and_a_fourth_8_bit_band_are_understood(tmp_path):
    def opened(name, values, **profile):
        return RasterImage.open(str(write_raster(tmp_path / name, values, **profile)))

    names = ("red_2022-08-01", "nir_2022-05-01", "red_2022-05-01", "nir_2022-08-01")
    assert opened("a.tif", np.ones((4, 2, 2)), names=names).indexes == ((3, 2), (1, 4))
    first = opened("b.tif", np.ones((3, 2, 2)), names=("SR_B2", "SR_B3", "SR_B4"))
    second = opened("c.tif", np.ones((3, 2, 2)), names=("SR_B4", "SR_B2", "SR_B3"))
    assert match_inputs(first.inputs, second.inputs) == (1, 2, 0)
    assert len(opened("d.tif", np.full((4, 2, 2), 90, np.uint8)).inputs.bands) == 4
    assert len(opened("e.tif", np.full((4, 2, 2), 255, np.uint8)).inputs.bands) == 3


def test_a_damaged_model_or_changed_labels_are_trained_again(data, tmp_path):
    _, codes = landscape(0)
    labels = write_raster(tmp_path / "mask.tif", np.uint8(codes == 1))
    rasterio.shutil.copy(labels, tmp_path / "mask.vrt", driver="VRT")
    weights = tmp_path / "m/model.safetensors"

    def train():
        images = [data / "train/a_sr.tif"] * 2
        classes = "corn=1,other=0"
        result = cropcube.train(
            images, tmp_path / "mask.vrt", tmp_path / "m", classes=classes, steps=2
        )
        assert result.validation is None  # each image's held-out blocks are in the other
        return weights.read_bytes()

    first = train()
    weights.write_bytes(b"x")
    assert train() == first
    write_raster(labels, np.uint8(codes == 5))
    assert train() != first


def test_a_job_refuses_a_model_that_learnt_another_scale(tmp_path, archive):
    image, codes = landscape(0)
    raw = write_raster(tmp_path / "raw.tif", ((image / 1e4 + 0.2) / 2.75e-5).astype(np.uint16))
    cropcube.train(raw, write_raster(tmp_path / "cdl.tif", codes), tmp_path / "m", steps=2)
    tables = {"composite": {"periods": [["06-01", "08-31"]]}, "map": {"model": "m"}}
    with pytest.raises(cropcube.InputError, match="--scale"):
        cropcube.run(write_job(tmp_path, archive, **tables))


def test_long_strips_give_the_same_map_as_tiles(data, tmp_path):
    image = np.tile(landscape(2, (40, 300))[0], 8)
    for tiled in (True, False):
        source = write_raster(tmp_path / f"{tiled}.tif", image, tiled=tiled, nodata=-9999)
        cropcube.predict(data / "model", source, tmp_path / f"map-{tiled}.tif")
    assert_array_equal(read(tmp_path / "map-True.tif"), read(tmp_path / "map-False.tif"))
    assert len(list(tmp_path.iterdir())) == 4
