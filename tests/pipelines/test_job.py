from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import cropcube
from cropcube.job.load import load_job
from cropcube.job.periods import (
    Day,
    Period,
    growing_season,
    parse_season,
    periods_in,
    regular_periods,
)
from cropcube.job.schema import AreaTable
from cropcube.job.sites import lay_out, site_years
from cropcube.space.grid import reproject, shape_of
from cropcube.space.masks import cut_into_tiles, mask_of
from cropcube.space.windows import Window
from tests.jobs import write_job

CLEAN = """\
name = "heihe"
years = [2019]
output = "runs/黑河 2019"

[area]
bbox = [127, 49, 127.2, 49.1]

[composite]
periods = [["04-01", "06-20"], ["07-01", "10-15"]]
"""


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("[area]", "[Area]").replace("bbox", "BBox"),
        CLEAN.replace("[2019]", '"2019"'),
        CLEAN.replace('"04-01"', '"4/1"').replace('"06-20"', '"Jun 20"'),
        CLEAN.replace('"07-01"', '"1 July"').replace('"10-15"', '"10月15日"'),
        CLEAN.replace('"runs/黑河 2019"', "'runs\\黑河 2019'"),
        CLEAN + '[imagery]\ncatalog = "Planetary Computer"\nproduct = "Landsat"',
    ],
)
def test_a_job_as_people_type_it_equals_the_clean_one(tmp_path, text):
    (tmp_path / "clean.toml").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "typed.toml").write_bytes(text.encode())
    clean, typed = load_job(tmp_path / "clean.toml"), load_job(tmp_path / "typed.toml")
    assert dict(typed) | {"imagery": dict(typed.imagery)} == dict(clean) | {
        "imagery": dict(clean.imagery)
    }
    assert clean.output == str(tmp_path / "runs" / "黑河 2019")


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (
            {"composite": {"period": []}},
            r"unknown key 'period' in \[composite\]; did you mean 'periods'",
        ),
        ({"colour": 1}, "unknown key 'colour'; the keys there are name"),
        ({"composite": {"years": [2020]}}, "belongs at the top of the file"),
        ({"area": None, "sites": {"a": {"bbx": []}}}, r"in \[sites.a\]; did you mean 'bbox'"),
        ({"composite": {"periods": [["06-20", "04-01"]]}}, "06-20 to 04-01 ends before it starts"),
        ({"composite": {"periods": [["10-15", "04-01"]]}}, "swap the reversed dates"),
        ({"composite": {"periods": [["07-01", "10-15"], ["04-01", "06-20"]]}}, "in order"),
        ({"composite": {"periods": [["04-31", "06-20"]]}}, "'04-31' is not a day"),
        ({"composite": {"periods": [["01.04", "20.06"]]}}, "day.month or month.day"),
        ({"composite": {"periods": [["2021-04-01", "2021-06-20"]]}}, "has a year"),
        ({"composite": {"periods": ["04-01", "06-20"]}}, "as pairs"),
        ({"composite": {"periods": [5]}}, "as pairs"),
        ({"composite": {"reducer": "max"}}, "unknown reducer 'max'"),
        ({"composite": {"reducer": "percentile"}}, "go together"),
        ({"composite": {"indices": "savi"}}, "unknown index 'savi'"),
        ({"composite": {"indices": "evi"}, "imagery": {"bands": ["red", "nir"]}}, "evi needs"),
        ({"composite": None}, "nothing to do"),
        ({"years": None}, "years is missing"),
        ({"years": [21]}, "years: .*1972"),
        ({"area": None}, r"either \[area\] or"),
        ({"area": {"bbox": [-93, 42, -94, 43]}}, "empty or reversed"),
        ({"area": {"bbox": [49, 127, 49.1, 127.2]}}, "look swapped"),
        ({"area": {"bbox": [4e5, 4e6, 5e5, 5e6]}}, "should be in degrees"),
        ({"area": {"bounds": [0, 0, 9, 9]}}, "bounds need the crs"),
        ({"area": {"bbox": [0, 0, 1, 1], "crs": "EPSG:99"}}, "not a CRS"),
        ({"area": {"bbox": [0, 0, 1, 1], "crs": 4326, "resolution": 30}}, "is in degrees"),
        ({"area": {"bbox": [0, 0, 9, 9], "resolution": 0.001}}, "over the limit"),
        ({"area": {"boundary": "nowhere.gpkg"}}, "nowhere.gpkg does not exist"),
        ({"area": {"bbox": [127, 49, 127.1, 49.1]}}, "no scenes were found"),
        ({"years": [2019]}, "no scenes were found.*2021"),
        ({"area": None, "sites": {"../up": {"bbox": [0, 0, 1, 1]}}}, "names a folder"),
        ({"imagery": {"product": "spot"}}, "no product 'spot'"),
        ({"imagery": {"bands": ["uv"]}}, "no band 'uv'"),
        ({"imagery": {"catalog": "absent.json"}}, "absent.json"),
        ({"map": {}}, "name a model"),
        ({"map": {"model": "absent"}}, "no model at"),
        ({"models": {"m": {}}}, r"no labels: the job has no \[labels\]"),
        ({"models": {"m": {"years": [1999]}}}, "names 1999"),
        ({"models": {"m": {}}, "labels": "absent.tif"}, "absent.tif do not exist"),
        ({"compute": {"tile": 100}}, "multiple of 16"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, archive, tables, cause):
    with pytest.raises(cropcube.InputError, match=cause):
        cropcube.run(write_job(tmp_path, archive, **tables))
    assert [path.name for path in tmp_path.iterdir()] == ["job.toml"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.encode("gbk"), "not UTF-8"),
        (b'output = "C:\\Users\\me"', "single quotes"),
        ("name = \u201cx\u201d".encode(), "plain quotes"),
    ],
)
def test_a_file_that_is_no_toml_says_why(tmp_path, data, cause):
    (tmp_path / "job.toml").write_bytes(data)
    with pytest.raises(cropcube.InputError, match=cause):
        load_job(tmp_path / "job.toml")


