"""A whole job's results as others meet them: items, queries, clients, the viewer and the report.

The imagery and the labels are simulated.
"""

import hashlib
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import requests
import shapely
import xarray as xr
from numpy.testing import assert_array_equal
from pystac_client import Client
from rasterio.warp import transform_geom

import cropcube
from cropcube.engines import ray as ray_engine
from cropcube.engines.mapper import local_pool
from cropcube.report import previews
from cropcube.simulate import Region, simulate_landsat, write_labels
from cropcube.steps.items import fields
from tests import jobs, services
from tests.jobs import load, write_job
from tests.stac_schemas import validate

YEARS = [2020, 2021]
REGION = Region("heihe", -95.2, 42.1, 160, field_size=400, seed=2)
WEST, SOUTH, EAST, NORTH = REGION.bounds(5070)
MIDDLE = WEST + 2400
ZONES = {
    "爱辉区": shapely.Polygon(
        [(WEST, NORTH), (MIDDLE, NORTH), (MIDDLE, SOUTH), (WEST + 900, SOUTH)]
    ),
    "<img src=x onerror=alert(1)>": shapely.box(MIDDLE, SOUTH, EAST, SOUTH + 2000),
    "=逊克县": shapely.box(MIDDLE, SOUTH + 2000, EAST, NORTH),
}
CLASSES = {"玉米": [1], "<b>大豆</b>": [5], "other": []}
TO_LONLAT = pyproj.Transformer.from_crs(5070, 4326, always_xy=True).transform


