import json

import numpy as np
import odc.geo.xr  # noqa: F401 (adds the .odc accessor)
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

from cropcube.reading import resampling
from tests import brute_force as brute
from tests import jobs
from tests.jobs import (
    CLEAR,
    CLOUD,
    CORNER,
    FILL,
    REGION,
    build,
    landsat_item,
    own_grid,
    write_items,
)

YEAR_ROUND = {"periods": [["01-01", "12-31"]]}
HOME = REGION.zones[0]
GRIDS = {
    "albers": jobs.ALBERS,
    "own lattice": {"crs": HOME, "bounds": list(REGION.bounds(HOME))},
    "half a pixel off": {"crs": HOME, "bounds": [edge + 15 for edge in REGION.bounds(HOME)]},
    "coarser": {**jobs.ALBERS, "resolution": 100},
    "finer": {**jobs.ALBERS, "resolution": 20},
    "degrees": {"crs": "EPSG:4326", "bounds": list(REGION.bbox), "resolution": 0.0004},
}


def assert_matches_brute_force(result, archive, reduce=np.nanmedian, where=...):
    passes = brute.landsat_passes(archive, brute.Centres(result))
    values, counts = brute.by_period(passes, brute.dates(result), reduce)
    assert counts.max() >= 4
    where = (..., where) if where is not ... else where
    assert_allclose(brute.stored(result)[where], values[where], rtol=0, atol=0.5 + 1e-3)
    assert_array_equal(result.clear_count.values[where], counts[where])


@pytest.mark.parametrize("grid", GRIDS)
def test_every_median_and_count_equals_brute_force(tmp_path, archive, grid):
    result = build(tmp_path, archive, area=GRIDS[grid], compute={"tile": 128})
    assert_matches_brute_force(result, archive)


def test_tile_size_workers_and_memory_limits_change_nothing(tmp_path, archive, monkeypatch):
    area = {"bbox": list(REGION.bbox)}
    whole = build(tmp_path / "a", archive, area=area, compute={"tile": 1024, "workers": 1})
    tiled = build(tmp_path / "b", archive, area=area, compute={"tile": 80, "workers": 3})
    monkeypatch.setattr(resampling, "MOST_SOURCE_PIXELS", 20_000)
    split = build(tmp_path / "c", archive, area=area)
    assert whole.clear_count.max() > 0
    xr.testing.assert_equal(whole, tiled)
    xr.testing.assert_equal(whole, split)


def test_unique_values_survive_any_tiling(tmp_path):
    values = np.arange(1, 250 * 250 + 1).reshape(250, 250)
    items = write_items(tmp_path, [landsat_item(tmp_path, "2021-07-01", values)])
    area = {"bbox": [-94.20, 41.94, -94.13, 41.99]}
    for tile in (64, 112, 1024):
        result = build(tmp_path / str(tile), items, area=area, compute={"tile": tile})
        source = next(tmp_path.glob("*_red.tif"))
        assert_array_equal(result.red[1], brute.sample(source, brute.Centres(result), 0))


def test_plain_xarray_gives_reflectance_centres_and_the_crs(tmp_path):
    at = Affine(30, 0, 149_985, 0, -30, -2_123_385)
    values = np.arange(18_639, 18_655).reshape(4, 4)
    qa = np.where(values == 18_640, CLOUD, CLEAR)
    item = landsat_item(tmp_path, "2021-07-01", values, qa, at=at, tags={"AREA_OR_POINT": "Point"})
    build(tmp_path, write_items(tmp_path, [item]), area=own_grid((4, 4), at=at))
    result = xr.open_zarr(tmp_path / "out/2021/composite.zarr")
    assert dict(result.red.sizes) == {"period": 2, "y": 4, "x": 4}
    assert (result.x[0], result.y[0]) == (150_000, -2_123_400)
    assert result.odc.geobox.affine == at
    assert result.odc.crs.epsg == 32615
    assert result.red[1, 0, 0].values == pytest.approx(0.3125725, abs=1e-9)
    assert np.isnan(result.red[1, 0, 1]) and np.isnan(result.red[0]).all()
    assert_array_equal(result.period, np.array(["2021-04-01", "2021-07-01"], "datetime64[D]"))
    published = json.loads(next(tmp_path.glob("out/stac/composites/test-*")).read_text())
    assert published["properties"]["proj:transform"] == list(at[:6])
    assert published["properties"]["cropcube:empty_periods"] == ["landsat 2021-04-01/2021-06-30"]


