"""Histograms against numpy.histogram on whole files, with shapely for zones and masks."""

import json

import numpy as np
import pyarrow.parquet as pq
import pyproj
import pytest
import rasterio
import shapely
import tifffile
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

import cropcube
from cropcube.cli.tables.histograms import show_histograms
from cropcube.histograms.bins import Bins, zone_runs
from cropcube.histograms.plan import plan_histograms
from cropcube.job.load import load_job
from cropcube.reading.keys import to_keys
from cropcube.simulate import Region, simulate_modis
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube.store.cog import MapTags
from cropcube_catalog.products import product_named
from cropcube_models.classes import SCHEMES
from tests import jobs, stac_schemas
from tests.counties import (
    CORNER,
    PIXEL,
    SINUSOIDAL,
    counted,
    ndvi_items,
    write_job,
    write_polygons,
)

BANDS = {  # the asset, fill or valid range, scale, and the rule for a clear pixel
    "09A1": {
        name: (f"sur_refl_b0{n}", (-100, 16000), 1e-4, "sur_refl_state_500m")
        for n, name in enumerate(["red", "nir", "blue", "green", "nir2", "swir1", "swir2"], 1)
    },
    "13A1": {
        name: (
            f"500m_16_days_{name.upper()}",
            (-2000, 10000),
            1e-4,
            "500m_16_days_pixel_reliability",
        )
        for name in ("ndvi", "evi")
    },
    "11A2": {
        f"lst_{t.lower()}": (f"LST_{t}_1km", (7500, 65535), 0.02, f"QC_{t}")
        for t in ("Day", "Night")
    },
    "15A2H": {
        "lai": ("Lai_500m", (0, 100), 0.1, "FparLai_QC"),
        "fpar": ("Fpar_500m", (0, 100), 0.01, "FparLai_QC"),
    },
}
CLEAR = {
    "09A1": lambda qa: np.isin(qa & 0b1011000000111, (0, 3)),
    "13A1": lambda qa: np.isin(qa, (0, 1)),
    "11A2": lambda qa: qa & 3 < 2,
    "15A2H": lambda qa: np.isin(qa >> 3 & 3, (0, 3)) & (qa >> 5 < 4),
}
SEASON = {"start": 177, "end": 201}  # the last step falls between two 16-day items
YEAR = 2020  # a leap year
LEFT, RIGHT = shapely.box(0, 0, 4.5, 10), shapely.box(4.5, 0, 10, 10)


@pytest.fixture(scope="module")
def modis(tmp_path_factory):
    """Four products across the edge between two MODIS tiles, and 12 irregular zones."""
    folder = tmp_path_factory.mktemp("modis")
    region = Region("edge", -70 / np.cos(np.radians(42)), 42, 1)
    items = simulate_modis(folder, [region], [YEAR], season=("06-20", "07-28"), size=60, lean=True)
    x, y = pyproj.Transformer.from_crs(4326, SINUSOIDAL, always_xy=True).transform(region.lon, 42)
    square = shapely.Point(x, y).buffer(25 * PIXEL, cap_style="square")
    seeds = np.random.default_rng(1).uniform(square.bounds[:2], square.bounds[2:], (12, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.MultiPoint(seeds)))
    zones = {f"{n:03d}": cell.intersection(square) for n, cell in enumerate(cells)}
    write_polygons(folder / "zones.gpkg", zones, at=Affine.identity())
    return items, zones


def brute_force(items, zones, edges):
    west, south, east, north = np.rint(np.array(shapely.total_bounds([*zones.values()])) / PIXEL)
    x, y = (
        np.array(np.meshgrid(np.arange(west - 1, east + 1), np.arange(south - 1, north + 1))) + 0.5
    ) * PIXEL

    def sample(item, key):
        with rasterio.open(item["assets"][key]["href"]) as source:
            cols, rows = np.floor(~source.transform @ (x, y)).astype(int)
            inside = (cols >= 0) & (cols < source.width) & (rows >= 0) & (rows < source.height)
            return source.read(1)[rows * inside, cols * inside].astype(int), inside

    counts = {}
    for product, bands in BANDS.items():
        for band, (key, (low, high), scale, quality) in bands.items():
            by_day = {day: np.full(x.shape, np.nan) for day in range(169, 217, 8)}
            for item in (item for item in jobs.read_items(items) if product in item["id"]):
                (values, inside), (qa, _) = sample(item, key), sample(item, quality)
                clear = inside & CLEAR[product](qa) & (values >= low) & (values <= high)
                by_day[int(item["id"].split(".")[1][-3:])][clear] = values[clear]
            series = np.array(list(by_day.values()))
            steps = series[1:-1]
            if product == "13A1":
                between = np.floor((series[:-2] + series[2:]) / 2 + 0.5)
                steps = np.where(np.isnan(steps), between, steps)
            counts[band] = [
                [np.histogram(step[inside] * scale, edges.sel(band=band))[0] for step in steps]
                for inside in (shapely.contains_xy(zone, x, y) for zone in zones.values())
            ]
    return np.stack(list(counts.values()), axis=1), list(counts)


