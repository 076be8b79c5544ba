"""area, sample, assess and rotation, on simulated maps whose truth is known."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.warp import transform_geom

from cropcube import area, assess, rotation, sample
from cropcube.areas import class_map
from cropcube.errors import InputError
from cropcube.store.cog import MapTags
from cropcube_models.classes import SCHEMES
from tests.jobs import write_raster

NAMES = np.array(["no data", "corn", "soybean", "other"])
ALBERS, CORNER = "EPSG:5070", Affine(30, 0, 300_015, 0, -30, 2_100_015)
# In pixels. The east reaches past the map, and the last zone is far from it.
ZONES = {
    "西": shapely.Polygon([(0, 0), (150.2, 0), (90.2, 280), (0, 280)]),
    "=east": shapely.Polygon([(150.2, 0), (320, 0), (320, 280), (90.2, 280)]),
    "strip": shapely.box(0, 280, 40, 290),
    "far": shapely.box(900, 0, 950, 50),
}
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.choice([1, 2, 3], (300, 320), p=[0.3, 0.2, 0.5])
MAPPED = np.where(RANDOM.random(TRUTH.shape) < 0.25, 1, TRUTH)[:, :300]  # too much corn
MAPPED[:60, :100] = 0


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(class_map, "_TILE", 128)


def write_map(path, values=MAPPED, crs=ALBERS, at=CORNER, trained_on=None, **profile):
    ground = on_map(trained_on) if trained_on else shapely.Polygon()
    tags = {"CROPCUBE": MapTags(SCHEMES["cdl-corn-soy"], ground).to_json()}
    return write_raster(path, np.uint8(values), crs, at, tags=tags, nodata=0, **profile)


def on_map(shape):
    return shapely.affinity.affine_transform(shape, CORNER.to_shapely())


def write_shapes(path, shapes, field="name"):
    features = [
        {
            "type": "Feature",
            "properties": {field: name},
            "geometry": dict(transform_geom(ALBERS, "EPSG:4326", on_map(shape).segmentize(300))),
        }
        for name, shape in shapes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.fixture
def map(tmp_path):
    return write_map(tmp_path / "map.tif")


@pytest.fixture
def zones(tmp_path):
    return {"zones": write_shapes(tmp_path / "zones.geojson", ZONES), "zone_field": "name"}


def inside(name):
    return shapely.contains_xy(ZONES[name], *np.mgrid[0.5:300, 0.5:320][::-1])


def pixels_of(sheet):
    x, y = pyproj.Transformer.from_crs(4326, ALBERS, always_xy=True).transform(sheet.lon, sheet.lat)
    return tuple(np.array(~CORNER @ (x, y)).astype(int)[::-1])


def labelled(map, **options):
    """The path of a sample's sheet, and its rows with the true labels, which are saved there."""
    path = sample(map, map.with_name("sheet.csv"), **options).sheet
    sheet = pd.read_csv(path)
    sheet["label"] = NAMES[TRUTH[pixels_of(sheet)]]
    sheet.to_csv(path, index=False)
    return path, sheet


def figures(entry, key):
    return [entry["classes"][name][key] for name in NAMES[1:]]


def covers(entry, truth):
    errors = np.array(figures(entry, "estimate")) - 0.09 * np.bincount(truth.ravel())[1:]
    return (np.abs(errors) < 3 * np.array(figures(entry, "standard_error"))).all()


@pytest.mark.parametrize(
    ("crs", "at"),
    [
        (ALBERS, CORNER),
        ("EPSG:32652", Affine(900, 0, 200_000, 0, -900, 5_600_000)),
        ("EPSG:4326", Affine(0.02, 0, 124, 0, -0.02, 51)),
        ("EPSG:3857", Affine(500, 0, 14_000_000, 0, -500, 6_500_000)),
        ("EPSG:3435", Affine(100, 20, 900_000, 20, -100, 1_500_000)),  # feet, and turned
    ],
)
def test_hectares_are_geodesic_on_any_grid(tmp_path, crs, at):
    values = np.repeat([1, 2, 0], 100)[:, None].repeat(200, axis=1)
    found = area(write_map(tmp_path / "a.tif", values, crs, at)).areas[0]["classes"]
    for name, top in (("corn", 0), ("soybean", 100), ("no data", 200)):
        ring = shapely.get_coordinates(shapely.box(0, top, 200, top + 100).segmentize(1))
        lonlat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*at @ ring.T)
        expected = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*lonlat)[0]) / 1e4
        assert found[name]["counted"] == pytest.approx(expected, rel=5e-6)


