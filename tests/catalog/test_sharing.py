"""Many jobs publishing into one catalog, on a disk and on a real S3 server."""

import io
import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import rasterio
import requests
import xarray as xr
from shapely.geometry import box, mapping

import cropcube
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.publish.catalog import Catalog
from cropcube_catalog.publish.items import Link, with_files
from cropcube_catalog.publish.rasters import Place, map_item
from cropcube_catalog.publish.sharing import check_writable, share

GROUND = box(10, 50, 11, 51)


def result(output, job, year, content, ground=GROUND):
    """A map whose every file holds `content`."""
    for name in ("map.tif", "map.zarr/zarr.json", "map.zarr/class/c/0/0", "scenes/list.json"):
        path = output / str(year) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    place = Place("EPSG:4326", (0.01, 0, 10, 0, -0.01, 51), (100, 100), mapping(ground))
    item = map_item(
        f"{job}-{year}", place, date(year, 4, 1), date(year, 10, 1), f"{year}/map.zarr",
        {"map": f"{year}/map.tif"}, None, [("玉米", "#ffd400"), ("other", "#d9d9d9")],
        {"cropcube:job": job, "content": content},
        [Link("via", f"{year}/scenes/list.json"), Link("derived_from", "archive/items.json")],
    )  # fmt: skip
    return with_files(item, output)


def publisher(location, output, number):
    """One of several processes. It has years of its own, and one item that all of them replace."""
    output, catalog = Path(output), Catalog.at(location)
    print(flush=True)
    sys.stdin.read()
    for year in range(2017, 2020):
        items = [result(output, f"作业{number}", year, f"{number} {year}")]
        items.append(result(output, "contested", 2000, f"{number} {year}"))
        share(items, output, catalog)


def data_of(catalog):
    paths = catalog.store.files("data")
    return {path for path in paths if path.endswith((".tif", ".json", "/c/0/0"))}


def test_concurrent_jobs_lose_nothing_and_mix_nothing(location, tmp_path):
    code = "import sys; from tests.catalog.test_sharing import publisher; publisher(*sys.argv[1:])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    jobs = [
        subprocess.Popen([sys.executable, "-c", code, location, tmp_path / str(n), str(n)], **pipes)
        for n in range(4)
    ]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        job.stdin.close()
    assert [job.wait(120) for job in jobs] == [0] * 4

    hits, catalog = cropcube.search(location), Catalog.at(location)
    expected = {f"作业{n}-{year}" for n in range(4) for year in range(2017, 2020)}
    assert sorted(hit.id for hit in hits) == sorted({*expected, "contested-2000"})
    for hit in hits:
        assets = hit.item["assets"]
        for href in (assets["map"]["href"], assets["data"]["href"] + "/class/c/0/0"):
            content = catalog.store.read(href.removeprefix(f"{location}/"))
            assert content.decode() == hit.properties["content"]
    assert len(data_of(catalog)) == 4 * len(hits)  # no replaced version is left behind
    extent = json.loads(catalog.store.read("stac/maps/collection.json"))["extent"]
    assert extent["temporal"]["interval"] == [["2000-04-01T00:00:00Z", "2019-10-01T23:59:59Z"]]


def test_a_rerun_copies_only_what_changed_or_went_missing(location, tmp_path):
    catalog, item = Catalog.at(location), result(tmp_path, "a", 2020, "first")
    share([item], tmp_path, catalog)
    before = data_of(catalog)
    share([item], tmp_path, catalog)
    assert data_of(catalog) == before
    catalog.store.delete(next(path for path in before if path.endswith("/c/0/0")))
    share([item], tmp_path, catalog)
    assert len(data_of(catalog)) == 4
    assert {path.rpartition("/")[2] for path in data_of(catalog) & before} == {"list.json"}
    (hit,) = cropcube.search(location)
    assert all(link["href"].startswith(location) for link in hit.item["links"])
    assert "derived_from" not in [link["rel"] for link in hit.item["links"]]