def test_sites_have_their_own_years_periods_and_folders(tmp_path):
    sites = {
        "Iowa": {"bbox": [-94, 42, -93.9, 42.1]},
        "黑河": {
            "bbox": [127, 49, 127.1, 49.1],
            "years": [2019, 2020],
            "periods": [["05-01", "09-30"]],
        },
    }
    found = site_years(load_job(write_job(tmp_path, "x", area=None, sites=sites)))
    folders = [each.folder.relative_to(tmp_path).as_posix() for each in found]
    assert folders == ["out/Iowa/2021", "out/黑河/2019", "out/黑河/2020"]
    assert len(found[0].periods) == 2
    assert found[2].periods == (Period(date(2020, 5, 1), date(2020, 9, 30)),)


@pytest.mark.parametrize(
    ("lon", "lat", "epsg", "edge"),
    [
        (-94, 42, 5070, 15),
        (127, 49, 10594, 0),
        (134, 48, 10594, 0),
        (2, 48, 10596, 0),
        (31, 30, 10592, 0),
        (52, 33, 10594, 0),
        (110, -7, 10594, 0),
        (147, -35, 10601, 0),
        (-55, -12, 10603, 0),
        (-106, 52, 10598, 0),
    ],
)
def test_the_default_grid_is_equal_area(lon, lat, epsg, edge):
    grid = lay_out(AreaTable(bbox=(lon, lat, lon + 0.1, lat + 0.1)), 30).grid
    assert grid.crs.epsg == epsg
    assert (grid.affine.c % 30, grid.affine.f % 30) == (edge, edge)


def test_the_default_season_follows_the_hemisphere():
    north, south = periods_in(growing_season(40), 2021), periods_in(growing_season(-30), 2021)
    assert (north[0].start, north[-1].end) == (date(2021, 4, 1), date(2021, 10, 31))
    assert (south[0].start, south[-1].end) == (date(2020, 10, 1), date(2021, 4, 30))
    assert all(b.start - a.end == timedelta(1) for p in (north, south) for a, b in pairwise(p))


def test_long_seasons_cross_new_year_when_told_and_keep_the_leap_day():
    season = parse_season([["prev 09-01", "02-28"], ["03-01", "06-30"]])
    assert periods_in(season, 2020)[0] == Period(date(2019, 9, 1), date(2020, 2, 29))
    assert periods_in(season, 2021)[0].end == date(2021, 2, 28)