def lonlat(shape):
    return dict(transform_geom("EPSG:5070", "EPSG:4326", shape.segmentize(200)))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A job of two years, with a labelled sample in the last, that publishes to ../shared."""
    folder = tmp_path_factory.mktemp("results")
    items = simulate_landsat(folder / "archive", [REGION], YEARS, passes=4, cloud=0.3, zones=1)
    for year in YEARS:
        write_labels(folder / f"cdl-{year}.tif", REGION, year)
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": lonlat(zone)}
        for name, zone in ZONES.items()
    ]
    (folder / "zones.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    job = write_job(
        folder,
        items,
        name="黑河",
        description="SIMULATED imagery and labels.",
        years=YEARS,
        publish="shared",
        area={"boundary": "zones.json", "zone_field": "name"},
        labels={"source": "cdl-{year}.tif", "classes": CLASSES},
        models={"default": {"years": YEARS[:1], "steps": 30}},
        map={"precision": "float32"},
        experiment={},
        assess={"sample": {"size": 300, "per_zone": True}},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray_engine, "ray_pool", lambda *_: local_pool())
        cropcube.run(job)
        sheet = pd.read_excel(path := folder / "out/2021/sample.xlsx")
        with rasterio.open(folder / "cdl-2021.tif") as truth:
            places = rasterio.warp.transform("EPSG:4326", truth.crs, sheet.lon, sheet.lat)
            codes = [code for (code,) in truth.sample(zip(*places, strict=True))]
        sheet["label"] = [{1: "玉米", 5: "<b>大豆</b>"}.get(code, "other") for code in codes]
        sheet.to_excel(path, index=False)
        return folder, cropcube.run(job)


@pytest.fixture(scope="module")
def elsewhere(study, tmp_path_factory):
    """The shared catalog, moved away from the job."""
    return shutil.copytree(study[0] / "shared", tmp_path_factory.mktemp("far") / "共享 catalog")


@pytest.fixture(scope="module")
def api(elsewhere):
    with cropcube.serve(elsewhere, port=0) as server:
        yield server.url


def classes_in(study, year=2021):
    return load(study[0] / f"out/{year}/map.zarr")["class"]


def test_every_output_is_a_valid_item_with_a_thumbnail_and_sources(study, elsewhere, shared):
    for path in elsewhere.glob("stac/*/*.json"):
        validate(json.loads(path.read_text()), shared)
        assert str(study[0]) not in path.read_text()
    hits = {hit.id: hit for hit in cropcube.search(elsewhere)}
    yearly = {f"黑河-{y}-{kind}" for y in YEARS for kind in ("composite", "map", "areas")}
    assert set(hits) == yearly | {"黑河-default-model", "黑河-rotation", "黑河-experiment"}
    for hit in hits.values():
        assert Path(hit.item["assets"]["thumbnail"]["href"]).read_bytes()[:4] == b"\x89PNG"
        for asset in hit.item["assets"].values():
            path = Path(asset["href"])
            assert path.is_relative_to(elsewhere)
            if not path.is_dir():
                assert (
                    asset["file:checksum"] == f"1220{hashlib.sha256(path.read_bytes()).hexdigest()}"
                )

    def sources(id):
        links = (link for link in hits[id].item["links"] if link["rel"] == "derived_from")
        direct = {json.loads(Path(link["href"]).read_text())["id"] for link in links}
        return direct.union(*map(sources, direct))

    assert sources("黑河-2021-areas") == {
        *("黑河-2021-map", "黑河-2021-composite", "黑河-default-model", "黑河-2020-composite")
    }
    assert "黑河-default-model" in sources("黑河-experiment")
    assert set(hits["黑河-experiment"].open()["model"]) == {"default", "random forest"}
    assert hits["黑河-2021-composite"].open("scenes-1")["scenes"]


def test_areas_and_accuracy_can_be_searched_and_hits_open(study, elsewhere):
    corn = (classes_in(study) == 1).sum().item() * 0.09
    near = f'"cropcube:counted_ha_玉米" BETWEEN {corn - 0.01} AND {corn + 0.01}'
    filter = f'{near} AND "cropcube:margin_ha_玉米" > 0 AND cropcube:overall_accuracy > 0'
    areas, map = cropcube.search(elsewhere, filter=filter, sort="collection")
    assert_array_equal(map.open()["class"], classes_in(study))
    xr.testing.assert_allclose(
        map.open("map").drop_vars("spatial_ref"), classes_in(study).drop_vars("spatial_ref")
    )
    assert set(areas.open()["zone"]) == {"(all)", *ZONES}
    with pytest.raises(cropcube.InputError, match="it has data, map"):
        map.open("nothing")


def test_history_and_hectares_equal_the_stored_pixels(study, elsewhere):
    maps = [load(study[0] / f"out/{year}/map.zarr") for year in YEARS]
    names = [None, *CLASSES]
    for x, y in np.random.default_rng(0).uniform((MIDDLE, SOUTH), (EAST, NORTH), (5, 2)):
        pixels = [each.sel(x=x, y=y, method="nearest") for each in maps]
        found = cropcube.history(elsewhere, TO_LONLAT(x, y)).maps
        assert [(m.year, m.name, m.confidence or 0) for m in found] == [
            (year, names[pixel["class"].item()], pixel.confidence.item())
            for year, pixel in zip(YEARS, pixels, strict=True)
        ]
    assert cropcube.history(elsewhere, "0,0").maps == []

    disc = shapely.Point(EAST - 503, NORTH - 1007).buffer(1500)  # partly beyond the map
    inside = shapely.contains_xy(disc, *np.meshgrid(maps[1].x, maps[1].y))
    areas = cropcube.hectares(elsewhere, lonlat(disc), datetime=2021).areas
    expected = np.bincount(maps[1]["class"].values[inside], minlength=4)[1:] * 0.09
    assert [each.hectares for each in areas[:3]] == pytest.approx(expected, abs=0.2)
    assert sum(each.hectares for each in areas) == pytest.approx(disc.area / 1e4, rel=0.005)
    by_zone = cropcube.hectares(elsewhere, study[0] / "zones.json", zone_field="name").areas
    counts = {(a.zone, a.name): a.pixels for a in by_zone if a.year == 2021}
    assert counts["爱辉区", "玉米"] == study[1].maps[1].zones["爱辉区"]["玉米"]


def test_cloud_gaps_are_those_of_the_boundary(study, elsewhere):
    (hit,) = cropcube.search(elsewhere, collection="composites", datetime=2021)
    composite = hit.open()
    inside = shapely.contains_xy(
        shapely.union_all(list(ZONES.values())), *np.meshgrid(composite.x, composite.y)
    )
    gaps = (composite.clear_count.values[:, inside] == 0).mean(axis=1)
    assert hit.properties["cropcube:cloud_gaps"] == pytest.approx(gaps, abs=0.002) and gaps.any()


def test_odc_stac_stackstac_and_xarray_load_maps_from_the_server(study, api):
    import odc.stac
    import stackstac

    search = Client.open(api).search(collections="maps", filter="cropcube:year = 2021")
    items, expected = search.item_collection(), classes_in(study).values
    assert_array_equal(odc.stac.load(items, bands=["map"])["map"][0], expected)
    assert_array_equal(odc.stac.load(items)["map"][0], expected)
    stack = stackstac.stack(
        items,
        assets=["map"],
        epsg=5070,
        resolution=30,
        snap_bounds=False,
        bounds=items[0].properties["proj:bbox"],
    )
    assert_array_equal(np.nan_to_num(stack[0, 0]), expected)
    assert_array_equal(xr.open_zarr(items[0].assets["data"].href)["class"], expected)


def picture(api, id, layer, x, y, zoom):
    """A tile's RGBA, and the place in EPSG:5070 of each of its pixels."""
    side = 2 * np.pi * 6378137 / 2**zoom
    east, north = pyproj.Transformer.from_crs(5070, 3857, always_xy=True).transform(x, y)
    column, row = int(east / side + 2**zoom / 2), int(2**zoom / 2 - north / side)
    item = Client.open(api).search(ids=id).item_collection()[0].self_href
    answer = requests.get(f"{item}/tiles/{layer}/{zoom}/{column}/{row}.png")
    assert answer.ok, answer.text
    steps = (np.arange(256) + 0.5) / 256 - 2**zoom / 2
    centres = np.meshgrid((column + steps) * side, -(row + steps) * side)
    with rasterio.open(io.BytesIO(answer.content)) as png:
        xs, ys = pyproj.Transformer.from_crs(3857, 5070, always_xy=True).transform(*centres)
        return png.read(), {"x": xr.DataArray(xs), "y": xr.DataArray(ys), "method": "nearest"}


