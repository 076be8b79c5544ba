import json
from datetime import datetime

import numpy as np
import pystac
import pytest
import rasterio
import shapely
from pyproj import Transformer
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_geom
from shapely.geometry import shape

from cropcube.simulate import Region, simulate_landsat, simulate_modis, write_labels

IOWA = Region("iowa", -93.9, 42.1, 200)
HEIHE = Region("heihe", 127.3, 49.5, 120, field_size=300, season_shift=15)
CORN, SOYBEAN, WATER = 1, 5, 111


def items_of(catalog):
    return json.loads(catalog.read_text())["features"]


def path_of(catalog, item, key):
    return catalog.parent / item["assets"][key]["href"]


def warped(path, region=IOWA, crs="EPSG:5070"):
    west, _, _, north = region.bounds(crs)
    transform = rasterio.Affine(30, 0, west, 0, -30, north)
    grid = {"crs": crs, "transform": transform, "width": region.size, "height": region.size}
    with rasterio.open(path) as source, WarpedVRT(source, **grid, tolerance=1e-6) as view:
        return view.read(1)


@pytest.fixture(scope="module")
def landsat(tmp_path_factory):
    return simulate_landsat(tmp_path_factory.mktemp("landsat"), [IOWA], [2021], passes=6, block=128)


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return write_labels(tmp_path_factory.mktemp("labels") / "cdl.tif", IOWA, 2021)


def test_landsat_files_are_like_the_real_ones(landsat):
    items = items_of(landsat)
    assert len({item["id"] for item in items}) == 12
    assert {item["properties"]["proj:epsg"] for item in items} == {32614, 32615}
    assert {item["properties"]["platform"] for item in items} == {"landsat-8", "landsat-9"}
    for item in items:
        assert pystac.Item.from_dict(item).properties["cropcube:simulated"] is True
        for key, nodata in (("red", 0), ("qa_pixel", None)):
            with rasterio.open(path_of(landsat, item, key)) as file:
                assert (file.dtypes, file.nodata) == (("uint16",), nodata)
                assert file.block_shapes == [(128, 128)]
                assert file.tags() == {"AREA_OR_POINT": "Point", "CROPCUBE_SIMULATED": "true"}
                structure = {"LAYOUT": "COG", "COMPRESSION": "DEFLATE", "PREDICTOR": "2"}
                assert structure.items() <= file.tags(ns="IMAGE_STRUCTURE").items()
                assert list(file.transform)[:6] == item["properties"]["proj:transform"]
                assert list(file.shape) == item["properties"]["proj:shape"]
                assert (file.transform.c % 30, file.transform.f % 30) == (15, 15)


def test_footprints_hold_exactly_the_pixels_with_data(landsat):
    for item in items_of(landsat)[:4]:
        with rasterio.open(path_of(landsat, item, "red")) as file:
            has_data = file.read(1).ravel() > 0
            x, y = file.xy(*np.indices(file.shape).reshape(2, -1))
            footprint = shape(transform_geom("EPSG:4326", file.crs, item["geometry"]))
        with rasterio.open(path_of(landsat, item, "qa_pixel")) as file:
            assert np.array_equal(file.read(1).ravel() != 1, has_data)
        assert 0.5 < has_data.mean() < 0.95
        assert (shapely.contains_xy(footprint, x, y) == has_data).mean() > 0.9999


def test_rows_of_a_pass_overlap_and_differ_slightly(landsat):
    north, south = items_of(landsat)[:2]
    times = [datetime.fromisoformat(item["properties"]["datetime"]) for item in (north, south)]
    assert (times[1] - times[0]).total_seconds() == 24
    first, second = (warped(path_of(landsat, item, "red")).astype(int) for item in (north, south))
    both = (first > 0) & (second > 0)
    assert 0.05 < both.mean() < 0.3
    assert 0 < np.abs(first - second)[both].min() <= np.abs(first - second)[both].max() < 100


@pytest.mark.parametrize(("region", "crs"), [(IOWA, "EPSG:5070"), (HEIHE, "EPSG:10594")])
def test_every_pass_and_the_labels_cover_the_bounds_and_the_bbox(tmp_path, region, crs):
    catalog = simulate_landsat(tmp_path, [region], [2020], passes=2, rows=3)
    items = items_of(catalog)
    for rows in (items[:3], items[3:]):
        assert np.max([warped(path_of(catalog, i, "red"), region, crs) for i in rows], 0).all()
        swath = shapely.union_all([shape(item["geometry"]) for item in rows])
        assert swath.contains(shapely.box(*region.bbox))
    assert warped(write_labels(tmp_path / "labels.tif", region, 2020), region, crs).all()
    assert [edge % 30 for edge in region.bounds(crs)] == [15] * 4


