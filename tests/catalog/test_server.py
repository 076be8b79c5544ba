"""The STAC API and the pgstac export, over a catalog that another program wrote."""

import http.client
import json
import sys
from datetime import UTC, datetime
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
from pystac_client import Client
from shapely.geometry import Point, shape

import cropcube
from cropcube import InputError
from tests import services
from tests.catalogs import invent, meets, path_of, write, write_catalog, write_item, write_lists
from tests.stac_schemas import validate

ITEMS = invent(700)
BYTES = np.random.default_rng(0).bytes(5000)
BOX, START = (-100, -40, 100, 60), datetime(2018, 1, 1, tzinfo=UTC)
QUERY = {"bbox": BOX, "datetime": "2018-01-01T00:00:00Z/..", "filter": "accuracy > 0.7"}
EXPECTED = sorted(
    i["id"] for i in ITEMS if meets(i, BOX, START) and i["properties"].get("accuracy", 0) > 0.7
)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = write_catalog(tmp_path_factory.mktemp("api") / "catalog", ITEMS)
    path_of(folder, ITEMS[0]).with_name("map.tif").write_bytes(BYTES)
    with cropcube.serve(folder, port=0) as server:
        yield server.url


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_pystac_client_pages_through_what_brute_force_finds(api, method):
    client = Client.open(api)
    search = client.search(**QUERY, method=method, limit=17, sortby="+id")
    assert [item.id for item in search.items()] == EXPECTED and search.matched() > 50
    older = QUERY | {"filter": None, "query": {"accuracy": {"gt": 0.7}}}
    assert sorted(item.id for item in client.search(**older, method=method).items()) == EXPECTED
    as_text = requests.post(f"{api}search", json=QUERY | {"filter-lang": "cql2-text"})
    assert as_text.json()["numberMatched"] == len(EXPECTED)
    disc = Point(20, 10).buffer(30)
    found = client.search(intersects=disc, collections=["maps"], method=method, fields=["id"])
    assert sorted(found.items_as_dicts(), key=lambda item: item["id"]) == [
        {"type": "Feature", "id": item["id"], "collection": "maps"}
        for item in ITEMS
        if item["collection"] == "maps" and shape(item["geometry"]).intersects(disc)
    ]


def test_plain_dates_mean_the_same_to_get_and_post(api):
    query, start = {"datetime": "2020-07-01/2020-08-31"}, datetime(2020, 7, 1, tzinfo=UTC)
    end = datetime(2020, 8, 31, 23, 59, 59, tzinfo=UTC)
    count = sum(meets(item, None, start, end) for item in ITEMS)
    assert requests.get(f"{api}search", query).json()["numberMatched"] == count > 0
    assert requests.post(f"{api}search", json=query).json()["numberMatched"] == count


def test_the_viewer_passes_over_a_class_with_no_value(tmp_path):
    legend = [{"name": "broken"}, {"name": "corn", "value": 1}]
    item = {**ITEMS[0], "assets": {"map": {"href": "map.tif", "classification:classes": legend}}}
    with cropcube.serve(write_catalog(tmp_path, [item]), port=0) as server:
        found = requests.get(f"{server.url}map/layers", {"run": item["collection"]}).json()
    assert [each["name"] for each in found["layers"][0]["legend"]["classes"]] == ["corn"]


def test_the_documents_are_valid_and_complete(api, shared):
    client = Client.open(api)
    assert sorted(each.id for each in client.get_collections()) == ["composites", "maps", "yields"]
    maps = client.get_collection("maps")
    assert len(list(maps.get_items())) == sum(item["collection"] == "maps" for item in ITEMS)
    assert maps.get_queryables()["properties"]["accuracy"]["type"] == "number"
    item = requests.get(f"{api}collections/{ITEMS[1]['collection']}/items/{ITEMS[1]['id']}").json()
    assert item["properties"] == ITEMS[1]["properties"]
    for document in (requests.get(api).json(), requests.get(maps.self_href).json(), item):
        validate(document, shared)
        for link in document["links"]:
            assert requests.get(link["href"]).ok, link