def test_a_failed_copy_leaves_the_old_item_whole(location, tmp_path):
    catalog = Catalog.at(location)
    share([result(tmp_path, "a", 2020, "first")], tmp_path, catalog)
    before, items = data_of(catalog), [result(tmp_path, "a", 2020, "second")]

    class Failing(type(catalog.store)):
        def copy_in(self, source, path):
            if source.name == "list.json":
                raise CatalogError("full")
            super().copy_in(source, path)

    with pytest.raises(CatalogError, match="full"):
        share(items, tmp_path, Catalog(Failing(location)))
    assert data_of(catalog) == before
    assert [hit.properties["content"] for hit in cropcube.search(location)] == ["first"]


def test_another_job_of_the_same_name_replaces_nothing(tmp_path):
    catalog = Catalog.at(str(tmp_path / "shared"))
    share([result(tmp_path, "job", 2020, "mine")], tmp_path, catalog)
    beside = [result(tmp_path, "job", year, "theirs", box(11, 50, 12, 51)) for year in (2019, 2020)]
    with pytest.raises(CatalogError, match="rename this job"):
        share(beside, tmp_path, catalog)
    assert [item["properties"]["content"] for item in catalog.items()] == ["mine"]


def test_what_others_wrote_in_the_catalog_stays(tmp_path):
    from tests.catalogs import invent, write_catalog

    folder = write_catalog(tmp_path / "shared", [{**invent(1)[0], "collection": "theirs"}])
    share([result(tmp_path, "a", 2020, "")], tmp_path, Catalog.at(f"{folder}/catalog.json"))
    assert json.loads((folder / "catalog.json").read_text())["id"] == "invented"
    assert {hit.collection for hit in cropcube.search(folder)} == {"theirs", "maps"}
    (tmp_path / "catalog.json").write_text('{"my": "notes"}')
    for place, cause in [
        (tmp_path, "not a STAC Catalog"),
        (tmp_path / "catalog.json" / "below", "cannot be written"),
        ("http://127.0.0.1:9/stac", "cannot be published to"),
    ]:
        with pytest.raises(CatalogError, match=cause):
            check_writable(Catalog.at(str(place)))


@pytest.mark.slow
def test_a_catalog_in_object_storage_opens_and_is_served(bucket, tmp_path):
    location, item = f"{bucket}/served", result(tmp_path, "a", 2020, "")
    classes = np.random.default_rng(0).integers(1, 3, (100, 100), np.uint8)
    xr.Dataset({"class": (("y", "x"), classes)}).to_zarr(tmp_path / "2020/map.zarr", mode="w")
    grid = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.01, 0, 10, 0, -0.01, 51)}
    path = tmp_path / "2020/map.tif"
    with rasterio.open(path, "w", "COG", 100, 100, 1, dtype="uint8", nodata=0, **grid) as file:
        file.write(classes, 1)
    share([with_files(item, tmp_path)], tmp_path, Catalog.at(location))

    (hit,) = cropcube.search(location, bbox=(10, 50, 11, 51))
    assert (hit.open()["class"] == classes).all() and (hit.open("map") == classes).all()
    name = ["玉米", "other"][classes[49, 20] - 1]
    assert cropcube.history(location, (10.205, 50.505)).maps[0].name == name
    assert cropcube.hectares(location, GROUND).areas[0].pixels == (classes == 1).sum()
    with cropcube.serve(location, port=0) as server:
        url = f"{server.url}collections/maps/items/a-2020"
        href = requests.get(url).json()["assets"]["map"]["href"]
        assert requests.get(href).content == path.read_bytes()
        part = requests.get(href, headers={"Range": "bytes=-100"})
        assert (part.status_code, part.content) == (206, path.read_bytes()[-100:])
        with rasterio.open(io.BytesIO(requests.get(f"{url}/tiles/map/7/67/43.png").content)) as png:
            assert png.read(4).any()
        share([result(tmp_path, "b", 2021, "")], tmp_path, Catalog.at(location))
        assert requests.get(f"{server.url}search").json()["numberMatched"] == 2