def modis_job(folder, items, histograms=(), **tables):
    area = {"boundary": items.with_name("zones.gpkg"), "zone_field": "code"}
    tables = {"area": area, "years": [YEAR], "histograms": SEASON | dict(histograms), **tables}
    return jobs.write_job(folder, items, composite=None, **tables)


@pytest.mark.parametrize("tile", [16, 48, 1024])
def test_counts_equal_numpy_at_any_tile_size(tmp_path, modis, tile):
    store = counted(modis_job(tmp_path, modis[0], compute={"tile": tile}))
    expected, bands = brute_force(*modis, store.bin_edges)
    assert store.histogram.dims == ("zone", "year", "band", "time", "bin")
    assert store.band.values.tolist() == bands and len(bands) == 13
    assert store.zone.values.tolist() == list(modis[1])
    assert store.time.values.tolist() == [177, 185, 193, 201]
    assert expected.sum(axis=(0, 3)).all()
    np.testing.assert_array_equal(store.histogram[:, 0], expected)
    # An item of 16 days reaches into the next step, and a filled step needs the item after it.
    assert store.lookahead.values.tolist() == [0] * 7 + [2, 2] + [0] * 4
    assert store.simulated and store.crop_hectares.isnull().all()


def test_a_stored_cube_gives_the_same_counts(tmp_path, modis):
    items, zones = modis
    area = {"boundary": items.with_name("zones.gpkg"), "zone_field": "code", "crs": SINUSOIDAL}
    cube = {"start": "06-20", "end": "07-31", "products": [f"modis-{name}" for name in BANDS]}
    store = counted(modis_job(tmp_path, items, {"source": "cube"}, area=area, cube=cube))
    expected, _ = brute_force(items, zones, store.bin_edges)
    np.testing.assert_array_equal(store.histogram[:, 0], expected)


@pytest.mark.parametrize(
    "halves",
    [
        (LEFT, RIGHT),
        (shapely.box(0, 0, 10, 4.5), shapely.box(0, 4.5, 10, 10)),
        (
            shapely.Polygon([(0, 0), (10, 10), (0, 10)]),
            shapely.Polygon([(0, 0), (10, 0), (10, 10)]),
        ),
        (shapely.box(0, 0, 7, 10), shapely.box(3, 0, 10, 10)),  # drawn overlapping
    ],
)
def test_centres_on_a_border_count_once_and_a_speck_keeps_its_row(tmp_path, halves):
    zones = {"a": halves[0], "b": halves[1], "speck": shapely.box(2.6, 6.6, 2.9, 6.9)}
    shift = Affine.translation(11, 11)  # so that tiles of 16 cut through them
    ndvi_items(tmp_path, np.full((32, 32), 5000))
    found = []
    for tile in (16, 1024):
        job = write_job(tmp_path, zones, at=CORNER @ shift, compute={"tile": tile})
        result = cropcube.run(job).histograms
        found.append(jobs.load(result.path).histogram.sum(["year", "band", "time", "bin"]).values)
        assert result.empty_zones == {"2021": ["speck"]}
    assert found[0].tolist() == found[1].tolist()
    assert found[0].sum() == 100 and found[0][:2].min() >= 30 and found[0][2] == 0


def test_a_city_drawn_over_its_county_keeps_its_pixels(tmp_path):
    ndvi_items(tmp_path, np.full((10, 10), 5000))
    store = counted(write_job(tmp_path, {"a": shapely.box(2, 2, 4, 4), "b": LEFT.union(RIGHT)}))
    assert store.pixels[:, 0].values.tolist() == [4, 96]