@pytest.mark.parametrize("cloud", [0, 0.5, 1])
def test_the_flagged_share_is_the_one_asked_for(tmp_path, cloud):
    catalog = simulate_landsat(tmp_path, [IOWA], [2021], passes=6, rows=1, cloud=cloud)
    qa = np.array([warped(path_of(catalog, item, "qa_pixel")) for item in items_of(catalog)])
    assert (qa & 0b111111 != 0).mean() == pytest.approx(cloud, abs=0.07 if cloud == 0.5 else 0)


def test_the_same_settings_give_the_same_bytes_whatever_else_is_simulated(landsat, tmp_path):
    again = simulate_landsat(tmp_path, [HEIHE, IOWA], [2021], passes=6, block=128)
    for item in items_of(landsat):
        assert item in items_of(again)
        ours, theirs = (path_of(catalog, item, "nir08") for catalog in (landsat, again))
        assert ours.read_bytes() == theirs.read_bytes()


def test_both_zones_and_the_labels_show_the_same_fields(tmp_path, labels):
    catalog = simulate_landsat(
        tmp_path, [IOWA], [2021], passes=2, season=("08-05", "08-06"), cloud=0, rows=1
    )
    one, other = (warped(path_of(catalog, item, "swir16")) for item in items_of(catalog))
    assert np.corrcoef(one.ravel(), other.ravel())[0, 1] > 0.9
    codes = warped(labels)
    for swir in (one, other):
        says_soybean = swir > (swir[codes == CORN].mean() + swir[codes == SOYBEAN].mean()) / 2
        agreement = (says_soybean == (codes == SOYBEAN))[np.isin(codes, (CORN, SOYBEAN))].mean()
        assert 0.75 < agreement < 0.99


def test_crops_rotate_and_the_land_stays(labels, tmp_path):
    before, after = warped(labels), warped(write_labels(tmp_path / "next.tif", IOWA, 2022))
    assert (after[before == CORN] == SOYBEAN).mean() > 0.5
    assert np.array_equal(before == WATER, after == WATER)


def test_modis_lies_on_the_sinusoidal_lattice_and_splits_at_tile_edges(tmp_path):
    on_edge = Region("edge", -89.0, 40.0, 200)
    catalog = simulate_modis(tmp_path, [on_edge], [2021], season=("07-12", "07-12"))
    items = {item["id"].rsplit(".", 1)[0]: item for item in items_of(catalog)}
    assert set(items) == {
        f"{product}.A2021193.h11v{v}.061"
        for product in ("MOD09A1", "MOD13A1", "MYD11A2", "MCD15A2H")
        for v in ("04", "05")
    }
    for name, item in items.items():
        assert pystac.Item.from_dict(item).datetime is None
        pixel = 926.6254331 if "11A2" in name else 463.3127165
        for key, asset in item["assets"].items():
            with rasterio.open(path_of(catalog, item, key)) as file:
                assert file.dtypes[0] == asset["raster:bands"][0]["data_type"]
                assert file.res == pytest.approx((pixel, pixel))
                offsets = np.array([file.bounds.left + 20015109.354, file.bounds.top]) / pixel
                assert offsets == pytest.approx(offsets.round(), abs=1e-4)


def test_modis_sees_what_landsat_sees(tmp_path):
    settings = {"season": ("06-18", "06-25"), "cloud": 0}
    fine = simulate_landsat(tmp_path / "landsat", [IOWA], [2021], passes=1, rows=1, **settings)
    coarse = simulate_modis(
        tmp_path / "modis", [IOWA], [2021], products=["09A1"], size=60, **settings
    )
    with (
        rasterio.open(path_of(fine, items_of(fine)[0], "nir08")) as landsat,
        rasterio.open(path_of(coarse, items_of(coarse)[0], "sur_refl_b02")) as modis,
    ):
        stored = landsat.read(1)
        x, y = landsat.xy(*np.nonzero(stored))
        x, y = Transformer.from_crs(landsat.crs, modis.crs, always_xy=True).transform(x, y)
        seen = modis.read(1) * 1e-4
        cells = np.ravel_multi_index(rasterio.transform.rowcol(modis.transform, x, y), seen.shape)
    counts = np.bincount(cells)
    whole = np.flatnonzero(counts > 220)
    means = np.bincount(cells, stored[stored > 0] * 2.75e-5 - 0.2)[whole] / counts[whole]
    assert np.corrcoef(means, seen.ravel()[whole])[0, 1] > 0.85
    assert means.mean() == pytest.approx(seen.ravel()[whole].mean(), rel=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cloud": 30}, "between 0 and 1"),
        ({"season": ("10-01", "04-01")}, "before it starts"),
        ({"passes": 400}, "1 to 214 passes"),
        ({"zones": 3}, "zones must be 1 or 2"),
    ],
)
def test_impossible_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        simulate_landsat(tmp_path, [IOWA], [2021], **settings)