def test_fill_gives_way_to_the_next_row_but_cloud_does_not(tmp_path):
    first = landsat_item(
        tmp_path, "2021-07-01", [[9000, 0, 0, 7, 8]], [[CLEAR, FILL, FILL, CLOUD, CLEAR]]
    )
    qa = [[FILL, CLOUD, CLEAR, CLEAR, CLEAR]]
    second = landsat_item(tmp_path, "2021-07-01", [[0, 30000, 5, 6, 9]], qa, row=31)
    items = write_items(tmp_path, [second, first])
    result = build(tmp_path, items, area=own_grid((1, 5)), composite=YEAR_ROUND)
    assert result.red.values.ravel().tolist() == [9000, 0, 5, 0, 8]
    assert result.clear_count.values.ravel().tolist() == [1, 0, 1, 0, 1]


def test_a_pass_across_two_zones_counts_once(tmp_path):
    west = landsat_item(tmp_path, "2021-07-01", np.full((60, 60), 9000))
    x, y = rasterio.warp.transform("EPSG:32615", "EPSG:32614", [CORNER.c + 900], [CORNER.f + 900])
    at = Affine(30, 0, x[0], 0, -30, y[0])
    values = np.full((120, 120), 11_000)
    east = landsat_item(tmp_path, "2021-07-01", values, row=31, crs="EPSG:32614", at=at)
    items = write_items(tmp_path, [west, east])
    result = build(tmp_path, items, area=own_grid((40, 100)), composite=YEAR_ROUND)
    assert (result.clear_count == 1).all()
    assert (result.red[0, :, :60] == 9000).all() and (result.red[0, :, 60:] == 11_000).all()


def test_the_largest_and_smallest_stored_values_are_data(tmp_path):
    days = {"2021-07-01": [[65535, 1, 0]], "2021-07-17": [[65535, 2, 500]]}
    items = write_items(tmp_path, [landsat_item(tmp_path, day, v) for day, v in days.items()])
    result = build(tmp_path, items, area=own_grid((1, 3)), composite=YEAR_ROUND)
    assert result.red.values.ravel().tolist() == [65535, 2, 500]
    assert result.clear_count.values.ravel().tolist() == [2, 2, 1]


def test_a_boundary_gets_a_fixed_margin_and_nothing_beyond_it(tmp_path):
    items = write_items(tmp_path, [landsat_item(tmp_path, "2021-07-01", np.full((700, 700), 9000))])
    triangle = shapely.Polygon([CORNER @ corner for corner in ((150, 150), (550, 150), (150, 550))])
    geometry = rasterio.warp.transform_geom("EPSG:32615", "EPSG:4326", triangle)
    (tmp_path / "area.geojson").write_text(json.dumps(dict(geometry)))
    area = {"boundary": "area.geojson", "crs": "EPSG:32615"}
    result = build(tmp_path, items, area=area, composite=YEAR_ROUND, compute={"tile": 128})
    assert result.x[0] % 30 == 0  # centres, so edges are on Landsat's lattice
    distance = shapely.distance(triangle, shapely.points(*np.meshgrid(result.x, result.y))) / 30
    assert (result.clear_count.values[0][distance < 124] == 1).all()
    assert (result.red.values[0][distance > 130] == 0).all()
    assert len(list(tmp_path.glob("out/2021/composite.zarr/red/c/0/*/*"))) < 6 * 6 - 5


@pytest.mark.parametrize(
    ("settings", "reduce"),
    [
        ({"reducer": "mean"}, np.nanmean),
        (
            {"reducer": "percentile", "percentile": 20},
            lambda a, axis: np.nanpercentile(a, 20, axis),
        ),
    ],
)
def test_other_reducers_equal_numpy(tmp_path, archive, settings, reduce):
    area = {**jobs.ALBERS, "resolution": 150}
    result = build(tmp_path, archive, area=area, composite={"periods": jobs.SEASONS, **settings})
    assert_matches_brute_force(result, archive, reduce)


def pick(stack, scores):
    best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)
    return np.take_along_axis(stack, best[None, None], axis=0)[0]


def greenest(stack, axis):
    red, nir = (stack[:, band] * 2.75e-5 - 0.2 for band in (2, 3))
    return pick(stack, np.where((red < 0) | (nir <= 0), -2, (nir - red) / (nir + red)))


def medoid(stack, axis):
    distances = np.nansum(np.linalg.norm(stack[:, None] - stack[None], axis=2), axis=1)
    return pick(stack, np.where(np.isnan(stack[:, 0]), np.nan, -distances))