@given(st.dates(date(2000, 1, 1), date(2030, 1, 1)), st.integers(0, 400), st.integers(1, 40))
def test_every_day_is_in_exactly_one_slot(start, length, step):
    slots = regular_periods(Period(start, start + timedelta(length)), step)
    for offset in range(-1, length + 2):
        assert sum(start + timedelta(offset) in slot for slot in slots) == (0 <= offset <= length)
    assert (
        Day.parse(f"{start:%d %B}") == Day.parse(f"{start:%m-%d}") == Day(0, start.month, start.day)
    )


@given(st.integers(0, 2**32 - 1), st.sampled_from([16, 48, 64]))
def test_tile_masks_add_up_to_the_pixels_whose_centres_are_inside(seed, side):
    points = shapely.multipoints(np.random.default_rng(seed).random((12, 2)) * (130, 100))
    region = shapely.concave_hull(points, 0.3)
    mask = np.zeros((100, 130), int)
    for tile, piece in cut_into_tiles(region, mask.shape, side).items():
        mask[tile.slices] += mask_of(piece, tile)
    rows, cols = np.indices(mask.shape) + 0.5
    assert (mask == shapely.contains_xy(region, cols, rows)).all()


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 500))
def test_a_split_window_holds_each_pixel_once(height, width, most):
    seen = np.zeros((height, width), int)
    for part in Window.whole(seen.shape).split(most):
        assert part.size <= most
        seen[part.slices] += 1
    assert (seen == 1).all()


def write_vector(path, shapes, crs, **options):
    names = np.array([f"县{n}" for n in range(len(shapes))], object)
    pyogrio.raw.write(
        path,
        shapely.to_wkb(shapes),
        [names],
        ["County"],
        crs=crs,
        geometry_type="Unknown",
        **options,
    )
    return str(path)


def test_a_boundary_gives_one_grid_in_any_format_or_crs(tmp_path):
    shapes = [shapely.box(-94, 42, -93.9, 42.1), shapely.box(-93.9, 42, -93.8, 42.05)]
    projected = [reproject(shape, "EPSG:4326", "EPSG:26915") for shape in shapes]
    files = [
        write_vector(tmp_path / "a.geojson", shapes, "EPSG:4326"),
        write_vector(tmp_path / "边界 b.gpkg", projected, "EPSG:26915"),
        write_vector(tmp_path / "c.shp.zip", projected, "EPSG:26915", driver="ESRI Shapefile"),
    ]
    first, *others = (lay_out(AreaTable(boundary=f, zone_field="county"), 30) for f in files)
    for area in others:
        assert area.grid == first.grid
        assert list(area.zones) == ["县0", "县1"]
        assert area.boundary.symmetric_difference(first.boundary).area < 20
    part = lay_out(AreaTable(boundary=files[0], where="County = '县1'"), 30)
    assert part.boundary.area == pytest.approx(first.boundary.area / 3, rel=0.01)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_an_invalid_polygon_is_repaired_and_a_useless_file_refused(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (0.1, 0.1), (0.1, 0), (0, 0.1)])
    area = lay_out(
        AreaTable(boundary=write_vector(tmp_path / "a.geojson", [bow_tie], "EPSG:4326")), 30
    )
    assert area.boundary.area * 900 == pytest.approx(11_132 * 11_057 / 2, rel=0.01)
    (tmp_path / "d.gpkg").write_text("not a database")
    for table, cause in (
        ({"boundary": write_vector(tmp_path / "b.shp", [bow_tie], None)}, "names no CRS"),
        (
            {"boundary": write_vector(tmp_path / "c.gpkg", [shapely.Point(0, 0)], "EPSG:4326")},
            "no polygon",
        ),
        ({"boundary": str(tmp_path / "d.gpkg")}, "cannot be read"),
        ({"boundary": str(tmp_path / "a.geojson"), "zone_field": "name"}, "it has County"),
    ):
        with pytest.raises(cropcube.InputError, match=cause):
            lay_out(AreaTable(**table), 30)


def test_a_sampled_site_is_the_same_few_blocks_every_time():
    table = AreaTable(bbox=(-91, 38, -88, 42), sample=5)
    area = lay_out(table, 30)
    assert area.covered.equals(lay_out(table, 30).covered)
    assert len(cut_into_tiles(area.covered, shape_of(area.grid), 512)) == 5
    assert area.covered.difference(lay_out(AreaTable(bbox=table.bbox), 30).boundary).area < 1e-3