@given(
    st.lists(st.integers(-2000, 10000), min_size=1, max_size=200),
    st.sampled_from([(-0.2, 1.0), (0.0, 0.8), (0.25, 0.3)]),
    st.integers(2, 250),
)
def test_bins_are_numpys_even_on_their_edges(values, ends, count):
    band = product_named("modis-13a1").bands["ndvi"]
    bins = Bins(band, *ends, count)
    values = np.array([*values, *np.rint(bins.edges * 1e4)], np.int16)
    counts = np.zeros((1, count + 2), np.uint32)
    bins.add(to_keys(values, band), zone_runs(np.ones(len(values), np.int32)), counts)
    assert counts[0, :count].tolist() == np.histogram(values * 1e-4, bins.edges)[0].tolist()
    assert counts.sum() == len(values)


def test_a_missing_step_keeps_its_place_and_values_beyond_the_bins_are_reported(tmp_path):
    values = np.full((10, 10), 5000)
    values[0] = 9000
    ndvi_items(tmp_path, values, days=(177, 209))
    settings = {"end": 209, "ranges": {"NDVI": [0, 0.8]}}
    result = cropcube.run(write_job(tmp_path, {"a": LEFT.union(RIGHT)}, settings))
    totals = jobs.load(result.histograms.path).histogram.sum("bin")
    assert totals.values.ravel().tolist() == [90, 0, 90]
    assert result.histograms.empty_steps == {"2021": {"ndvi": [193]}}
    assert result.steps[0].empty_periods == ["modis-13a1 2021-07-12/2021-07-27"]
    assert result.histograms.outside == {"ndvi": pytest.approx(0.1)}


def test_a_season_may_start_in_the_year_before(tmp_path):
    ndvi_items(tmp_path, np.full((10, 10), 5000), days=(-12, 1))  # day 353 of the year before
    store = counted(write_job(tmp_path, {"a": LEFT}, {"start": "prev 12-16", "end": "01-10"}))
    assert store.time.values.tolist() == [-15, 1]
    assert (store.histogram.sum("bin") == store.pixels).all()


def fields(folder, name="mask.tif", crop=5, **more):
    """Ten samples along a pixel. The crop fills column 0, 60% of column 1 and 30% of column 2."""
    codes = np.full((100, 100), 2, np.uint8)
    codes[:, :16] = codes[:, 20:23] = crop
    return jobs.write_raster(folder / name, codes, SINUSOIDAL, CORNER @ Affine.scale(0.1), **more)


def true_hectares(pixels):
    lonlat = pyproj.Transformer.from_crs(SINUSOIDAL, 4326, always_xy=True).transform
    ring = lonlat(*CORNER @ shapely.get_coordinates(pixels.segmentize(0.5)).T)
    return abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*ring)[0]) / 1e4


