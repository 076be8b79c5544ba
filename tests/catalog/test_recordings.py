"""Items as the real providers sent them."""

import json
import re
from datetime import date, datetime, timedelta

import pyproj
import pytest
from shapely.geometry import shape

from cropcube_catalog.access import access_for
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.products import product_named
from cropcube_catalog.scenes import Scene
from cropcube_catalog.search import search
from tests.catalog.items import WORLD, anything, ids, query, saved

PC, ES = "planetary-computer", "earth-search"
S2_FILES = ["B02", "B03", "B04", "B08", "B11", "B12", "SCL"]
MODIS_FILES = {
    "09A1": [*(f"sur_refl_b0{n}" for n in range(1, 8)), "sur_refl_state_500m"],
    "13A1": ["NDVI", "EVI", "pixel_reliability"],
    "11A2": ["LST_Day_1km", "LST_Night_1km", "QC_Day", "QC_Night"],
    "15A2H": ["Lai_500m", "Fpar_500m", "FparLai_QC"],
}


@pytest.fixture
def recorded(shared):
    def load(*patterns):
        paths = [path for each in patterns for path in sorted((shared / "providers").glob(each))]
        documents = [json.loads(path.read_text()) for path in paths]
        items = [item for document in documents for item in document.get("features", [document])]
        return [item for item in items if item.get("type") == "Feature"]

    return load


def check_files(scene, endings):
    for asset, ending in zip(scene.assets.values(), endings, strict=True):
        assert re.search(rf"{ending}(_\d0m)?\.tif$", asset.href, re.IGNORECASE)
    assert Scene.from_json(json.loads(json.dumps(scene.to_json()))) == scene


def test_landsat(recorded, tmp_path):
    items = recorded("*/landsat*/**/*.json")
    assert len(items) == 23
    for item in items:
        (scene,) = anything(saved(tmp_path, [item]), "landsat", requester_pays=True)
        number, properties = int(item["id"][3]), item["properties"]
        bands = (2, 3, 4, 5, 6, 7) if number >= 8 else (1, 2, 3, 4, 5, 7)
        check_files(scene, [*(f"SR_B{n}" for n in bands), "QA_PIXEL"])
        assert scene.platform == f"landsat-{number}"
        assert scene.crs == f"EPSG:{properties['proj:epsg']}"
        assert scene.rank == int(item["id"][13:16])
        assert scene.time == datetime.fromisoformat(properties["datetime"])
        assert scene.transform[2] % 30 == 15
        # The recorded passes late in the UTC day are mornings east of Greenwich, or at 180.
        is_tomorrow = scene.time.hour >= 22 and item["id"][10:16] != "087017"
        assert scene.day == scene.time.date() + timedelta(days=is_tomorrow)


def test_one_landsat_pass_through_three_utm_zones_is_one_observation(shared):
    page = shared / "providers" / PC / "landsat-c2-l2/items-page-landsat9.json"
    scenes = anything(page, "landsat")
    assert len({scene.crs for scene in scenes}) == 3
    assert {scene.overpass for scene in scenes} == {"landsat-9/084/2025-07-23"}
    assert ids(scenes) == sorted(ids(scenes), key=lambda id: id[13:16])


def test_scenes_without_temperature_are_reported_when_it_is_wanted(shared):
    page = shared / "providers" / PC / "landsat-c2-l2/items-page-landsat9.json"
    with pytest.raises(CatalogError, match=r"LC09_L2SR_\w+ has no asset lwir11"):
        anything(page, "landsat", bands=("lst",))


@pytest.mark.parametrize("provider", [ES, "usgs-landsatlook"])
def test_requester_pays_needs_consent(provider, recorded, start):
    start(items := recorded(f"{provider}/landsat*/*.json"), provider=provider)
    with pytest.raises(CatalogError, match="set requester_pays = true"):
        anything(provider, "landsat")
    scenes = anything(provider, "landsat", requester_pays=True)
    assert sorted(ids(scenes)) == sorted(ids(items))
    assert all(a.href.startswith("s3://usgs-landsat/") for s in scenes for a in s.assets.values())


@pytest.mark.parametrize("code", MODIS_FILES)
def test_modis(code, recorded, tmp_path):
    items, product = recorded(f"{PC}/modis-{code}-061/**/*.json"), f"modis-{code.lower()}"
    assert len(items) >= 2
    for item in items:
        (scene,) = anything(saved(tmp_path, [item]), product)
        check_files(scene, MODIS_FILES[code])
        assert scene.platform == {"MOD": "terra", "MYD": "aqua", "MCD": "combined"}[scene.id[:3]]
        year, day = map(int, re.search(r"\.A(\d{4})(\d{3})", scene.id).groups())
        assert scene.day == date(year, 1, 1) + timedelta(days=day - 1)
        assert scene.transform[0] == pytest.approx(product_named(product).resolution)
        project = pyproj.Transformer.from_crs(4326, scene.crs, always_xy=True).transform
        assert project(-93.5, 42) == pytest.approx((-7726281.6, 4670192.2), abs=0.1)
        west, _, east, _ = shape(scene.footprint).bounds
        assert -180 <= west < east <= 180


