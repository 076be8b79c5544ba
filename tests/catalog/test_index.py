import json
import os
import random
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely.geometry import Point, box, mapping, shape

import cropcube
from cropcube import InputError
from cropcube_catalog.index import files, table
from cropcube_catalog.index import root as roots
from tests.catalogs import (
    CROPS,
    invent,
    meets,
    path_of,
    write,
    write_catalog,
    write_item,
    write_lists,
)

ITEMS = invent(600)


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    return write_catalog(tmp_path_factory.mktemp("catalog"), ITEMS)


def found(catalog, **query):
    return sorted(hit.id for hit in cropcube.search(catalog, **query))


def where(test, items=ITEMS):
    return sorted(item["id"] for item in items if test(item))


def command(*arguments):
    run = [sys.executable, "-m", "cropcube", *map(str, arguments)]
    return subprocess.run(run, capture_output=True, encoding="utf-8")


def test_boxes_times_and_collections_equal_brute_force(catalog):
    rng, hits = random.Random(1), 0
    for _ in range(40):
        south = rng.uniform(-70, 30)
        bbox = (rng.uniform(-180, 180), south, rng.uniform(-180, 180), south + rng.uniform(0, 60))
        start = datetime(2015, 1, 1, tzinfo=UTC) + timedelta(days=rng.randrange(3000))
        end = start + timedelta(days=rng.randrange(1500))
        names = rng.sample(["maps", "composites", "yields"], 2)
        expected = where(lambda i: meets(i, bbox, start, end) and i["collection"] in names)  # noqa: B023
        assert found(catalog, bbox=bbox, datetime=(start, end), collection=names) == expected
        hits += len(expected)
    assert hits > 200


def test_the_ground_counts_and_not_its_box(catalog):
    west, south, east, north = ITEMS[0]["bbox"]
    assert ITEMS[0]["id"] not in found(catalog, bbox=(east - 0.01, north - 0.01, east, north))
    assert ITEMS[0]["id"] in found(catalog, bbox=(west, south, west, south))
    disc = Point(20, 10).buffer(50)
    assert found(catalog, intersects=disc) == where(lambda i: shape(i["geometry"]).intersects(disc))


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2020", "2020-01-01T00:00Z", "2020-12-31T23:59:59Z"),
        (2019, "2019-01-01T00:00Z", "2019-12-31T23:59:59Z"),
        ("2020-02", "2020-02-01T00:00Z", "2020-02-29T23:59:59Z"),
        ("2018-12/2019-1-31", "2018-12-01T00:00Z", "2019-01-31T23:59:59Z"),
        ("2020-06-01T08:00:00+08:00", "2020-06-01T00:00Z", "2020-06-01T00:00Z"),
        ("../2016-03-01", None, "2016-03-01T23:59:59Z"),
        ("2023/9999-12-31", "2023-01-01T00:00Z", None),
        ("2023/", "2023-01-01T00:00Z", None),
    ],
)
def test_a_date_stands_for_all_of_its_time(catalog, text, start, end):
    ends = [each and datetime.fromisoformat(each) for each in (start, end)]
    assert found(catalog, datetime=text) == where(lambda item: meets(item, None, *ends)) != []


def both(a, b):
    return False if False in (a, b) else None if None in (a, b) else True


def negated(a):
    return None if a is None else not a


def leaf(text, name, test):
    return text, lambda p: None if p.get(name) is None else test(p[name])


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