def test_an_asset_is_served_by_range(api):
    href = next(Client.open(api).search(ids=[ITEMS[0]["id"]]).items()).assets["map"].href
    assert requests.head(href).headers["content-length"] == "5000"
    part = requests.get(href, headers={"Range": "bytes=100-199"})
    assert (part.status_code, part.content) == (206, BYTES[100:200])
    assert requests.get(href, headers={"Range": "bytes=6000-"}).status_code == 416


@pytest.mark.parametrize(
    ("request_", "status", "reason"),
    [
        ("search?filter=accuracy >", 400, "not valid CQL2"),
        ("search?filter=accuracy LIKE 'x'", 400, "accuracy is not text"),
        ("search?limit=1000000000", 400, "from 1 to 10000"),
        ("collections/maps/items?limit=0", 400, "from 1 to 10000"),
        ("search?limit=many", 400, "limit"),
        ("search?bbox=0,60,1,50", 400, "check their order"),
        ("search?datetime=soon", 400, "not understood"),
        ("search?intersects={", 400, "not valid JSON"),
        ('search?intersects={"type":"Polygon","coordinates":[[[0,0]]]}', 400, "area is refused"),
        ("search?token=x", 400, "token"),
        ("collections/none/items", 404, "no collection"),
        ("collections/maps/items/none", 404, "no item"),
        ({"limit": 10**9}, 400, "from 1 to 10000"),
        ({"filter": {"op": "and", "args": [{"x": 1}, 2]}}, 400, "is not a value"),
        ({"filter": {"op": "\ud800", "args": []}}, 400, "not plain JSON"),
        ({"filter": {"op": ">", "args": [{"property": "year"}, -(10**30)]}}, 400, "not plain JSON"),
        ({"filter": {"op": "not", "args": json.loads("[" * 300 + "]" * 300)}}, 400, "plain JSON"),
        ([], 400, "body"),
        ("search?query=[1]", 400, "a query takes"),
        ({"filter": {}}, 400, "is not a value"),
        ({"bbox": [1, 2, 3]}, 400, "bbox"),
        ({"datetime": "soon"}, 400, "datetime"),
        ({"ids": ["x" * 5_000_000]}, 413, "4 MiB"),
    ],
)
def test_a_bad_request_is_told_why(api, request_, status, reason):
    is_get = isinstance(request_, str)
    answer = (
        requests.get(api + request_) if is_get else requests.post(f"{api}search", json=request_)
    )
    assert (answer.status_code, reason in answer.json()["description"]) == (status, True), (
        answer.text
    )


def test_it_is_read_only_and_private(api, tmp_path):
    assert urlsplit(api).hostname == "127.0.0.1"
    assert requests.delete(f"{api}collections/maps").status_code == 405
    assert requests.get(api, headers={"Host": "example.test"}).status_code == 400
    answer = requests.get(api, headers={"Origin": "http://example.test"})
    assert "access-control-allow-origin" not in answer.headers
    with pytest.raises(InputError, match="choose another --port"):
        cropcube.serve(write_catalog(tmp_path, ITEMS[:1]), port=urlsplit(api).port)


def test_only_what_is_listed_and_inside_is_served(tmp_path):
    folder, item = tmp_path / "catalog", {**ITEMS[0], "id": "a", "collection": "maps"}
    hrefs = {"up": "../../../secret.tif", "link": "link.tif", "folder": "../..", "vrt": "a.tif"}
    hrefs |= {"whole": str(tmp_path / "secret.tif"), "store": "a.zarr", "a/b": "名 字.txt"}
    item["assets"] = {key: {"href": href} for key, href in hrefs.items()}
    own = path_of(write_catalog(folder, [item]), item).parent
    for path in (tmp_path / "secret.tif", folder / "job.toml", own / "unlisted"):
        path.write_text("secret")
    write(own / "a.zarr/zarr.json", {})
    write(own / "名 字.txt", "listed")
    (own / "a.tif").write_text('<VRTDataset rasterXSize="1" rasterYSize="1"/>')
    for link in (own / "link.tif", own / "a.zarr/link"):
        link.symlink_to(tmp_path / "secret.tif")
    with cropcube.serve(folder, port=0) as server:
        connection = http.client.HTTPConnection(urlsplit(server.url).netloc)

        def get(path):  # as written, where requests would tidy the dots away
            connection.request(
                "GET", path if path[0] == "/" else f"/collections/maps/items/a/{path}"
            )
            answer = connection.getresponse()
            return answer.status, answer.read()

        assert get("assets/store/a.zarr/zarr.json") == (200, b"{}")
        assets = json.loads(get("/search")[1])["features"][0]["assets"]
        assert requests.get(assets["a/b"]["href"]).json() == "listed"
        for path in (
            *("assets/up/secret.tif", "assets/whole/secret.tif", "assets/link/link.tif"),
            *("assets/store/a.zarr/../unlisted", "assets/store/a.zarr/%2e%2e/unlisted"),
            *("assets/store/a.zarr/link", "assets/store/a.zarr/%00", "assets/store/unlisted"),
            *("assets/store/a.zarr/" + "x" * 300, "assets/folder/catalog/job.toml", "/job.toml"),
            *("tiles/up/0/0/0.png", "tiles/vrt/0/0/0.png", "/map/static/../routes.py"),
        ):
            status, body = get(path)
            assert 400 <= status < 500 and json.loads(body)["description"], path


