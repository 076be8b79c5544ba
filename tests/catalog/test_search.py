import json
import pickle
import random
import subprocess
import sys
from datetime import UTC, date, datetime

import pystac
import pytest
from shapely.geometry import box, mapping

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.scenes import Scene
from cropcube_catalog.search import explain_empty, is_local, search
from tests.catalog.items import LANDSAT_KEYS, WORLD, ids, item, landsat, query, saved

MODIS_KEYS = (*(f"sur_refl_b0{n}" for n in range(1, 8)), "sur_refl_state_500m")
S2_KEYS = ("B02", "B03", "B04", "B08", "B11", "B12", "SCL")


@pytest.fixture(params=["file", "url", "api", "careless api"])
def find(request, tmp_path, start):
    """The same search on every kind of source."""

    def find(items, *arguments, **options):
        if request.param == "file":
            catalog = saved(tmp_path, items)
        else:
            server = start(items, page_size=2, ignore_filters=request.param != "api")
            catalog = server.items_url if request.param == "url" else server.api_url
        return search(query(catalog, *arguments, **options))

    return find


@pytest.fixture
def local(tmp_path):
    return lambda items, *args, **options: search(query(saved(tmp_path, items), *args, **options))


def modis(id, start="2021-06-02", end="2021-06-09"):
    period = {"start_datetime": f"{start}T00:00:00Z", "end_datetime": f"{end}T23:59:59Z"}
    return item(id, None, MODIS_KEYS, "modis-09A1-061", platform="", **period)


def sentinel(id, baseline, strip):
    properties = {
        "platform": "Sentinel-2A",
        "s2:processing_baseline": baseline,
        "s2:datastrip_id": f"S2A_OPER_MSI_L2A_DS_ESRI_20210603T000000_S20210602T{strip}",
    }
    name = f"S2A_MSIL2A_20210602T170851_R112_T15TVG_{id}"
    return item(name, "2021-06-02T17:08:51Z", S2_KEYS, "sentinel-2-l2a", **properties)


def test_filters(find):
    wanted = [
        landsat("2021-06-01T17:00:00Z", **{"eo:cloud_cover": 40}),
        landsat("2021-06-30T17:00:00Z"),
    ]
    others = [
        landsat("2021-05-31T17:00:00Z"),
        landsat("2021-07-01T17:00:00Z"),
        landsat(row=40, bounds=(-94, 30, -93, 31)),
        landsat(row=32, tier="T2"),
        landsat(row=33, **{"eo:cloud_cover": 40.1}),
        landsat(row=34, number=9),
        sentinel("a", "05.00", "171000"),
        landsat(row=35),
    ]
    options = {"platforms": ("LANDSAT_8",), "max_cloud": 40, "exclude": (others[-1]["id"],)}
    assert ids(find(others + wanted, **options)) == ids(wanted)


def test_an_area_across_the_antimeridian(find):
    places = [(179.2, 0, 179.8, 1), (-179.8, 0, -179.2, 1), (-1, 0, 1, 1)]
    items = [landsat(path=path, bounds=bounds) for path, bounds in enumerate(places, 1)]
    for east in (-179, 181):
        assert sorted(ids(find(items, bounds=(179, 0, east, 1)))) == ids(items[:2])


@pytest.mark.parametrize("bounds", [(179, 0, -179, 1), (179, 0, 181, 1), (-181, 0, -179, 1)])
def test_a_footprint_across_the_antimeridian(local, bounds):
    items = [landsat(bounds=bounds)]
    found = [len(local(items, bounds=(x, 0, x + 0.1, 1))) for x in (179.5, -179.5, 0)]
    assert found == [1, 1, 0]


def test_a_pass_across_midnight_utc_stays_whole(local):
    here = (150, -35, 152, -30)
    items = [
        landsat("2021-06-15T00:00:14Z", 90, 84, bounds=here),
        landsat("2021-06-14T23:59:50Z", 90, 83, bounds=here),
    ]
    scenes = local(items, bounds=here, start="2021-06-15", end="2021-06-15")
    assert [(scene.overpass, scene.rank) for scene in scenes] == [
        ("landsat-8/090/2021-06-15", 83),
        ("landsat-8/090/2021-06-15", 84),
    ]


def test_a_pass_across_the_date_line_stays_whole(local):
    items = [
        landsat("2021-06-14T22:00:00Z", 74, 71, bounds=(-179.9, -16, -179, -15)),
        landsat("2021-06-14T22:00:24Z", 74, 72, bounds=(179, -17, 179.9, -16)),
    ]
    assert len({(scene.overpass, scene.day) for scene in local(items, bounds=WORLD)}) == 1