shares = st.integers(50, 100).map(lambda n: n / 100)
leaves = st.one_of(
    shares.map(lambda v: leaf(f"accuracy >= {v}", "accuracy", lambda x: x >= v)),
    shares.map(
        lambda v: leaf(f"accuracy BETWEEN 0.6 AND {v}", "accuracy", lambda x: 0.6 <= x <= v)
    ),
    st.integers(2015, 2025).map(lambda v: leaf(f"year + 1 <> {v}", "year", lambda x: x + 1 != v)),
    st.sampled_from(CROPS).map(lambda v: leaf(f"crop = {quoted(v)}", "crop", lambda x: x == v)),
    st.sampled_from(
        [
            leaf("crop IN ('corn', '玉米')", "crop", lambda x: x in ("corn", "玉米")),
            leaf("year NOT IN (2016, 2020)", "year", lambda x: x not in (2016, 2020)),
            leaf("crop LIKE '_o%n'", "crop", lambda x: x in ("corn", "Corn", "soybean")),
            leaf(r"crop LIKE '%\%'", "crop", lambda x: x.endswith("%")),
            leaf("CASEI(crop) = CASEI('CORN')", "crop", lambda x: x.lower() == "corn"),
            leaf("checked = true", "checked", bool),
            leaf("datetime < TIMESTAMP('2019-01-01T00:00:00Z')", "datetime", lambda x: x < "2019"),
            leaf("T_AFTER(datetime, DATE('2020-12-31'))", "datetime", lambda x: x > "2021"),
            leaf("absent = 1", "absent", bool),
            ("accuracy IS NULL", lambda p: "accuracy" not in p),
        ]
    ),
)


def joins(parts):
    def either(a, b):
        return f"({a[0]} OR {b[0]})", lambda p: negated(both(negated(a[1](p)), negated(b[1](p))))

    return st.one_of(
        st.builds(
            lambda a, b: (f"({a[0]} AND {b[0]})", lambda p: both(a[1](p), b[1](p))), parts, parts
        ),
        st.builds(either, parts, parts),
        parts.map(lambda a: (f"NOT ({a[0]})", lambda p: negated(a[1](p)))),
    )


@given(st.recursive(leaves, joins, max_leaves=5))
def test_filters_follow_three_valued_logic(catalog, filter):
    text, test = filter
    assert found(catalog, filter=text) == where(lambda item: test(item["properties"]))


def test_filters_take_json_places_and_intervals(catalog):
    high = {"op": ">", "args": [{"property": "properties.accuracy"}, 0.9]}
    expected = where(lambda item: item["properties"].get("accuracy", 0) > 0.9)
    assert found(catalog, filter=high) == found(catalog, filter=json.dumps(high)) == expected
    inside = where(lambda item: shape(item["geometry"]).within(box(0, 0, 90, 50)))
    assert found(catalog, filter="S_WITHIN(geometry, BBOX(0, 0, 90, 50))") == inside != []
    during = "T_DURING(INTERVAL(start_datetime, end_datetime), INTERVAL('2019-12-31', '..'))"
    assert found(catalog, filter=during) == where(
        lambda item: item["properties"].get("start_datetime", "") > "2020"
    )


@pytest.mark.parametrize(
    ("filter", "days"),
    [
        ("datetime = DATE('2021-07-02')", [2]),
        ("datetime <= '2021-07-02'", [1, 2]),
        ("datetime > DATE('2021-07-02')", [3]),
        ("datetime BETWEEN DATE('2021-07-01') AND DATE('2021-07-02')", [1, 2]),
        ("datetime IN (DATE('2021-07-01'), DATE('2021-07-03'))", [1, 3]),
        ("T_INTERSECTS(datetime, INTERVAL('..', '2021-07-02'))", [1, 2]),
        ("T_AFTER(datetime, DATE('2021-07-02'))", [3]),
        ("datetime <= TIMESTAMP('2021-07-02T00:00:00Z')", [1]),
    ],
)
def test_a_date_in_a_filter_is_the_whole_day(tmp_path, filter, days):
    items = [
        {**ITEMS[0], "id": str(day), "properties": {"datetime": f"2021-07-0{day}T17:00:00Z"}}
        for day in (1, 2, 3)
    ]
    assert found(write_catalog(tmp_path, items), filter=filter) == list(map(str, days))