def test_the_token_is_for_the_container_in_the_href(recorded, start, tmp_path):
    server = start(recorded(f"{PC}/modis-09A1-061/items-page-limit1.json"), provider=PC)
    (scene,) = anything(PC, "modis-09a1")
    file = tmp_path / scene.assets["red"].href.partition("/modis-061-cogs/")[2]
    file.parent.mkdir(parents=True)
    file.write_bytes(b"pixels")
    assert access_for(PC).read(scene.assets["red"].href) == b"pixels"
    assert server.token_requests == ["modiseuwest/modis-061-cogs"]


@pytest.mark.parametrize(
    ("name", "stored", "epsg", "day"),
    [
        (f"{PC}/sentinel-2-l2a/item-baseline-02.12.json", 500, 32660, "2019-01-01"),
        (f"{PC}/sentinel-2-l2a/items-page-baseline-05.11.json", 1500, 32653, "2025-03-12"),
        (f"{ES}/sentinel-2-c1-l2a/S2B_T24MUV_20250731T130245_L2A.json", 1500, 32724, "2025-07-31"),
    ],
)
def test_sentinel_2_has_its_offset_removed_exactly_once(name, stored, epsg, day, shared):
    (scene,) = anything(shared / "providers" / name, "sentinel-2")
    check_files(scene, S2_FILES)
    red = product_named("sentinel-2").bands["red"]
    assert (stored + scene.assets["red"].shift) * red.scale + red.offset == pytest.approx(0.05)
    assert scene.assets["scl"].shift == 0
    assert (scene.crs, scene.transform[0], str(scene.day)) == (f"EPSG:{epsg}", 10, day)


def test_sentinel_2_with_a_doubtful_offset_is_refused(shared):
    path = shared / "providers" / ES / "sentinel-2-l2a/S2B_24MUV_20250731_0_L2A.json"
    with pytest.raises(CatalogError, match="use the collection sentinel-2-c1-l2a"):
        anything(path, "sentinel-2")


def test_a_mixed_page_gives_only_the_sound_level_2_scenes(shared):
    path = shared / "providers" / ES / "api/search-filter-ignored.json"
    assert {scene.collection for scene in anything(path, "sentinel-2")} == {"sentinel-2-c1-l2a"}


def test_a_filter_that_the_server_ignores_is_applied_here(recorded, start):
    items = recorded(f"{ES}/api/search-filter-ignored.json")
    start(items, provider=ES, ignore_filters=True)
    cover = {i["id"]: i["properties"]["eo:cloud_cover"] for i in items if "_T2" in i["id"]}
    wanted = [id for id, cloud in cover.items() if cloud <= 40]
    assert 0 < len(wanted) < len(cover)
    assert sorted(ids(anything(ES, "sentinel-2", max_cloud=40))) == sorted(wanted)


def test_earth_search_ends_with_an_empty_page(recorded, start):
    server = start(recorded(f"{ES}/api/search-post-page1.json"), provider=ES, ignore_filters=True)
    scenes = anything(ES, "landsat", requester_pays=True)
    assert (ids(scenes), len(server.searches)) == (["LC08_L2SP_033032_20231008_02_T1"], 2)


def test_hls(recorded, start):
    start(recorded("nasa-cmr-stac/HLSL30_2.0/item.json"), provider="nasa-lpcloud")
    (scene,) = anything("nasa-lpcloud", "hls")
    check_files(scene, ["B02", "B03", "B04", "B05", "B06", "B07", "Fmask"])
    assert (scene.platform, scene.day, scene.crs) == ("l30", date(2021, 5, 13), None)


def test_hls_keys_exist_in_the_planetary_computer_collection(shared):
    collection = json.loads((shared / "providers" / PC / "hls2-l30/collection.json").read_text())
    hls = product_named("hls")
    for layer in hls.layers(hls.default_bands):
        assert hls.asset_keys(layer, "l30")[0] in collection["item_assets"]


def test_cdl_leaves_out_the_cultivated_and_frequency_layers(recorded, tmp_path):
    catalog = saved(tmp_path, recorded(f"{PC}/usda-cdl/generated/*.json"))
    scenes = search(query(catalog, "cdl", WORLD, "2021-01-01", "2021-12-31"))
    assert [(s.id[:8], s.crs, s.transform[5], s.overpass) for s in scenes] == 2 * [
        ("cropland", "EPSG:5070", 1807605, "cdl/2021-01-01")
    ]
    assert not search(query(catalog, "cdl", WORLD, "2008-01-01", "2020-12-31"))