def test_tiles_show_each_pixel_in_its_place(study, api):
    rgba, places = picture(api, "黑河-2021-map", "map", MIDDLE, SOUTH + 2400, 15)
    (hit,) = cropcube.search(study[0] / "out", ids="黑河-2021-map")
    hints = [each["color_hint"] + "ff" for each in hit.properties["classification:classes"]]
    palette = np.array([list(bytes.fromhex(colour)) for colour in ("00000000", *hints)])
    expected = palette[classes_in(study).sel(**places)]
    assert (np.moveaxis(rgba, 0, 2) == expected).all(axis=2).mean() > 0.98
    for layer in ("true-colour", "clear-count"):
        assert picture(api, "黑河-2021-composite", layer, MIDDLE, NORTH, 9)[0][3].any()
    assert not picture(api, "黑河-2021-map", "confidence", 0, 10**6, 12)[0][3].any()


def test_a_map_in_cog_tiles_answers_as_the_single_one(study, elsewhere, api, shared, location):
    folder, output = study[0], study[0] / f"out-{location[-6:]}"
    job = (folder / "job.toml").read_text().replace('"shared"', f'"{location}"')
    (folder / "tiled.toml").write_text(job.replace("map = {", "map = {cog_pixels = 16384, "))
    shutil.copytree(folder / "out", output)
    result = cropcube.run(folder / "tiled.toml", output=output, steps=["assess", "publish"])
    assert result.maps[1].path == output / "2021/map.vrt" and not list(output.glob("*/map.tif"))
    assert [each.hectares for each in result.maps] == [each.hectares for each in study[1].maps]
    assert result.rotations[0].changes == study[1].rotations[0].changes
    assert "<th>IoU" in result.report.read_text()
    validate(json.loads((output / "stac/maps/黑河-2021-map.json").read_text()), shared)

    (hit,) = cropcube.search(location, ids="黑河-2021-map")
    assert hit.properties["cropcube:iou_玉米"] == result.maps[1].accuracy["classes"]["玉米"]["iou"]
    assert_array_equal(hit.open("map"), classes_in(study))
    point, zones = TO_LONLAT(MIDDLE + 999, SOUTH + 999), folder / "zones.json"
    assert cropcube.history(location, point) == cropcube.history(elsewhere, point)
    assert cropcube.hectares(location, zones) == cropcube.hectares(elsewhere, zones)
    with cropcube.serve(location, port=0) as server:
        for layer, zoom in (("map", 15), ("map", 12), ("confidence", 13)):
            view = ("黑河-2021-map", layer, MIDDLE, SOUTH + 2400, zoom)
            assert_array_equal(picture(server.url, *view)[0], picture(api, *view)[0])
        told = [f"{url.rstrip('/')}/map/history" for url in (server.url, api)]
        ours, single = (
            requests.get(url, {"lon": point[0], "lat": point[1]}).json() for url in told
        )
        assert ours == single and len(ours) == 2
        (item,) = Client.open(server.url).search(ids=hit.id).items()
        # In a process of its own: rasterio keeps the GIL while it opens a VRT's tiles.
        copy = "import sys, rasterio.shutil as s; s.copy(*sys.argv[1:], driver='GTiff')"
        source = f"/vsicurl/{item.assets['map'].href}"
        command = [sys.executable, "-c", copy, source, output / "copy.tif"]
        subprocess.run(command, check=True, timeout=60)
    with rasterio.open(output / "copy.tif") as dataset:
        assert_array_equal(dataset.read(1), classes_in(study))