def test_sorting_puts_items_without_the_property_last(catalog):
    hits = cropcube.search(catalog, sort="crop,-accuracy,id")
    order = sorted(
        ITEMS, key=lambda i: (i["properties"]["crop"], -i["properties"].get("accuracy", 0), i["id"])
    )
    assert [hit.id for hit in hits] == [item["id"] for item in order]
    assert list(hits.to_frame()["id"]) == [item["id"] for item in order]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"bbox": "1,2,3"}, "four numbers"),
        ({"bbox": "45,127,46,128"}, "check their order"),
        ({"bbox": "0,nan,1,1"}, "four numbers"),
        ({"datetime": "07/15/2020"}, "not understood"),
        ({"datetime": "2020-13"}, "not understood"),
        ({"datetime": "2021/2020"}, "ends before"),
        ({"filter": "accuracy >"}, "at character 11"),
        ({"filter": "accuracy"}, "accuracy is not a condition"),
        ({"filter": "accuracy > 'high'"}, "'high' is not a number"),
        ({"filter": "crop > 1"}, "crop is not a number"),
        ({"filter": "datetime > 'soon'"}, "'soon' is not a time"),
        ({"filter": "frobnicate(crop)"}, "not a CQL2 operator"),
        ({"filter": '{"op": "="'}, "not valid JSON"),
        ({"filter": {"op": "=", "args": [1]}}, "not a CQL2 operator"),
        ({"filter": "(" * 5000 + "a=1" + ")" * 5000}, "simplify"),
        ({"filter": "a=1" + "+1" * 40_000}, "simplify"),
        ({"filter": "a=(1" + " -1" * 30_000 + ")"}, "simplify"),
        ({"filter": "NOT " * 20_000 + "a=1"}, "simplify"),
        ({"intersects": {"type": "Point", "coordinates": [5e5, 4e6]}}, "longitude and latitude"),
    ],
)
def test_a_bad_query_names_its_cause(catalog, query, cause):
    with pytest.raises(InputError, match=cause):
        cropcube.search(catalog, **query)


def test_odd_items_are_searched_as_written(tmp_path, capsys):
    items = [{**item, "collection": "maps"} for item in invent(5)]
    odd = [
        {"v": 1, "type": "a", "tags": ["x", "y"], "deep": {"a": {"b": 2}}, "a.b": 5, "none": {}},
        {"v": "1", "tags": ["y"], "deep": {"a": "text"}, "n": float("nan")},
        {"v": True, "tags": [], "n": 2**70},
        {"v": [1], "n": 1.5},
        {},
    ]
    for item, more in zip(items, odd, strict=True):
        item["properties"] = item["properties"] | more
    items[3] |= {"geometry": mapping(box(179, 0, 181, 1)), "bbox": [179, 0, -179, 1]}
    items[4] |= {"geometry": None}
    write_catalog(tmp_path, items)
    for query, numbers in [
        ({"filter": "v = 1"}, [0]),
        ({"filter": "v IN ('1', true)"}, [1, 2]),
        ({"filter": "type = 'a' AND deep.a.b = 2 AND a.b = 5"}, [0]),
        ({"filter": "A_CONTAINS(tags, ('y'))"}, [0, 1]),
        ({"filter": "n > 1"}, [2, 3]),
        ({"filter": "geometry IS NULL"}, [4]),
        ({"bbox": (-179.5, 0, -179.2, 1)}, [3]),
        ({"bbox": (-180, -90, 180, 90)}, [0, 1, 2, 3]),
        ({"filter": "acuracy > 0"}, []),
    ]:
        assert found(tmp_path, **query) == [items[n]["id"] for n in numbers], query
    assert "did you mean accuracy?" in capsys.readouterr().err
    write(tmp_path / "list.json", {"type": "FeatureCollection", "features": ITEMS[:50]})
    assert found(tmp_path / "list.json", collection="maps") == where(
        lambda item: item["collection"] == "maps", ITEMS[:50]
    )