def test_other_paths_and_platforms_are_other_passes(local):
    items = [landsat(), landsat(row=32), landsat(path=27), landsat(number=9)]
    assert len({scene.overpass for scene in local(items)}) == 3


def test_without_a_track_passes_are_told_apart_by_time(local):
    times = ("16:00:00", "16:00:24", "17:39:00")
    items = [item(t, f"2021-06-15T{t}Z", LANDSAT_KEYS, None, platform="landsat-8") for t in times]
    first, second, third = (scene.overpass for scene in local(items))
    assert first == second != third


def test_the_newest_version_wins_in_any_order(local):
    old, new = landsat(processed="20210620", tier="RT"), landsat(processed="20220101")
    del old["assets"]["red"]
    items = [old, new, new, later := landsat("2021-06-24T17:00:00Z")]
    for seed in range(4):
        random.Random(seed).shuffle(items)
        assert ids(local(items, tiers=())) == ids([new, later])


def test_reprocessing_under_the_same_id_is_told_by_the_file_names(local):
    old, new = landsat(), landsat()
    new["assets"] = landsat(processed="20230101")["assets"]
    old["assets"] = landsat(processed="20210620")["assets"]
    for items in ([old, new], [new, old]):
        (scene,) = local(items)
        assert "20230101" in scene.assets["red"].href


def test_sentinel_2_keeps_both_halves_of_a_tile_and_drops_the_old_version(local):
    old, new = sentinel("old", "03.00", "171000"), sentinel("new", "05.00", "171000")
    half = sentinel("half", "03.00", "171900")
    scenes = local([old, half, new], "sentinel-2")
    assert ids(scenes) == ids([new, half])
    assert scenes[0].overpass == scenes[1].overpass
    assert [scene.assets["red"].shift for scene in scenes] == [0, 1000]


def test_hls_s30_does_not_take_the_red_edge_for_infrared(local):
    keys = [*(f"B{n:02d}" for n in range(1, 13)), "B8A", "Fmask"]
    time = "2021-06-02T17:00:00Z"
    items = [item(f"HLS.{k}.T15TVG.2021153T170000.v2.0", time, keys, None) for k in ("L30", "S30")]
    found = [
        [s.assets[b].href[-7:-4] for b in ("nir", "swir1", "swir2")] for s in local(items, "hls")
    ]
    assert found == [["B05", "B06", "B07"], ["B8A", "B11", "B12"]]


def test_modis_platforms_come_from_the_id(find):
    terra, aqua = (modis(f"{p}09A1.A2021153.h11v04.061.2021162000000") for p in ("MOD", "MYD"))
    items = [terra, aqua, modis("MOD09A1.A2021153.h11v04.061")]
    assert ids(find(items, "modis-09a1")) == ids([terra])
    assert ids(find(items, "modis-09a1", platforms=("Aqua",))) == ids([aqua])


def test_a_period_counts_in_the_month_of_its_first_day_only(find):
    items = [modis("MOD09A1.A2025057.h11v04.061", "2025-02-26", "2025-03-05")]
    (scene,) = find(items, "modis-09a1", start="2025-02-01", end="2025-02-28")
    assert scene.day == date(2025, 2, 26)
    assert not find(items, "modis-09a1", start="2025-03-01", end="2025-03-31")


@pytest.mark.parametrize("collection", ["landsat-c2-l2", "my-scenes", None])
def test_a_missing_asset_is_an_error_unless_the_item_is_excluded(local, collection):
    whole, broken = ({**landsat(row=row), "collection": collection} for row in (31, 32))
    del broken["assets"]["qa_pixel"]
    unrelated = item("dem", "2021-06-15T00:00:00Z", ("elevation",), "terrain")
    with pytest.raises(CatalogError, match=f"{broken['id']} has no asset qa_pixel"):
        local([whole, broken, unrelated])
    assert ids(local([whole, broken, unrelated], exclude=(broken["id"],))) == ids([whole])


def test_an_item_that_states_another_scale_is_refused(local):
    odd = landsat()
    odd["assets"]["red"]["raster:bands"] = [{"scale": 1e-4}]
    with pytest.raises(CatalogError, match=r"red of item LC08.* states scale 0\.0001"):
        local([odd])


@pytest.mark.parametrize(
    "damage",
    [
        {"properties": {}},
        {"properties": {"datetime": "June"}},
        {"geometry": {"type": "Polygon"}},
        {"geometry": mapping(box(5e5, 4e6, 6e5, 5e6))},
        {"assets": None},
    ],
)
def test_a_malformed_item_is_named(local, damage):
    with pytest.raises(CatalogError, match=r"Item LC08\w+ in .*items\.json is not valid STAC"):
        local([landsat() | damage])