def test_a_large_composite_is_sharp_beyond_its_overview(tmp_path, archive, monkeypatch):
    monkeypatch.setattr(previews, "SIDE", 70)  # as if the composite were ten times as wide
    composite = jobs.build(tmp_path, archive, decode=True, compute={"tile": 64})
    (hit,) = cropcube.search(tmp_path / "out")
    overview = hit.open("clear-count")
    assert overview.shape == (67, 67)
    assert_array_equal(
        overview, composite.clear_count.sum("period").sel(x=overview.x, y=overview.y)
    )
    with cropcube.serve(tmp_path / "out", port=0) as server:
        centre = composite.x.mean().item(), composite.y.mean().item()
        rgba, places = picture(server.url, hit.id, "true-colour", *centre, 15)
    red = composite.red.mean("period").sel(**places).fillna(0).values
    assert (np.abs(rgba[0] - 255 * (red / 0.25).clip(0, 1) ** 0.7) < 1.5).mean() > 0.97


@pytest.mark.parametrize("radius", [0.002, 0.1, 5])
def test_a_footprint_covers_its_ground_and_little_more(radius):
    ground = shapely.Point(127, 50).buffer(radius, quad_segs=500)
    footprint = shapely.geometry.shape(fields.footprint(ground))
    assert footprint.covers(ground) and footprint.area < 1.01 * ground.area
    assert shapely.get_num_coordinates(footprint) < 300


def test_imagery_alone_writes_no_index_but_keeps_one_current(tmp_path):
    items = [jobs.landsat_item(tmp_path, "2021-05-01", np.full((64, 64), 9000))]
    listed, index = jobs.write_items(tmp_path, items), tmp_path / "out/stac/items.parquet"
    cropcube.run(write_job(tmp_path, listed, area=jobs.own_grid((64, 64))))
    assert len(cropcube.search(tmp_path / "out")) == 1 and not index.exists()
    cropcube.index(tmp_path / "out")
    cropcube.run(write_job(tmp_path, listed, area=jobs.own_grid((64, 64)), name="renamed"))
    assert list(pd.read_parquet(index, columns=["id"])["id"]) == ["renamed-2021-composite"]