@pytest.mark.parametrize("large", [10_000, 10])
def test_changes_by_hand_show_at_once_and_only_they_are_read(tmp_path, monkeypatch, capsys, large):
    monkeypatch.setattr(files, "FEWEST_FILES", large)  # from which other processes do the looking
    items = invent(30)
    write_catalog(tmp_path, items)
    cropcube.index(tmp_path)
    assert len(found(tmp_path)) == 30
    if large == 10:
        with monkeypatch.context() as patch:
            patch.setattr(table.Index, "is_current", pytest.fail)
            assert len(found(tmp_path)) == 30
    read, real = [], roots.Root.read
    monkeypatch.setattr(roots.Root, "read", lambda s, paths: read.extend(paths) or real(s, paths))

    # In place, at the same size, and with its time put back.
    path = path_of(tmp_path, items[0])
    before, year = path.stat(), items[0]["properties"]["year"]
    path.write_bytes(path.read_bytes().replace(b'"year": %d' % year, b'"year": 1999'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found(tmp_path, filter="year = 1999") == [items[0]["id"]]
    assert {each for each in read if "item-" in each} == {path.relative_to(tmp_path).as_posix()}

    added = {**items[1], "id": "new", "properties": {**items[1]["properties"], "year": "never"}}
    write_item(tmp_path, added)
    write_lists(tmp_path, [*items[:2], *items[3:], added])
    assert found(tmp_path, filter="year IN ('never', 1999)") == [items[0]["id"], "new"]
    path_of(tmp_path, items[3]).unlink()
    path_of(tmp_path, items[4]).write_text("{")
    assert found(tmp_path) == where(bool, [*items[:2], *items[5:], added])
    assert "item-000004/item.json is linked but is not valid" in capsys.readouterr().err
    write_item(tmp_path, items[3])
    assert items[3]["id"] in found(tmp_path)


def test_a_search_writes_nothing_in_the_catalog_and_needs_no_cache(tmp_path, monkeypatch):
    folder = write_catalog(tmp_path / "catalog", ITEMS[:20])
    before = set(folder.rglob("*"))
    (tmp_path / "file").touch()
    for cache in ("file", "cache"):
        monkeypatch.setenv("CROPCUBE_CACHE", str(tmp_path / cache))
        assert found(folder) == where(bool, ITEMS[:20])
    assert set(folder.rglob("*")) == before
    (index,) = (tmp_path / "cache").rglob("*.parquet")
    whole = index.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:300] + bytes(2000) + whole[2300:]):
        index.write_bytes(damaged)
        assert found(folder, bbox=(-180, -90, 180, 90), ids=ITEMS[3]["id"]) == [ITEMS[3]["id"]]


def test_the_index_is_stac_geoparquet_and_survives_a_move(tmp_path):
    import pyarrow.parquet as pq
    from stac_geoparquet.arrow import stac_table_to_items

    cropcube.index(write_catalog(tmp_path / "a", ITEMS[:40]))
    moved = shutil.move(tmp_path / "a", tmp_path / "b")
    read = {i["id"]: i for i in stac_table_to_items(pq.read_table(moved / "stac/items.parquet"))}
    for item in ITEMS[:40]:
        again = read[item["id"]]
        assert (again["bbox"], again["collection"]) == (item["bbox"], item["collection"])
        assert shape(again["geometry"]).equals(shape(item["geometry"]))
        assert again["properties"].get("accuracy") == item["properties"].get("accuracy")
        assert moved / again["assets"]["map"]["href"] == path_of(moved, item).with_name("map.tif")
    assert cropcube.search(moved)[0].item["assets"]["map"]["href"].startswith(str(moved))


def test_the_command_prints_every_match_and_loads_nothing_heavy(catalog):
    query = [
        "search",
        catalog / "catalog.json",
        "--bbox",
        "-100,-40,100,60",
        "--datetime",
        "2016/..",
    ]
    expected = where(lambda i: meets(i, (-100, -40, 100, 60), datetime(2016, 1, 1, tzinfo=UTC)))
    printed = json.loads(command(*query, "--json").stdout)
    assert sorted(item["id"] for item in printed["features"]) == expected
    run = [sys.executable, "-X", "importtime", "-m", "cropcube", *query, "--filter", "year > 0"]
    done = subprocess.run(run, capture_output=True, encoding="utf-8")
    assert f"{len(expected)} matched; the first 50" in done.stdout
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in loaded and not loaded & {"torch", "dask", "ray", "pandas", "rasterio"}
    refused = command("search", catalog / "nowhere")
    assert refused.returncode == 2 and refused.stderr.count("\n") == 1