def test_a_running_server_follows_every_change(tmp_path):
    items = invent(600)  # more than it compares at each request
    write_catalog(tmp_path, items)
    with cropcube.serve(tmp_path, port=0) as server:

        def ids(url):
            page = requests.get(url).json()
            return [item["id"] for item in page["features"]], page["links"][-1]["href"]

        assert ids(f"{server.url}search?filter=year=1999")[0] == []
        items[5]["properties"]["year"] = 1999
        write_item(tmp_path, items[5])
        assert ids(f"{server.url}search?filter=year=1999")[0] == [items[5]["id"]]
        path_of(tmp_path, items[5]).unlink()
        assert ids(f"{server.url}search?filter=year=1999")[0] == []

        first, following = ids(f"{server.url}search?sortby=id&limit=3")
        write_item(tmp_path, added := {**items[0], "id": "a-first"})
        write_lists(tmp_path, [*items, added])
        assert first + ids(following)[0] == [items[n]["id"] for n in (0, 1, 2, 3, 4, 6)]
        assert ids(f"{server.url}search?sortby=id&limit=1")[0] == ["a-first"]


def test_items_of_no_collection_are_served_under_the_catalogs_name(tmp_path):
    item = {key: value for key, value in ITEMS[0].items() if key != "collection"} | {"id": "a/b"}
    write(tmp_path / "items.json", {"type": "FeatureCollection", "features": [item]})
    with cropcube.serve(tmp_path, port=0) as server:
        (found,) = Client.open(server.url).get_collection("items").get_items()
        assert requests.get(found.self_href).json()["id"] == "a/b"


def test_a_missing_extra_names_its_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(InputError, match=r"pip install 'cropcube\[server\]'"):
        cropcube.serve(tmp_path)


def test_an_export_moves_hrefs_and_replaces_only_its_own_files(tmp_path):
    folder = write_catalog(tmp_path / "catalog", ITEMS[:1])
    for _ in range(2):
        result = cropcube.export(folder, tmp_path / "export", base="https://example.test/a/")
    href = json.loads(result.items.read_text())["assets"]["map"]["href"]
    assert href == f"https://example.test/a/{ITEMS[0]['collection']}/{ITEMS[0]['id']}/map.tif"
    (tmp_path / "items.ndjson").write_text("mine")
    with pytest.raises(InputError, match="choose another folder"):
        cropcube.export(folder, tmp_path)


@pytest.mark.slow
def test_pgstac_returns_the_same_items(tmp_path):
    folder = write_catalog(tmp_path / "catalog", ITEMS)
    with services.postgres() as dsn:
        search = services.pgstac(cropcube.export(folder, tmp_path / "export"), dsn)
        every = search()
        filter = {"op": ">", "args": [{"property": "accuracy"}, 0.7]}
        assert sorted(search(**QUERY | {"filter": filter})) == EXPECTED
    assert len(every) == len(ITEMS)
    for hit in cropcube.search(folder):
        there = every[hit.id]
        assert shape(there["geometry"]).equals_exact(shape(hit.item["geometry"]), 1e-9)
        assert (there["assets"], there["collection"]) == (hit.item["assets"], hit.collection)
        assert {"datetime": None} | there["properties"] == hit.properties
