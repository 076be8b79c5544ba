"""Real Landsat, MODIS and CDL files against rasterio and NumPy."""

import csv
import gzip
from datetime import date, timedelta

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal

import cropcube
from cropcube.job.schema import AreaTable
from cropcube.job.sites import lay_out
from cropcube.reading.labels import Labels
from cropcube.space.grid import shape_of
from cropcube.space.windows import Window
from cropcube_models.classes import scheme_named
from tests import brute_force as brute
from tests import jobs
from tests.jobs import CORNER, build, landsat_item, own_grid, write_items, write_raster

YEAR_ROUND = {"periods": [["01-01", "12-31"]]}


def extent(path, resolution=None):
    with rasterio.open(path) as file:
        return {
            "crs": file.crs.to_string(),
            "bounds": list(file.bounds),
            "resolution": resolution or file.res[0],
        }


def item_of(id, files, properties):
    with rasterio.open(next(iter(files.values()))) as file:
        west, south, east, north = rasterio.warp.transform_bounds(file.crs, 4326, *file.bounds)
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    assets = {key: {"href": str(path)} for key, path in files.items()}
    return {
        "type": "Feature",
        "id": id,
        "geometry": geometry,
        "properties": properties,
        "assets": assets,
    }


@pytest.mark.parametrize(
    "scene",
    [
        "LT05_L2SP_090084_19980308_20200909_02_T1",
        "LE07_L2SP_090084_20210331_20210426_02_T1",
        "LC08_L2SP_098084_20210503_20210508_02_T1",
        "LC08_L2SP_008059_20191201_20200825_02_T1",
        "LC08_L2SP_017036_20130419_20200913_02_T2",
    ],
)
def test_a_folder_of_usgs_scenes(tmp_path, shared, scene):
    folder = shared / "data/landsat/scenes"
    qa_file = next(folder.rglob(f"{scene}_QA_PIXEL.TIF"))
    tables = {"area": extent(qa_file), "years": [int(scene[17:21])], "composite": YEAR_ROUND}
    result = build(tmp_path, folder, True, imagery={"tiers": scene[-2:]}, **tables)
    where = brute.Centres(result)
    clear = brute.sample(qa_file, where, 1) & 0b111111 == 0
    numbers = (2, 3, 4, 5, 6, 7) if scene.startswith("LC") else (1, 2, 3, 4, 5, 7)
    for band, number in zip(jobs.KEYS, numbers, strict=True):
        stored = brute.sample(qa_file.with_name(f"{scene}_SR_B{number}.TIF"), where, 0)
        expected = np.where(clear & (stored > 0), stored * 2.75e-5 - 0.2, np.nan)
        assert_allclose(result[band][0], expected, rtol=0, atol=1e-9)
    assert clear.any() or scene.endswith("T2")  # that one is all cloud


def test_a_field_in_kansas_where_qa_is_zero_outside_it(tmp_path, shared):
    folder, items, stack = shared / "data/landsat/kansas-field-series", [], {}
    for red in sorted(folder.glob("*_red.tif")):
        day, qa = (
            date.fromisoformat(red.name[8:16]),
            red.with_name(red.name.replace("red", "qa_pixel")),
        )
        items.append(
            item_of(red.stem, {"red": red, "qa_pixel": qa}, {"datetime": f"{day}T17:00:00Z"})
        )
        stack[str(day)] = red, qa
    year = int(max(stack)[:4]) - 1
    tables = {
        "area": extent(red),
        "years": [year],
        "imagery": {"bands": "red"},
        "composite": YEAR_ROUND,
    }
    result = build(tmp_path, write_items(tmp_path, items), **tables)
    where = brute.Centres(result)
    sampled = {
        day: [brute.sample(file, where, 0) for file in files] for day, files in stack.items()
    }
    passes = {
        day: np.where((qa & 63 == 0) & (red > 0), red, np.nan)[None]
        for day, (red, qa) in sampled.items()
    }
    values, counts = brute.by_period(passes, brute.dates(result))
    assert counts.max() > 2 and counts.min() == 0
    assert_allclose(brute.stored(result, ["red"]), values, rtol=0, atol=0.5)
    assert_array_equal(result.clear_count, counts)