def test_an_item_is_withdrawn_while_its_store_is_half_rewritten(tmp_path):
    corners = (jobs.CORNER, jobs.CORNER @ jobs.CORNER.translation(512, 0))
    items = [
        jobs.landsat_item(tmp_path, f"2021-05-0{n}", np.full((64, 64), 9000), at=corner)
        for n, corner in enumerate(corners, 1)
    ]
    area, compute = jobs.own_grid((64, 576)), {"tile": 64}
    job = write_job(tmp_path, jobs.write_items(tmp_path, items), area=area, compute=compute)
    cropcube.run(job)
    assert len(cropcube.search(tmp_path / "out")) == 1
    Path(items[0]["assets"]["red"]["href"]).write_text("broken")
    Path(items[1]["assets"]["red"]["href"]).touch()
    with pytest.raises(cropcube.CropcubeError, match="tiles failed"):
        cropcube.run(job)
    assert len(cropcube.search(tmp_path / "out", bbox="-180,-90,180,90", datetime=2021)) == 0


@pytest.mark.slow
def test_our_items_load_into_pgstac(elsewhere, tmp_path):
    with services.postgres() as dsn:
        search = services.pgstac(cropcube.export(elsewhere, tmp_path), dsn)
        every = search()
        sampled = search(filter={"op": ">", "args": [{"property": "cropcube:margin_ha_玉米"}, 0]})
    assert set(sampled) == {"黑河-2021-map", "黑河-2021-areas"}
    assert {id: item["assets"] for id, item in every.items()} == {
        hit.id: hit.item["assets"] for hit in cropcube.search(elsewhere)
    }


@pytest.mark.slow
def test_the_viewer_swipes_and_tells_a_pixels_history(elsewhere, api):
    def shown(x):
        page.wait_for_function("() => [...document.images].every((image) => image.complete)")
        clip = {"x": x, "y": 260, "width": 100, "height": 200}
        return page.screenshot(clip=clip)

    with services.browser() as page:
        page.goto(f"{api}map")
        page.wait_for_selector("#left .key")
        assert page.locator("#left .legend div").all_inner_texts() == list(CLASSES)
        page.wait_for_selector(".zone")
        assert set(page.locator(".zone").all_inner_texts()) == set(ZONES)
        layers = ["map", "confidence", "true colour", "clear count"]
        assert page.locator("#left .layer option").all_inner_texts() == layers
        left, right = shown(600), shown(750)
        page.check("#compare")
        page.wait_for_selector(".leaflet-right-pane img")
        assert (shown(600) == left, shown(750) == right) == (True, False)
        page.fill("#swipe", "100")
        assert shown(750) == right
        page.select_option("#left .year", "2020")
        page.wait_for_selector(".leaflet-left-pane img[src*='2020']")
        assert shown(600) != left

        page.mouse.click(760, 300)
        point = page.inner_text(".history b")
        expected = [each.name or "no data" for each in cropcube.history(elsewhere, point).maps]
        assert page.locator(".history td:nth-child(2)").all_inner_texts() == expected
        assert len(expected) == 2


@pytest.mark.slow
def test_the_report_stands_alone_and_keeps_names_as_text(study, tmp_path):
    corn = study[1].maps[1].hectares[0]["classes"]["玉米"]
    with services.browser() as page:
        page.goto(Path(shutil.copy(study[1].report, tmp_path)).as_uri())
        text = page.inner_text("body")
        assert page.evaluate("[...document.images].map((i) => i.naturalWidth > 0)") == [True] * 8
        assert page.evaluate("document.body.scrollWidth <= innerWidth")
    assert all(name in text for name in (*ZONES, *CLASSES, "SIMULATED", "What was skipped"))
    assert f"{corn['low']:,.0f} to {corn['high']:,.0f}" in text
    assert "pixel count, with no interval" in text and "Rotation" in text
    assert f"{study[1].experiment.scores[-1].accuracy['overall']:.1%}" in text