@pytest.mark.parametrize("tiled", [True, False])
def test_classes_add_up_to_each_zone(tmp_path, zones, tiled):
    map = write_map(tmp_path / "a.tif", tiled=tiled)
    whole, *entries = area(map, unit="mu", out=tmp_path / "a.csv", **zones).areas
    assert [entry["zone"] for entry in entries] == ["=east", "strip", "西"]
    table = pd.read_csv(tmp_path / "a.csv")
    for entry in entries:
        counts = np.bincount(np.pad(MAPPED, ((0, 0), (0, 20)))[inside(entry["zone"])])
        assert [entry["classes"][name]["pixels"] for name in NAMES] == counts.tolist()
        assert entry["area"] == pytest.approx(ZONES[entry["zone"]].area * 1.35, rel=1e-3)
        rows = table[table.zone.str.lstrip("'") == entry["zone"]]
        assert rows.pixel_count_mu.sum() == pytest.approx(entry["area"])
    assert whole["area"] == pytest.approx(sum(entry["area"] for entry in entries))
    assert table.estimate_mu.isna().all() and "pixel counts" in whole["note"]


def test_real_cdl_by_its_codes(shared):
    path = shared / "data/cdl/CDL_2014_17105.tif"
    with rasterio.open(path) as dataset:
        corn = np.count_nonzero(dataset.read(1) == 1)
    found = area(path, classes="cdl-corn-soy", unit="acres").areas[0]["classes"]["corn"]
    assert found["counted"] == pytest.approx(corn * 0.222395, rel=1e-5)  # NASS's acres a pixel


def test_the_sheet_is_blind_and_the_design_is_true(map, tmp_path):
    drawn = sample(map, tmp_path / "a.xlsx", size=400)
    sheet = pd.read_excel(drawn.sheet)
    assert list(sheet) == ["id", "lon", "lat", "datum", "label", "notes"]
    assert len(set(zip(*pixels_of(sheet), strict=True))) == 400 and sheet.label.isna().all()
    strata = MAPPED[pixels_of(sheet)]
    assert np.count_nonzero(np.diff(strata)) > 200
    chances = np.bincount(strata) / np.bincount(MAPPED.ravel())
    assert [stratum["probability"] for stratum in drawn.strata] == pytest.approx(chances)
    with pytest.raises(InputError, match="exists"):
        sample(map, drawn.sheet)
    with pytest.raises(InputError, match="no row has a label"):
        assess(map, drawn.sheet)