def test_every_qa_value_of_forty_years_in_alaska(tmp_path, shared):
    with gzip.open(shared / "data/landsat/alaska-pixel-series.csv.gz", "rt") as file:
        rows = [
            (r["QA_PIXEL"], r["SR_B4"])
            for r in csv.DictReader(file)
            if r["QA_PIXEL"] and r["SR_B4"]
        ]
    qa, values = np.array(rows[: len(rows) // 300 * 300], float).astype(int).T.reshape(2, -1, 300)
    items = write_items(tmp_path, [landsat_item(tmp_path, "2021-07-01", values, qa)])
    result = build(tmp_path, items, area=own_grid(qa.shape), composite=YEAR_ROUND)
    assert len(np.unique(qa)) > 20
    assert_array_equal(result.red[0], np.where((qa & 63 == 0) & (qa != 0), values, 0))


def test_a_year_of_modis_ndvi_on_its_own_grid(tmp_path, shared):
    files, items = sorted((shared / "data/modis/MOD13A1_NDVI_2016").glob("*.tif")), []
    for file in files:
        day = date(2016, 1, 1) + timedelta(int(file.stem[-3:]) - 1)
        items.append(item_of(file.stem, {"ndvi": file}, {"datetime": f"{day}T12:00:00Z"}))
    band = {"assets": "ndvi", "dtype": "int16", "scale": 1e-4, "fill": 32767}
    products = {"cut": {"resolution": 463.3127, "bands": {"ndvi": band}}}
    tables = {
        "area": extent(files[0]),
        "years": [2016],
        "imagery": {"product": "cut"},
        "composite": None,
    }
    cube = {"start": "01-01", "end": "12-31", "step": 16}
    catalog, odd = write_items(tmp_path, items), files[21:]  # saved already scaled, as floats
    with pytest.raises(cropcube.InputError, match=f"{odd[0].name} holds float32"):
        build(tmp_path, catalog, products=products, cube=cube, **tables)
    tables["imagery"]["exclude"] = [file.stem for file in odd]
    result = build(tmp_path, catalog, True, products=products, cube=cube, **tables)
    assert result.ndvi[21:].isnull().all()
    for values, file in zip(result.ndvi[:21], files[:21], strict=True):
        with rasterio.open(file) as source:
            assert_allclose(values, (source.read(1, masked=True) * 1e-4).filled(np.nan), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "year"), [("CDL_2014_17105.tif", 2014), ("2021_30m_cdls.tif", 2021)]
)
def test_cdl_as_a_product_and_as_labels_in_utm(tmp_path, shared, name, year):
    path = shared / "data/cdl" / name
    with rasterio.open(path) as file:
        bbox = rasterio.warp.transform_bounds(file.crs, 4326, *file.bounds)
    area = {
        "bbox": [bbox[0] + 0.1, bbox[1] + 0.1, bbox[0] + 0.2, bbox[1] + 0.2],
        "crs": "EPSG:32615",
    }
    tables = {"area": area, "years": [year], "imagery": {"product": "cdl"}, "composite": YEAR_ROUND}
    result = build(tmp_path, path, **tables)
    codes = brute.sample(path, brute.Centres(result), 0)
    assert_array_equal(result.cropland[0, 128:-128, 128:-128], codes[128:-128, 128:-128])

    grid = lay_out(AreaTable(**area), 30).grid
    labels = Labels.from_files([str(path)], grid, scheme_named("cdl-corn-soy"))
    expected = np.select([np.isin(codes, (0, 81)), codes == 1, codes == 5], [0, 1, 2], 3)
    assert_array_equal(labels.read(Window.whole(shape_of(grid))), expected)
    assert {1, 3} <= set(np.unique(expected))


def test_ten_metre_labels_take_the_commonest_class(tmp_path):
    codes = np.random.default_rng(0).choice(np.uint8([1, 5, 24, 176]), (90, 90))
    path = write_raster(
        tmp_path / "2024_10m_cdls.tif", codes, transform=CORNER @ CORNER.scale(1 / 3)
    )
    grid = lay_out(AreaTable(**own_grid((30, 30))), 30).grid
    found = Labels.from_files([str(path)], grid, scheme_named("cdl-corn-soy")).read(
        Window(0, 0, 30, 30)
    )
    squares = codes.reshape(30, 3, 30, 3)
    votes = [np.isin(squares, group).sum((1, 3)) for group in ([1], [5], [24, 176])]
    assert_array_equal(found, np.argmax(votes, axis=0) + 1)