def test_a_linked_catalog_is_searched_on_disk_and_over_http(tmp_path, start):
    catalog, child = pystac.Catalog("root", "-"), pystac.Catalog("child", "-")
    catalog.add_child(child)
    items = [{**landsat(row=row), "collection": None} for row in range(20, 60)]
    child.add_items(map(pystac.Item.from_dict, items))
    catalog.normalize_and_save(str(tmp_path / "my data"), pystac.CatalogType.SELF_CONTAINED)
    url, name = f"{start().url}/my%20data", items[0]["id"]
    for root, where in ((tmp_path / "my data", tmp_path / "my data"), (url, f"{url}/catalog.json")):
        scenes = search(query(where))
        assert ids(scenes) == ids(items)
        assert scenes[0].source == f"{root}/child/{name}/{name}.json"
        assert scenes[0].assets["red"].href == f"{root}/child/{name}/{name}_red.tif"


def test_a_catalog_in_a_bucket(tmp_path, start):
    start()
    saved(tmp_path, [landsat()])
    (scene,) = search(query("s3://bucket/items.json"))
    assert scene.assets["red"].href == f"s3://bucket/{scene.id}_red.tif"


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no catalog at"), ("{", "not a JSON object"), ('{"a": 1}', "not a STAC catalog")],
)
def test_what_is_not_a_catalog(tmp_path, content, message):
    if content:
        (tmp_path / "x.json").write_text(content)
    with pytest.raises(CatalogError, match=message):
        search(query(tmp_path / "x.json"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2021-07-01"}, "after the end"),
        ({"bands": ("ndvi",)}, "no band 'ndvi'"),
        ({"platforms": ("landsat-6",)}, "no platform 'landsat-6'"),
        ({"tiers": ("1",)}, "no tier '1'"),
        ({"max_cloud": 101}, "percentage"),
        ({"bounds": (5e5, 4e6, 6e5, 5e6)}, "longitude and latitude"),
    ],
)
def test_mistakes_in_a_query(local, options, message):
    with pytest.raises(CatalogError, match=message):
        local([landsat()], **options)


def test_too_many_scenes(local, monkeypatch):
    monkeypatch.setattr("cropcube_catalog.search.MOST_SCENES", 2)
    with pytest.raises(CatalogError, match="More than 2 scenes"):
        local([landsat(row=row) for row in (1, 2, 3)])


@pytest.mark.parametrize("is_api", [False, True])
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"start": "2020-01-01", "end": "2020-12-31"}, "from 2021-06-15 to 2021-06-15"),
        ({"bounds": (10, 10, 11, 11)}, "longitudes 10.00 to 11.00"),
        ({"tiers": ("T2",)}, "tier T1"),
        ({"platforms": ("landsat-5",)}, "from landsat-8"),
        ({"max_cloud": 5}, "has 30% cloud"),
        ({"product": "hls"}, "collection"),
        ({"exclude": (landsat()["id"],)}, "exclude removes"),
    ],
)
def test_an_empty_result_is_explained(tmp_path, start, is_api, options, reason):
    items = [landsat(**{"eo:cloud_cover": 30})]
    asked = query(start(items).api_url if is_api else saved(tmp_path, items), **options)
    assert search(asked) == []
    assert reason in explain_empty(asked)


def test_queries_and_scenes_can_be_stored_and_sent(tmp_path):
    asked = query(saved(tmp_path, [landsat("2021-06-15T12:00:00-05:00")]))
    (scene,) = search(asked)
    assert scene.time == datetime(2021, 6, 15, 17, tzinfo=UTC)
    assert json.loads(json.dumps(asked.to_json())) == asked.to_json()
    assert Scene.from_json(json.loads(json.dumps(scene.to_json()))) == scene
    assert set(pickle.loads(pickle.dumps((asked, scene)))) == {asked, scene}


def test_is_local():
    assert all(map(is_local, ("/data/items.json", "scenes", "file:///data/catalog.json")))
    assert not any(map(is_local, ("earth-search", "https://a.test/stac", "s3://b/catalog.json")))


def test_a_local_search_imports_no_client_library(tmp_path, pytestconfig):
    program = (
        "import sys; from tests.catalog.items import query, search;"
        f"assert search(query({str(saved(tmp_path, [landsat()]))!r}));"
        "assert not {'pystac', 'requests', 'obstore', 'rasterio'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=pytestconfig.rootpath)
