import json
from datetime import date, timedelta

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import cropcube
from cropcube.simulate import simulate_modis
from tests import brute_force as brute
from tests import jobs
from tests.jobs import REGION, YEAR, build, item, load, own_grid, read_items, write_items, write_job
from tests.stac_schemas import validate

SEASON = {"start": "04-01", "end": "10-31"}
MODIS = ["modis-09a1", "modis-13a1", "modis-11a2", "modis-15a2h"]
SINUSOIDAL = "+proj=sinu +R=6371007.181 +units=m"


@pytest.fixture(scope="module")
def modis(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modis")
    return simulate_modis(folder, [REGION], [YEAR], season=("06-02", "07-20"), size=300, cloud=0.3)


def test_a_cube_keeps_every_slot_and_equals_brute_force(tmp_path, archive):
    result = cropcube.run(write_job(tmp_path, archive, composite=None, cube=SEASON))
    cube = load(result.steps[0].path)
    assert_array_equal(cube.time, np.arange("2021-04-01", "2021-11-01", 8, dtype="datetime64[D]"))
    passes = brute.landsat_passes(archive, brute.Centres(cube))
    values, counts = brute.by_period(passes, brute.dates(cube, "time"))
    assert_array_equal(brute.stored(cube), values)
    assert_array_equal(cube.clear_count, counts)
    assert len(result.steps[0].empty_periods) == 27 - len(passes)


def test_a_composite_of_the_cube_equals_one_of_the_scenes(tmp_path, archive):
    periods = [["04-01", "06-27"], ["06-28", "10-31"]]  # on the edges of the slots
    direct = build(tmp_path / "a", archive, composite={"periods": periods})
    tables = {"cube": SEASON | {"fill_gaps": 3}, "compute": {"tile": 128}}
    stored = build(
        tmp_path / "b", archive, composite={"periods": periods, "source": "cube"}, **tables
    )
    assert load(tmp_path / "b/out/2021/cube.zarr").filled.any()
    xr.testing.assert_equal(direct, stored)
    again = write_job(tmp_path / "b", archive, composite={"source": "cube"}, **tables)
    assert [step.computed for step in cropcube.run(again).steps] == [0, 4]


def modis_layer(items, where, product, key, qa_key, is_clear, slots):
    """One MODIS band by slot, masked by the rules in the products' user guides."""
    layer = np.full((len(slots), *where.x.shape), np.nan)
    for found in (each for each in items if each["id"].startswith(product)):
        values = brute.sample(found["assets"][key]["href"], where, -99_999)
        clear = is_clear(values, brute.sample(found["assets"][qa_key]["href"], where, -1))
        layer[slots.index(found["properties"]["start_datetime"][:10])][clear] = values[clear]
    return layer


RULES = {
    "nir": (
        "MOD09A1",
        "sur_refl_b02",
        "sur_refl_state_500m",
        lambda v, q: (v >= -100) & (v <= 16000) & np.isin(q & 3, (0, 3)) & (q & 0x1604 == 0),
    ),
    "ndvi": (
        "MOD13A1",
        "500m_16_days_NDVI",
        "500m_16_days_pixel_reliability",
        lambda v, q: (v >= -2000) & np.isin(q, (0, 1)),
    ),
    "lst_night": ("MYD11A2", "LST_Night_1km", "QC_Night", lambda v, q: (v >= 7500) & (q & 3 < 2)),
    "lai": (
        "MCD15A2H",
        "Lai_500m",
        "FparLai_QC",
        lambda v, q: (v >= 0) & (v <= 100) & np.isin(q >> 3 & 3, (0, 3)) & (q >> 5 < 4),
    ),
}


@pytest.mark.parametrize("crs", [SINUSOIDAL, "EPSG:5070"])
def test_four_modis_products_share_one_grid_and_time_axis(tmp_path, modis, shared, crs):
    items = [each for each in read_items(modis) if not each["id"].startswith("MOD09A1.A2021169")]
    area, span = {"bbox": list(REGION.bbox), "crs": crs}, {"start": "06-02", "end": "07-27"}
    tables = {"area": area, "composite": None, "cube": span | {"products": MODIS}}
    cube = build(tmp_path, write_items(tmp_path, items), **tables)
    slots = [str(date(YEAR, 6, 2) + timedelta(8 * n)) for n in range(7)]
    assert [first for first, _ in brute.dates(cube, "time")] == slots
    middle = cube.isel(x=slice(100, -100), y=slice(100, -100))
    for band, rule in RULES.items():
        expected = modis_layer(items, brute.Centres(middle), *rule, slots)
        assert 0.2 < np.isfinite(expected).mean() < 0.95
        assert_array_equal(brute.stored(middle, [band])[:, 0], expected)
    published = json.loads(next(tmp_path.glob("out/stac/cubes/test-*")).read_text())
    validate(published, shared)
    assert "modis-09a1 2021-06-18/2021-06-25" in published["properties"]["cropcube:empty_periods"]


def test_gap_filling_gives_a_16_day_product_the_mean_of_its_neighbours(tmp_path, modis):
    cube = {"start": "06-10", "end": "07-19", "products": ["modis-13a1"], "fill_gaps": 1}
    result = build(
        tmp_path, modis, True, area={"bbox": list(REGION.bbox)}, composite=None, cube=cube
    )
    before, gap, after = result.ndvi.values[:3]
    assert_allclose(gap, (before + after) / 2, atol=5.1e-5)
    assert_array_equal(result.filled[1], np.isfinite(before + after))
    assert result.filled[1].any() and not result.filled[0].any()
    assert not result.clear_count[1].any()


def test_bands_of_the_same_name_take_their_products_name(tmp_path, archive, modis):
    products = [
        {"product": "landsat", "bands": ["red"]},
        {"product": "modis-09a1", "catalog": modis},
    ]
    cube = build(tmp_path, archive, True, composite=None, cube=SEASON | {"products": products})
    assert {"landsat_red", "modis_09a1_red", "nir2", "landsat_clear_count"} <= set(cube)
    assert 0 < cube.modis_09a1_red.mean() < 0.3


def test_a_modis_period_counts_in_the_month_of_its_first_day(tmp_path):
    layers = {"500m_16_days_NDVI": np.int16([[5000]]), "500m_16_days_EVI": np.int16([[1]])}
    layers["500m_16_days_pixel_reliability"] = np.int8([[0]])
    days = {"start_datetime": "2021-02-18T00:00:00Z", "end_datetime": "2021-03-05T23:59:59Z"}
    found = item(tmp_path, "MOD13A1.A2021049.h11v04.061", layers, {"datetime": None, **days})
    tables = {"area": own_grid((1, 1)), "imagery": {"product": "modis-13a1"}}
    periods = {"periods": [["02-01", "02-28"], ["03-01", "03-31"]]}
    result = build(tmp_path, write_items(tmp_path, [found]), True, composite=periods, **tables)
    assert_allclose(result.ndvi.values.ravel(), [0.5, np.nan])


def test_a_profile_in_the_job_file_reads_a_new_sensor(tmp_path):
    layers = {"B3": np.int16([[-50, 1200, -9999, 700]]), "mask": np.uint8([[0, 0, 0, 2]])}
    found = item(tmp_path, "a", layers, {"datetime": "2021-07-01T17:00:00Z"})
    band = {"assets": "B3", "dtype": "int16", "scale": 1e-4, "fill": -9999, "quality": "q"}
    rule = {"assets": "mask", "dtype": "uint8", "unset_bits": [1]}
    products = {"survey": {"resolution": 30, "bands": {"red": band}, "qualities": {"q": rule}}}
    tables = {"area": own_grid((1, 4)), "imagery": {"product": "survey"}, "products": products}
    result = build(tmp_path, write_items(tmp_path, [found]), True, **tables)
    assert_allclose(result.red[1, 0], [-0.005, 0.12, np.nan, np.nan])


def test_open_cube_is_lazy_masked_and_in_reflectance(archive):
    days = {"start": "2021-04-01", "end": date(2021, 10, 31)}
    cube = cropcube.open_cube(archive, **days, **jobs.ALBERS, indices=["ndvi"], chunk=128)
    assert cube.dims == ("time", "band", "y", "x") and cube.chunks[2] == (128, 72)
    assert cube.odc.crs.epsg == 5070
    passes = brute.landsat_passes(archive, brute.Centres(cube))
    assert list(cube.time.values.astype("datetime64[D]").astype(str)) == list(passes)
    expected = np.array(list(passes.values())) * 2.75e-5 - 0.2
    cube = cube.compute()
    assert_allclose(cube[:, :6], expected, rtol=0, atol=1e-7)
    red, nir = cube.sel(band="red"), cube.sel(band="nir")
    assert_allclose(cube.sel(band="ndvi"), (nir - red) / (nir + red), rtol=1e-6)


def test_open_cube_takes_modis_on_its_own_grid_and_runs_on_a_cluster(modis):
    days = {"start": "2021-06-02", "end": "2021-07-27"}
    cube = cropcube.open_cube(
        modis, **days, product="modis-15a2h", bbox=REGION.bbox, crs=SINUSOIDAL
    )
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(n_workers=1, processes=False, **local) as cluster, Client(cluster):
        lai = cube.sel(band="lai").values
    slots = list(cube.time.values.astype("datetime64[D]").astype(str))
    expected = modis_layer(read_items(modis), brute.Centres(cube), *RULES["lai"], slots) / 10
    inside = np.isfinite(lai).any(axis=0)
    assert 0.3 < inside.mean() < 0.7  # the box is a parallelogram on this grid
    assert_allclose(lai[:, inside], expected[:, inside], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": "2021-12-01"}, "after the end"),
        ({"start": "1 May"}, "not a date"),
        ({"band": ["red"]}, "unknown key 'band'"),
        ({"bands": ["red"], "indices": ["ndvi"]}, "needs the band nir"),
        ({"start": "2020-01-01", "end": "2020-12-31"}, "no scenes"),
    ],
)
def test_open_cube_names_a_mistake(archive, options, cause):
    with pytest.raises(cropcube.InputError, match=cause):
        cropcube.open_cube(
            archive, **{"start": "2021-04-01", "end": "2021-10-31", **jobs.ALBERS, **options}
        )
