import json
import pickle
import tomllib

import numpy as np
import pytest
from pydantic import ValidationError

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.products import PRODUCTS, Product, product_named
from cropcube_catalog.search import search
from tests.catalog.items import item, query, saved

OWN = """
collections = "drone-survey"
resolution = 5
[bands.red]
assets = "r"
dtype = "int16"
scale = 0.0001
fill = -1
quality = "mask"
[qualities.mask]
assets = ["udm", "mask"]
dtype = "uint8"
fill = 255
unset_bits = [0]
fields = [{ first = 2, last = 3, allowed = [0, 2] }]
"""


@pytest.mark.parametrize(
    ("product", "rule", "no_data", "not_clear", "clear"),
    [
        (
            "landsat",
            "qa_pixel",
            [0, 1, 21825],
            [22280, 23888, 30048, 54596, 55052],
            [21824, 21952, 5440],
        ),
        ("hls", "fmask", [255], [2, 4, 8, 16, 66], [0, 1, 32, 64, 192]),
        ("sentinel-2", "scl", [0], [1, 3, 8, 9, 10, 11], [2, 4, 5, 6, 7]),
        ("modis-09a1", "state", [65535], [9, 10, 12, 1032, 4104, 776], [8, 11, 72, 264]),
        ("modis-13a1", "reliability", [-1], [2, 3], [0, 1]),
        ("modis-11a2", "qc_day", [], [2, 3, 255], [0, 1, 65, 193]),
        ("modis-15a2h", "qc", [255], [8, 16, 129, 157], [0, 2, 24, 32, 97]),
    ],
)
def test_quality_values(product, rule, no_data, not_clear, clear):
    quality = product_named(product).qualities[rule]
    for state, values in enumerate((no_data, not_clear, clear)):
        stored = np.array(values, quality.dtype)
        assert quality.states()[stored.astype(np.uint16)].tolist() == [state] * len(values)


def test_landsat_is_clear_exactly_when_bits_0_to_5_are_unset():
    states = product_named("landsat").qualities["qa_pixel"].states()
    assert (states.dtype, states.flags.writeable) == (np.uint8, False)
    assert (states == 2).tolist() == [qa != 0 and qa % 64 == 0 for qa in range(65536)]


@pytest.mark.parametrize(
    ("product", "name", "stored", "physical", "fill"),
    [
        ("landsat", "red", 18639, 0.3125725, 0),
        ("landsat", "lst", 44947, 302.63, 0),
        ("hls", "nir", 3000, 0.3, -9999),
        ("sentinel-2", "red", 900, -0.01, 0),
        ("modis-09a1", "swir2", 1234, 0.1234, -28672),
        ("modis-13a1", "evi", 5000, 0.5, -3000),
        ("modis-11a2", "lst_night", 15000, 300, 0),
        ("modis-15a2h", "lai", 35, 3.5, 255),
        ("modis-15a2h", "fpar", 35, 0.35, 255),
        ("cdl", "cropland", 5, 5, 0),
    ],
)
def test_scaling_and_fill(product, name, stored, physical, fill):
    band = product_named(product).bands[name]
    assert stored * band.scale + band.offset == pytest.approx(physical, rel=1e-5)
    assert band.fill == fill


def test_land_cover_codes_are_not_leaf_area():
    assert product_named("modis-15a2h").bands["lai"].valid == (0, 100)


@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_profiles_survive_pickle_and_json(product):
    copies = pickle.loads(pickle.dumps(product)), Product(**json.loads(product.model_dump_json()))
    assert {product, *copies} == {product}


def test_a_profile_from_a_job_file_finds_its_scenes(tmp_path):
    product = product_named("drone", {"drone": Product(**tomllib.loads(OWN))})
    assert (product.name, product.default_bands) == ("drone", ("red",))
    assert product.qualities["mask"].states()[[255, 1, 4, 0, 8]].tolist() == [0, 1, 1, 2, 2]
    survey = item("a", "2021-06-02T15:00:00Z", ("r", "mask"), "drone-survey")
    (scene,) = search(query(saved(tmp_path, [survey]), product))
    assert scene.assets["mask"].href == str(tmp_path / "a_mask.tif")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fill = -1", "fill = 40000", "does not fit in int16"),
        ("fill = -1", "fill = -1\nvalid = [9, 1]", "lowest, highest"),
        ("scale", "scael", "Extra inputs"),
        ('quality = "mask"', 'quality = "qa"', "names quality qa"),
        ("allowed = [0, 2]", "allowed = [4]", "hold 0 to 3"),
        ("resolution = 5", 'resolution = 5\ndefault_bands = ["nir"]', "nir is not among"),
        ('"int16"', '"float32"', "uint16"),
    ],
)
def test_mistakes_in_a_profile_are_named(old, new, message):
    with pytest.raises(ValidationError, match=message):
        Product(**tomllib.loads(OWN.replace(old, new)))


def test_an_unknown_product_lists_the_known_ones():
    with pytest.raises(CatalogError, match=r"'landsat8'.*landsat, hls"):
        product_named("landsat8")


def test_the_profile_in_the_manual_is_valid(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/data-sources.md").read_text(encoding="utf-8")
    example = manual.partition("## Your own product")[2].split("```")[1].removeprefix("toml")
    assert Product(**tomllib.loads(example)["products"]["survey"]).default_bands == ("red",)