@pytest.mark.parametrize(("share", "columns"), [(0.5, 2), (0.25, 3), (0.7, 1)])
def test_a_raster_mask_counts_pixels_by_their_share_of_the_crop(tmp_path, share, columns):
    ndvi_items(tmp_path, np.tile(np.arange(10) * 1000 + 500, (10, 1)))
    mask = {"source": fields(tmp_path), "crop": 5, "share": share}
    settings = {"mask": mask, "bins": 10, "ranges": {"ndvi": [0, 1]}}
    result = cropcube.run(write_job(tmp_path, {"a": LEFT, "b": RIGHT}, settings)).histograms
    store = jobs.load(result.path)
    assert store.histogram[0].values.ravel().tolist() == [10] * columns + [0] * (10 - columns)
    assert result.empty_zones == {"2021": ["b"]}
    expected = [true_hectares(shapely.box(0, 0, 1.9, 10)), 0]
    np.testing.assert_allclose(store.crop_hectares[:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("other", "lost", "width", "cover"),
    [
        (2, 2, 70, 0.4),  # the file ends inside the zone
        (0, 0, 70, 0.4),
        (2, 0, 100, 0.4),  # clipped, as a county's CDL is
        (2, 255, 100, 0.4),
        (0, 0, 100, 1),  # only the crop is labelled
        (255, 255, 100, 1),
    ],
)
def test_a_zone_that_the_mask_covers_in_part_has_no_area(
    tmp_path, capsys, other, lost, width, cover
):
    ndvi_items(tmp_path, np.full((10, 10), 5000))
    codes = np.full((100, 100), other, np.uint8)
    codes[:, 40:60], codes[:, 70:] = 5, lost
    at = CORNER @ Affine.scale(0.1)
    jobs.write_raster(tmp_path / "mask.tif", codes[:, :width], SINUSOIDAL, at, nodata=255)
    zones = {"a": shapely.box(0, 0, 5, 10), "b": shapely.box(5, 0, 10, 10)}
    area = true_hectares(shapely.box(4, 0, 5, 10))
    for complete in (False, True):
        mask = {"source": "mask.tif", "crop": 5, "complete": complete}
        result = cropcube.run(write_job(tmp_path, zones, {"mask": mask})).histograms
        store, is_whole = jobs.load(result.path), complete or cover == 1
        np.testing.assert_allclose(store.mask_cover[:, 0], [1, 1 if complete else cover])
        expected = [area, area if is_whole else np.nan]
        np.testing.assert_allclose(store.crop_hectares[:, 0], expected, rtol=1e-4)
        assert store.pixels[:, 0].values.tolist() == [10, 10]
        assert result.uncovered_zones == ({} if is_whole else {"2021": ["b"]})
        show_histograms(result)
        assert ("misses part of: b" in capsys.readouterr().out) != is_whole


def test_polygons_and_cropcube_maps_are_masks_too(tmp_path):
    ndvi_items(tmp_path, np.full((10, 10), 5000))
    outlines = {"x": shapely.box(0, 0, 1.625, 10), "y": shapely.box(2, 0, 2.25, 10), "z": RIGHT}
    write_polygons(tmp_path / "fields.gpkg", outlines)
    tags = {"CROPCUBE": MapTags(SCHEMES["binary"], shapely.Polygon()).to_json()}
    masks = [
        ({"source": "fields.gpkg", "where": "code <> 'z'"}, 1.875),
        (fields(tmp_path, crop=1, tags=tags), 1.9),
        ({"source": "mask.tif", "crop": "Target"}, 1.9),
    ]
    for mask, width in masks:
        store = counted(write_job(tmp_path, {"a": LEFT.union(RIGHT)}, {"mask": mask}))
        assert store.histogram.sum() == 20
        expected = true_hectares(shapely.box(0, 0, width, 10))
        assert store.crop_hectares.item() == pytest.approx(expected, rel=1e-4)


def test_cdl_comes_from_a_catalog_on_its_own_grid(tmp_path, shared):
    cdl = shared / "data" / "cdl" / "CDL_2014_17105.tif"
    with rasterio.open(cdl) as source:
        codes, at = source.read(1, window=((500, 1100), (500, 1100))), source.transform
    at @= Affine.translation(500, 500)
    properties = {"usda_cdl:type": "cropland", "datetime": "2021-01-01T00:00:00Z"}
    item = jobs.item(
        tmp_path,
        "cropland_2021_0_0_90000",
        {"cropland": codes},
        properties,
        "usda-cdl",
        "EPSG:5070",
        at,
    )
    x, y = pyproj.Transformer.from_crs(5070, SINUSOIDAL, always_xy=True).transform(*at @ (300, 300))
    corner = Affine(PIXEL, 0, (x // PIXEL - 60) * PIXEL, 0, -PIXEL, (y // PIXEL + 30) * PIXEL)
    items = ndvi_items(tmp_path, np.full((60, 120), 5000), at=corner)
    jobs.write_items(tmp_path, [*jobs.read_items(items), item])
    mask = {"source": "CDL", "catalog": items, "crop": "soybean", "complete": True}
    store = counted(
        write_job(tmp_path, {"a": shapely.box(0, 0, 120, 60)}, {"mask": mask}, at=corner)
    )
    assert store.crop_hectares.item() == pytest.approx((codes == 5).sum() * 0.09, rel=2e-3)
    rows, cols = np.nonzero(codes == 5)
    centres = pyproj.Transformer.from_crs(5070, SINUSOIDAL).transform(
        *at @ (cols + 0.5, rows + 0.5)
    )
    _, inside = np.unique(np.floor(~corner @ centres), axis=1, return_counts=True)
    assert store.pixels.item() == pytest.approx((inside >= (PIXEL / 30) ** 2 / 2).sum(), rel=0.03)
    assert not store.mask_in_season and store.mask_year.values.tolist() == [2021]
    assert store.mask_day == 365 + 60


def test_only_what_changed_is_counted_again(tmp_path):
    items = ndvi_items(tmp_path, np.full((16, 48), 5000), years=(2020, 2021))
    zones = {"a": shapely.box(0, 0, 16, 16), "b": shapely.box(20, 0, 48, 16)}

    def run(**tables):
        job = write_job(tmp_path, zones, years=[2020, 2021], compute={"tile": 16}, **tables)
        left = [stack.tiles_left for stack in cropcube.plan(job).stacks]
        computed = [step.computed for step in cropcube.run(job).steps]
        assert computed == left and cropcube.status(job).complete
        return computed

    assert run() == [3, 3]
    store = tmp_path / "out" / "histograms.zarr"
    times = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    assert run() == [0, 0]
    assert times == {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    zones["b"] = shapely.box(24, 0, 48, 16)
    assert run() == [2, 2]
    assert len(list((tmp_path / "out" / "2021" / "histogram-counts").iterdir())) == 3

    path = jobs.read_items(items)[1]["assets"]["500m_16_days_NDVI"]["href"]
    whole, before = (tmp_path / path).read_bytes(), jobs.snapshot(store)
    (tmp_path / path).write_text("<html>")
    with pytest.raises(
        cropcube.PartlyFailedError, match="3 of 6 histogram tiles failed: scene MOD"
    ):
        run()
    assert [step.failed for step in cropcube.status(tmp_path / "job.toml").steps] == [0, 3, 0]
    assert jobs.snapshot(store) == before
    (tmp_path / path).write_bytes(whole)
    assert run() == [0, 3]
    (store / "histogram" / "c" / "0" / "1" / "0" / "0" / "0").unlink()
    assert run() == [0, 0]
    assert jobs.load(store).histogram.sum(["band", "time", "bin"]).values.tolist() == [
        [256] * 2,
        [384] * 2,
    ]


def test_sites_share_one_store_and_one_valid_item(tmp_path, shared):
    ndvi_items(tmp_path, np.full((10, 10), 5000), years=(2020, 2021))
    sites = {
        "west": {
            "boundary": write_polygons(tmp_path / "w.gpkg", {"007": shapely.box(0, 0, 4, 10)}),
            "zone_field": "code",
        },
        "东": {
            "boundary": write_polygons(tmp_path / "e.gpkg", {"8": shapely.box(4, 0, 10, 10)}),
            "zone_field": "code",
            "years": [2021],
        },
    }
    job = write_job(
        tmp_path, {"": LEFT}, {"name_field": "NAME"}, area=None, sites=sites, years=[2020, 2021]
    )
    result = cropcube.run(job).histograms
    store = jobs.load(result.path)
    assert store.pixels.values.tolist() == [[40, 40], [0, 60]]
    assert store.zone_name.values.tolist() == ["县 007", "县 8"]
    assert result.empty_zones == {"2020": ["8"]}
    outlines = pq.read_table(result.outlines)
    assert outlines["zone"].to_pylist() == ["007", "8"] and b"geo" in outlines.schema.metadata
    assert shapely.contains_xy(shapely.from_wkb(outlines["geometry"]), store.lon, store.lat).all()
    item = json.loads(
        (tmp_path / "out" / "stac" / "histograms" / "test-histograms.json").read_text()
    )
    stac_schemas.validate(item, shared)
    assert item["properties"]["cube:dimensions"]["zone"]["values"] == ["007", "8"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mask": "mask.tif"}, "crop is missing"),
        ({"mask": {"source": "mask.tif", "crop": "soy"}}, "no class 'soy'"),
        ({"mask": {"source": "far.tif", "crop": 5}}, "does not cover the area"),
        ({"mask": {"source": "m{year}.tif", "crop": 5}}, "covers the area in 2021"),
        ({"mask": {"source": "mask.tif", "crop": 5, "lag": 1}}, "lag needs a mask for each year"),
        ({"mask": {"source": "zones.gpkg", "crop": 5}}, "polygons with `where`"),
        ({"mask": {"source": "mask.tif", "shares": 1}}, "did you mean 'share'"),
        ({"mask": "map"}, "makes no map of this area in 2021"),
        ({"ranges": {"evi": [0, 1]}}, "ranges names evi"),
        ({"ranges": {"ndvi": [1, 0]}}, "lowest, highest"),
        ({"start": "10-01", "end": "06-30"}, "prev 10-01"),
        ({"start": 17, "end": 33}, "no scenes"),
        ({"source": "cube"}, r"those of \[cube\]"),
        ({"name_field": "title"}, "no field 'title'"),
    ],
)
def test_mistakes_are_refused_before_any_work(tmp_path, settings, message):
    ndvi_items(tmp_path, np.full((10, 10), 5000))
    fields(tmp_path)
    jobs.write_raster(tmp_path / "far.tif", np.ones((4, 4), np.uint8), "EPSG:32633")
    with pytest.raises(cropcube.InputError, match=message):
        cropcube.run(write_job(tmp_path, {"a": LEFT}, settings))
    assert not (tmp_path / "out").exists()


def test_sites_that_overlap_are_refused(tmp_path):
    ndvi_items(tmp_path, np.full((10, 10), 5000))
    sites = {"one": {"boundary": "zones.gpkg"}, "two": {"boundary": "zones.gpkg"}}
    with pytest.raises(cropcube.InputError, match="one and two overlap"):
        cropcube.run(write_job(tmp_path, {"a": LEFT}, area=None, sites=sites))


def test_landsat_is_counted_on_the_areas_own_grid(tmp_path):
    values = np.random.default_rng(0).integers(7000, 20000, (3, 20, 20))
    days = ("2021-06-05", "2021-06-13", "2021-06-21")
    items = [jobs.landsat_item(tmp_path, day, own) for day, own in zip(days, values, strict=True)]
    histograms = {"products": {"product": "landsat", "bands": "nir"}, "step": 30}
    tables = {"area": jobs.own_grid((20, 20)), "composite": None}
    tables["histograms"] = histograms | {"start": "06-01", "end": "06-30"}
    store = counted(jobs.write_job(tmp_path, jobs.write_items(tmp_path, items), **tables))
    expected = np.histogram(np.median(values, axis=0) * 2.75e-5 - 0.2, store.bin_edges[0])[0]
    assert store.zone.values.tolist() == ["test"]
    np.testing.assert_array_equal(store.histogram.values.ravel(), expected)


def test_blocks_without_the_crop_are_not_read(tmp_path):
    items = ndvi_items(tmp_path, np.full((10, 600), 5000))
    path = jobs.read_items(items)[0]["assets"]["500m_16_days_NDVI"]["href"]
    with tifffile.TiffFile(path) as tiff, (tmp_path / path).open("r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[1])
        file.write(b"damaged")
    zones = {"a": shapely.box(0, 0, 600, 10)}
    with pytest.raises(cropcube.InputError, match="corrupt"):
        cropcube.run(write_job(tmp_path, zones))
    mask = {"source": fields(tmp_path), "crop": 5}
    assert counted(write_job(tmp_path, zones, {"mask": mask})).histogram.sum() == 20


def test_large_zones_are_counted_as_numpy_counts_them():
    rng, band = np.random.default_rng(0), product_named("modis-13a1").bands["ndvi"]
    values = rng.integers(-2000, 10001, (90, 90)).astype(np.int16)
    zones = np.repeat(rng.integers(0, 4, 8100), rng.integers(1, 12, 8100))[:8100].astype(np.int32)
    bins, counts = Bins(band, -0.2, 1.01, 7), np.ones((3, 9), np.uint32)
    bins.add(to_keys(values, band).ravel(), zone_runs(zones), counts)
    for zone, row in enumerate(counts, 1):
        expected = np.histogram(values.ravel()[zones == zone] * band.scale, bins.edges)[0]
        np.testing.assert_array_equal(row[:7] - 1, expected)


def test_tiles_start_at_the_corner_of_a_clipped_file(tmp_path, modis):
    job = load_job(modis_job(tmp_path, modis[0], compute={"tile": 16}))
    season = plan_histograms(plan_job(job, SceneList.find), SceneList.find).seasons[0]
    with rasterio.open(season.scene_lists[0].scenes[0].assets["red"].href) as file:
        _, first_row = ~season.unit.area.grid.affine @ (file.bounds.left, file.bounds.top)
    assert {(tile.top - round(first_row)) % 16 for tile in season.zoning.tiles if tile.top} == {0}