@pytest.mark.parametrize("reduce", [greenest, medoid])
def test_reducers_that_pick_one_pass_equal_numpy(tmp_path, archive, reduce):
    composite = {"periods": jobs.SEASONS, "reducer": reduce.__name__}
    assert_matches_brute_force(build(tmp_path, archive, composite=composite), archive, reduce)


def test_indices_are_computed_on_reflectance(tmp_path, archive):
    composite = {"periods": jobs.SEASONS, "indices": ["NDVI", "evi", "lswi", "gcvi"]}
    c = build(tmp_path, archive, decode=True, composite=composite)
    land = (c.nir > 0.1) & (c.green > 0.02)
    assert land.mean() > 0.8
    expected = {
        "ndvi": (c.nir - c.red) / (c.nir + c.red),
        "evi": 2.5 * (c.nir - c.red) / (c.nir + 6 * c.red - 7.5 * c.blue + 1),
        "lswi": (c.nir - c.swir1) / (c.nir + c.swir1),
        "gcvi": c.nir / c.green - 1,
    }
    for name, values in expected.items():
        assert_allclose(
            c[name].where(land), values.where(land), atol=5.1e-4 if name == "gcvi" else 5.1e-5
        )
        assert np.isnan(c[name].values[np.isnan(c.nir.values)]).all()


def test_a_period_over_new_year_belongs_to_the_year_in_which_it_ends(tmp_path):
    days = {"2020-10-20": 1000, "2020-12-31": 2000, "2021-01-16": 4000, "2021-12-15": 9000}
    items = write_items(tmp_path, [landsat_item(tmp_path, d, [[v]]) for d, v in days.items()])
    periods = [["10-01", "10-31"], ["11-01", "02-28"]]
    result = build(tmp_path, items, area=own_grid((1, 1)), composite={"periods": periods})
    assert result.red.values.ravel().tolist() == [1000, 3000]


def test_average_leaves_out_cloud_and_never_reads_overviews(tmp_path):
    rng = np.random.default_rng(0)
    values, cloudy = rng.integers(8000, 20_000, (64, 64)), rng.random((64, 64)) < 0.4
    item = landsat_item(tmp_path, "2021-07-01", values, np.where(cloudy, CLOUD, CLEAR))
    for asset in item["assets"].values():
        with rasterio.open(asset["href"], "r+") as file:
            file.build_overviews([2, 4], rasterio.enums.Resampling.average)
    items, area = write_items(tmp_path, [item]), own_grid((64, 64), resolution=120)
    result = build(tmp_path, items, area=area, composite={**YEAR_ROUND, "resampling": "average"})
    squares = np.ma.array(values, mask=cloudy).reshape(16, 4, 16, 4)
    expected = np.where(squares.count((1, 3)) >= 8, squares.mean((1, 3)), 0)
    assert_allclose(result.red[0], expected, rtol=0, atol=0.5)
    nearest = build(tmp_path / "nearest", items, area=area, composite=YEAR_ROUND)
    assert_array_equal(nearest.red[0], np.where(cloudy, 0, values)[2::4, 2::4])


def test_bilinear_equals_gdal_and_cloud_does_not_bleed(tmp_path):
    values = np.random.default_rng(0).integers(8000, 20_000, (40, 40))
    values[10:20, 10:20] = 60_000
    item = landsat_item(tmp_path, "2021-07-01", values, np.where(values == 60_000, CLOUD, CLEAR))
    items, area = write_items(tmp_path, [item]), own_grid((40, 40), resolution=10)
    composite = {**YEAR_ROUND, "resampling": "bilinear"}
    result = build(tmp_path, items, area=area, composite=composite, compute={"tile": 48})
    expected = np.zeros((120, 120), np.float64)
    rasterio.warp.reproject(
        np.where(values == 60_000, 0.0, values), expected, src_transform=CORNER, src_nodata=0,
        dst_transform=CORNER @ Affine.scale(1 / 3), src_crs="EPSG:32615", dst_crs="EPSG:32615",
        resampling=rasterio.enums.Resampling.bilinear,
    )  # fmt: skip
    assert_allclose(result.red[0], expected, rtol=0, atol=0.51)
    assert (result.red[0, 30:60, 30:60] == 0).all()


@pytest.mark.parametrize("method", ["bilinear", "average"])
def test_resampled_results_do_not_depend_on_the_tile(tmp_path, archive, method):
    area = {**jobs.ALBERS, "resolution": 70}
    composite = {"periods": [["06-01", "08-15"]], "resampling": method}
    small, large = (
        build(tmp_path / str(tile), archive, area=area, composite=composite, compute={"tile": tile})
        for tile in (48, 256)
    )
    assert large.clear_count.max() > 0
    xr.testing.assert_equal(small, large)
