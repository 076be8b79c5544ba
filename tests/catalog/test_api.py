import threading
import time

import numpy as np
import pytest
import shapely
from shapely.geometry import mapping, shape

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.search import search
from cropcube_catalog.search.regions import side_by_side
from tests.catalog.items import ids, landsat, query, saved

PC = "planetary-computer"
ITEMS = [landsat(row=row) for row in range(20, 29)]


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_pages_that_overlap_give_each_item_once(start, method):
    server = start(ITEMS[:3], page_size=2, page_overlap=1, search_method=method)
    assert ids(search(query(server.api_url))) == ids(ITEMS[:3])
    assert len(server.searches) == 2


def test_pages_in_a_circle_end_in_an_error(start):
    with pytest.raises(CatalogError, match="circle"):
        search(query(start(ITEMS, page_size=2, page_overlap=2).api_url))


def test_a_failing_server_gives_the_same_scenes(start):
    server = start(ITEMS, provider=PC, page_size=1)
    clean = search(query(PC))
    server.script += [429, 500, "cut", None, 503, 502, "cut", None, 504]
    assert search(query(PC)) == clean
    assert (len(clean), server.failures) == (9, 7)


def test_retry_after_is_obeyed(start):
    start(ITEMS, provider=PC, script=[429], retry_after=1)
    began = time.monotonic()
    assert search(query(PC))
    assert time.monotonic() - began >= 1


@pytest.mark.parametrize(
    ("fault", "message", "requests"),
    [(503, r"failed 3 times \(HTTP 503\)", 3), (400, "HTTP 400", 1), ("html", "JSON", 1)],
)
def test_a_search_that_keeps_failing(start, monkeypatch, fault, message, requests):
    monkeypatch.setenv("CROPCUBE_RETRIES", "2")
    server = start(ITEMS, provider=PC, broken={"/search": fault})
    with pytest.raises(CatalogError, match=message):
        search(query(PC))
    assert server.requests == requests


def test_a_silent_server_times_out(start, monkeypatch):
    monkeypatch.setenv("CROPCUBE_RETRIES", "0")
    monkeypatch.setenv("CROPCUBE_TIMEOUT", "1")
    start(ITEMS, provider=PC, delay=1.2)
    with pytest.raises(CatalogError, match="timed out"):
        search(query(PC))


def test_the_last_day_counts_in_any_time_zone(start, monkeypatch):
    server = start([landsat("2021-06-30T17:00:00Z")], provider=PC)
    for zone in ("America/Chicago", "UTC"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            scenes = search(query(PC, end="2021-06-30"))
        time.tzset()
        assert len(scenes) == 1
    assert server.searches[0] == server.searches[1]


def test_a_detailed_boundary_is_sent_as_a_simple_shape_that_covers_it(start):
    angle = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    radius = 2 + 0.3 * np.sin(60 * angle)
    ring = np.c_[-93.5 + radius * np.cos(angle), 41.5 + radius * np.sin(angle)]
    boundary = shapely.Polygon(ring) | shapely.box(-90, 41, -89.9999, 41.0001)
    server = start(ITEMS, provider=PC)
    assert search(query(PC, geometry=mapping(boundary)))
    sent = shape(server.searches[0]["intersects"])
    assert shapely.get_num_coordinates(sent) <= 200
    assert sent.covers(boundary)
    assert sent.area < 3 * boundary.area


def test_a_provider_without_the_product_names_one_that_has_it(start):
    start(provider="earth-search")
    with pytest.raises(CatalogError, match="use planetary-computer"):
        search(query("earth-search", "modis-09a1"))


@pytest.mark.parametrize("provider", [PC, None])
def test_a_continent_is_searched_by_region_with_the_same_result(start, tmp_path, provider):
    corners = np.random.default_rng(0).uniform((-128, 22), (-66, 50), (150, 2))
    items = [
        landsat(path=1 + n // 20, row=20 + n % 20, bounds=(west, south, west + 2, south + 2))
        for n, (west, south) in enumerate(corners.tolist())
    ]
    ring = shapely.Point(-96, 37).buffer(12, quad_segs=2000) - shapely.Point(-96, 37).buffer(4)
    area = ring | shapely.box(-125, 48, -124.9, 48.1) | shapely.box(-70, 24, -66, 26)
    server = start(items, provider=provider, page_size=5)
    found = search(query(provider or server.api_url, geometry=mapping(area)))
    assert sorted(ids(found)) == sorted(
        i["id"] for i in items if area.intersects(shape(i["geometry"]))
    )
    in_one = search(query(saved(tmp_path, items), geometry=mapping(area)))
    assert [(s.id, s.overpass) for s in found] == [(s.id, s.overpass) for s in in_one]
    _, *regions = (shape(each["intersects"]) for each in server.searches)
    assert len(set(regions)) > 3 and shapely.union_all(regions).covers(area)
    assert shapely.get_num_coordinates(regions).max() <= 200


def test_a_short_answer_is_not_split(start):
    server = start(ITEMS, provider=PC)
    assert len(search(query(PC, bounds=(-125, 25, -67, 49)))) == len(ITEMS)
    assert len(server.searches) == 1


def test_streams_run_at_once_and_a_failure_is_not_lost():
    meeting = threading.Barrier(2, timeout=10)

    def stream(number):
        if number >= 18:
            meeting.wait()
        yield from range(3 * number, 3 * number + 3)

    assert sorted(side_by_side([stream(n) for n in range(20)])) == list(range(60))
    with pytest.raises(ZeroDivisionError):
        list(side_by_side([stream(0), (1 / n for n in (1, 0))]))