def test_every_pixel_of_a_stratum_has_the_same_chance(map, tmp_path):
    rows, cols = pixels_of(pd.read_csv(sample(map, tmp_path / "a.csv", size=20_000).sheet))
    corn = MAPPED[rows, cols] == 1
    found = np.bincount(rows[corn] // 50 * 6 + cols[corn] // 50, minlength=36)
    expected = (MAPPED == 1).reshape(6, 50, 6, 50).sum(axis=(1, 3)).ravel() / (MAPPED == 1).sum()
    assert (np.abs(found - expected * corn.sum()) <= 4 * np.sqrt(expected * corn.sum())).all()


@pytest.mark.parametrize("per_zone", [False, True])
def test_a_sample_removes_the_bias_in_each_zone(map, zones, per_zone):
    path, _ = labelled(map, size=400 if per_zone else 800, per_zone=per_zone, **zones)
    whole, east, strip, west = assess(map, path).hectares
    assert covers(east, TRUTH[inside("=east")]) and covers(west, TRUTH[inside("西")])
    assert whole["classes"]["corn"]["counted"] > whole["classes"]["corn"]["high"]
    for entry in (whole, east, west):
        assert sum(figures(entry, "estimate")) == pytest.approx(entry["area"])
    if per_zone:  # all its pixels are labelled
        assert figures(strip, "estimate") == pytest.approx(
            0.09 * np.bincount(TRUTH[inside("strip")])[1:]
        )
    else:
        assert "too few" in strip["note"] and figures(strip, "margin") == [None] * 3


def test_the_estimate_is_the_stratified_one_however_the_sheet_is_saved(map, tmp_path):
    path, sheet = labelled(map, precision=0.08)
    result = assess(map, path, out=tmp_path / "areas.xlsx")
    is_corn = (sheet.label == "corn").groupby(MAPPED[pixels_of(sheet)])
    hectares = 0.09 * np.bincount(MAPPED.ravel())
    corn = result.hectares[0]["classes"]["corn"]
    assert corn["estimate"] == pytest.approx(hectares @ is_corn.mean())
    error = np.sqrt(hectares**2 @ (is_corn.var() / is_corn.size()))
    assert corn["standard_error"] == pytest.approx(error, rel=0.01)
    true = (TRUTH[:, :300] == MAPPED).sum() / np.count_nonzero(MAPPED)
    assert abs(result.accuracy["overall"] - true) < 1.5 * result.accuracy["overall_margin"]
    book = pd.read_excel(tmp_path / "areas.xlsx", sheet_name=None)
    assert book["areas"].margin_95_ha[0] == pytest.approx(corn["margin"], abs=1e-3)

    resaved = sheet.sort_values("label").round(3).replace({"corn": "玉米", "other": "Wheat"})
    (tmp_path / "back").mkdir()
    resaved.to_csv(tmp_path / "back/b.csv", sep=";", decimal=",", index=False, encoding="gbk")
    assert assess(map, tmp_path / "back/b.csv", encoding="gbk").hectares == result.hectares


def test_unlabelled_rows(map):
    path, sheet = labelled(map, size=400)

    def whole(rows):
        rows.to_csv(path, index=False)
        return assess(map, path).hectares[0]

    assert covers(whole(sheet[:200]), TRUTH[:, :300])
    assert "no probability sample" in whole(sheet[sheet.label != "other"])["note"]
    assert "needs 30" in whole(sheet[:20])["note"]
    clear = whole(sheet[MAPPED[pixels_of(sheet)] > 0])
    assert clear["classes"]["no data"]["estimate"] == pytest.approx(6000 * 0.09)
    assert covers(clear, TRUTH[:, :300][MAPPED > 0])
    with pytest.raises(InputError, match="not where its id was drawn"):
        whole(sheet.assign(id=sheet.id.to_numpy()[::-1]))
    path.with_suffix(".design.json").unlink()
    with pytest.raises(InputError, match=r"design\.json is not beside"):
        whole(sheet)


def test_a_later_map_and_training_ground_change_the_accuracy_but_not_the_areas(map, tmp_path):
    path, sheet = labelled(map, size=600)
    later = TRUTH[:, :300].copy()
    later[150:] = np.where(later[150:] == 2, 3, later[150:])
    write_map(tmp_path / "later.tif", later, trained_on=shapely.box(0, 0, 300, 150))
    before, after = assess(map, path), assess(tmp_path / "later.tif", path)
    for key in ("estimate", "margin"):
        assert figures(after.hectares[0], key) == pytest.approx(figures(before.hectares[0], key))
    assert after.training_pixels == (pixels_of(sheet)[0] < 150).sum()
    assert abs(after.accuracy["overall"] - 0.8) < 1.5 * after.accuracy["overall_margin"]
    assert "keeps its own strata" in after.notes[0]


def test_points_get_an_interval_only_if_they_are_a_probability_sample(map, tmp_path):
    path, sheet = labelled(map, size=300)
    sheet.drop(columns="id").to_csv(tmp_path / "points.csv", index=False)
    plain = assess(map, tmp_path / "points.csv")
    mapped = MAPPED[pixels_of(sheet)]
    assert plain.accuracy["overall"] == (NAMES[mapped] == sheet.label)[mapped > 0].mean()
    assert "overall_margin" not in plain.accuracy
    assert "no probability sample" in plain.hectares[0]["note"]
    told = assess(map, tmp_path / "points.csv", design="stratified")
    assert told.hectares == assess(map, path).hectares


def test_field_polygons_count_by_pixel_and_never_on_training_ground(tmp_path):
    map = write_map(tmp_path / "a.tif", trained_on=shapely.box(200, 200, 205, 300))
    fields = {
        "玉米": shapely.box(200, 200, 220, 210),
        "soybeans": shapely.box(10.6, 100.6, 10.9, 100.9),
        "rice": shapely.Point(202, 250),
    }
    result = assess(map, write_shapes(tmp_path / "fields.geojson", fields, "作物"))
    expected = [np.bincount(MAPPED[200:210, 205:220].ravel()), np.eye(4)[MAPPED[100, 10]], [0] * 4]
    assert result.accuracy["confusion"] == np.array(expected)[:, 1:].tolist()
    assert result.training_pixels == 51


@pytest.mark.parametrize("finer", [1, 3])
def test_rotation_agrees_with_a_cross_table(map, tmp_path, zones, finer):
    values = TRUTH.repeat(finer, 0).repeat(finer, 1)[:, : 300 * finer]
    later = write_map(tmp_path / "later.tif", values, at=CORNER @ Affine.scale(1 / finer))
    rotation([map, later], out=tmp_path / "a.xlsx", **zones)
    table = pd.read_excel(tmp_path / "a.xlsx").query("zone == '西' and pixels > 0")
    west = inside("西")[:, :300]
    expected = pd.crosstab(NAMES[MAPPED[west]], NAMES[TRUTH[:, :300][west]]) * 0.09
    found = table.pivot_table("pixel_count_ha", "from", "to", fill_value=0)
    np.testing.assert_allclose(found, expected)


def test_mistakes_are_named_and_nothing_is_overwritten(map, tmp_path):
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    nested = write_shapes(tmp_path / "n.geojson", ZONES | {"town": shapely.box(9, 9, 20, 20)})
    far = write_shapes(tmp_path / "far.geojson", {"far": ZONES["far"]})
    for options, message in [
        ({"out": tmp_path / "mine.csv"}, "not a table of areas"),
        ({"zones": nested, "zone_field": "name"}, "town and 西 overlap"),
        ({"zones": far}, "overlaps the map"),
        ({"zone_field": "name"}, "--zones"),
    ]:
        with pytest.raises(InputError, match=message):
            area(map, **options)
    nowhere = write_map(tmp_path / "nowhere.tif", crs=None)
    for command in (area, lambda path: sample(path, tmp_path / "s.csv")):
        with pytest.raises(InputError, match="no CRS"):
            command(nowhere)


def test_the_command_line(map, zones):
    path, _ = labelled(map, size=300, **zones)
    line = [sys.executable, "-m", "cropcube", "area", map, "--reference", path, "--unit", "mu"]
    printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    corn = assess(map, path).hectares[0]["classes"]["corn"]
    assert f"{corn['estimate'] * 15:,.0f}" in printed and "No interval for strip" in printed


def test_a_raster_reference_needs_no_crs(tmp_path):
    map = write_map(tmp_path / "a.tif", crs=None, trained_on=shapely.box(0, 290, 300, 300))
    codes = np.uint8([0, 1, 5, 176])[TRUTH[:, :300]]
    result = assess(map, write_raster(tmp_path / "b.tif", codes, crs=None))
    expected = pd.crosstab(TRUTH[:290, :300].ravel(), MAPPED[:290].ravel()).loc[:, 1:]
    assert result.accuracy["confusion"] == expected.to_numpy().tolist()
    assert (result.training_pixels, result.hectares) == (3000, [])


def test_field_data_of_several_years_need_the_maps_year(map, tmp_path):
    x, y = CORNER @ (200.5, 200.5)
    right, wrong = NAMES[MAPPED[200, 200]], NAMES[MAPPED[200, 200] % 3 + 1]
    path = tmp_path / "field.csv"
    path.write_text(f"x,y,crop,year\n{x},{y},{wrong},2020\n{x},{y},{right},2021\n")
    assert assess(map, path, crs=ALBERS, year=2021).accuracy["overall"] == 1
    for year, cause in [(None, "several years"), (2019, "no row of 2019")]:
        with pytest.raises(InputError, match=cause):
            assess(map, path, crs=ALBERS, year=year)


def test_the_catch_all_class_sets_no_precision_under_any_name(tmp_path):
    values = np.uint8(np.random.default_rng(0).choice([1, 2, 3], (200, 200), p=[0.5, 0.47, 0.03]))
    path = write_raster(tmp_path / "codes.tif", values, ALBERS, CORNER)
    sizes = [
        sample(path, tmp_path / f"{n}.csv", classes={"a": [1], "b": [2], name: [3]}).points
        for n, name in enumerate(["other", "其他", "rye"])
    ]
    assert sizes[0] == sizes[1] < sizes[2]


def test_random_points_that_a_map_learnt_do_not_vouch_for_its_pixel_counts(tmp_path):
    rows, cols = np.random.default_rng(1).integers(60, 300, (2, 400))
    x, y = CORNER @ (cols + 0.5, rows + 0.5)
    path = tmp_path / "points.csv"
    pd.DataFrame({"x": x, "y": y, "label": NAMES[TRUTH[rows, cols]]}).to_csv(path, index=False)
    learnt = MAPPED.copy()
    learnt[rows, cols] = TRUTH[rows, cols]
    seen = shapely.union_all(shapely.box(cols, rows, cols + 1, rows + 1))
    truth, at = (TRUTH[60:300, 60:300] == 1).sum() * 0.09, CORNER @ Affine.translation(60, 60)
    for values, ground in [(MAPPED, None), (learnt, seen)]:  # neither has unmapped land
        map = write_map(tmp_path / "map.tif", values[60:, 60:], at=at, trained_on=ground)
        result = area(map, reference=path, crs=ALBERS, design="Random")
        corn = result.areas[0]["classes"]["corn"]
        assert corn["low"] < truth < corn["high"] < corn["counted"]


def test_mistaken_options_are_named(map, tmp_path):
    for call, cause in [
        (lambda: area(map, reference=map), "use `assess`"),
        (lambda: area(map, out=map / "areas.csv"), "is a file"),
        (lambda: sample(map, tmp_path / "s.csv", seed=-1), "seed"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_counting_by_zone_loads_pandas_only_to_write_a_table(map, zones, tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "cropcube", "area", map, "--zones"]
    for more in ([], ["--out", tmp_path / "areas.csv"]):
        ran = subprocess.run([*line, zones["zones"], *more], capture_output=True, check=True)
        assert (b"pandas.core" in ran.stderr) == bool(more)
