"""Maps as polygons, against GDAL's polygonizer and pyproj's geodesic areas."""

import json

import numpy as np
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import shapes
from typer.testing import CliRunner

import cropcube
from cropcube.areas import class_map, outlines
from cropcube.areas.tracing import corners_of, polygons_from
from cropcube.cli.app import app
from cropcube.space.features import read_features
from tests.jobs import CORNER, write_raster

CLASSES = "field=1,pond=2,other=3"


def by_gdal(inside, transform=Affine.identity()):  # noqa: B008
    found = shapes(inside.astype(np.uint8), inside, connectivity=4, transform=transform)
    return [shapely.geometry.shape(outline) for outline, _ in found]


def same(ours, theirs):
    def key(polygon):
        return polygon.bounds, polygon.area, polygon.centroid.coords[0]

    pairs = zip(sorted(ours, key=key), sorted(theirs, key=key), strict=True)
    return all(a.symmetric_difference(shapely.make_valid(b)).area == 0 for a, b in pairs)


def patchwork(shape=(90, 130)):
    return np.random.default_rng(0).choice(np.uint8([0, 1, 2, 3]), shape, p=[0.02, 0.6, 0.2, 0.18])


@given(st.integers(0, 999), st.integers(1, 24), st.integers(1, 24), st.floats(0, 1))
def test_outlines_are_valid_and_those_of_gdal(seed, rows, columns, share):
    inside = np.random.default_rng(seed).random((rows, columns)) < share
    ours = polygons_from([corners_of(np.pad(inside, 1).view(np.uint8), 0, 0)])
    assert shapely.is_valid(ours).all()
    assert same(ours, by_gdal(inside))


def test_a_pond_on_an_island_in_a_pond_belongs_to_the_island():
    rings = np.maximum(*np.abs(np.mgrid[-5:6, -5:6])) % 2 == 1
    ours = polygons_from([corners_of(np.pad(rings, 1).view(np.uint8), 0, 0)])
    assert shapely.area(ours).tolist() == [40, 24, 8]
    assert shapely.get_num_interior_rings(ours).tolist() == [1, 1, 1]


@pytest.mark.parametrize("tile", [16, 2048])
def test_polygons_are_whole_across_tiles(tmp_path, monkeypatch, tile):
    monkeypatch.setattr(class_map, "_TILE", tile)
    codes = patchwork()
    map = write_raster(tmp_path / "map.tif", codes, blockxsize=16, blockysize=16)
    result = cropcube.polygons(map, tmp_path / "out.gpkg", classes=CLASSES)
    found = read_features(tmp_path / "out.gpkg")
    assert (found.crs, list(result.classes)) == ("EPSG:32615", ["field", "pond"])
    for code, name in enumerate(result.classes, 1):
        assert same(found.shapes[found.fields["class"] == name], by_gdal(codes == code, CORNER))
        assert result.classes[name].pixels == (codes == code).sum()


@pytest.mark.parametrize(
    ("crs", "at"),
    [
        ("EPSG:4326", Affine(0.002, 0, 127, 0, -0.002, 50)),
        ("EPSG:3857", Affine(200, 0, 14e6, 0, -200, 6.4e6)),
        ("EPSG:2263", Affine(3, 0, 1e6, 0, -3, 2e5)),
    ],
)
def test_hectares_are_those_on_the_ellipsoid(tmp_path, crs, at):
    map = write_raster(tmp_path / "map.tif", patchwork(), crs, at)
    cropcube.polygons(map, tmp_path / "out.parquet", classes=CLASSES, only="FIELD")
    table = pq.read_table(tmp_path / "out.parquet")
    assert json.loads(table.schema.metadata[b"geo"])["primary_column"] == "geometry"
    found, earth = shapely.from_wkb(table["geometry"].to_numpy()), pyproj.Geod(ellps="WGS84")
    expected = [earth.geometry_area_perimeter(each)[0] / 1e4 for each in found]
    np.testing.assert_allclose(table["hectares"], expected, rtol=1e-3)


def test_small_polygons_go_and_simplifying_keeps_the_hectares(tmp_path):
    codes = np.where(np.hypot(*np.mgrid[-40:40, -40:40]) < 30, 1, 3).astype(np.uint8)
    codes[0, 0] = 1
    arguments = [write_raster(tmp_path / "map.tif", codes), tmp_path / "out.gpkg", "--json"]
    arguments += ["--classes", CLASSES, "--min-hectares", 0.1, "--simplify", 1]
    printed = json.loads(CliRunner().invoke(app, ["polygons", *map(str, arguments)]).stdout)
    (disc,) = read_features(tmp_path / "out.gpkg").shapes
    assert shapely.get_num_coordinates(disc) < 40
    assert printed["classes"]["pond"] == {"polygons": 0, "pixels": 0, "hectares": 0}
    hectares = ((codes == 1).sum() - 1) * 0.09
    assert printed["classes"]["field"]["hectares"] == pytest.approx(hectares, rel=1e-3)


@pytest.mark.parametrize("name", ["out.gpkg", "out.parquet"])
def test_a_map_with_no_field_gives_an_empty_file(tmp_path, name):
    map = write_raster(tmp_path / "map.tif", np.full((9, 9), 3, np.uint8))
    assert cropcube.polygons(map, tmp_path / name, classes=CLASSES).classes["field"].polygons == 0
    assert (tmp_path / name).stat().st_size


def test_mistakes_are_refused_and_nothing_is_replaced(tmp_path, monkeypatch):
    map = write_raster(tmp_path / "map.tif", patchwork())
    bare = write_raster(tmp_path / "bare.tif", patchwork(), None, None)
    (tmp_path / "mine.gpkg").write_text("mine")
    for source, name, options, message in [
        (map, "mine.gpkg", {}, "exists"),
        (map, "out.shp", {}, "ends in .gpkg or .parquet"),
        (map, "out.gpkg", {"only": "corn"}, "no class 'corn'"),
        (map, "out.gpkg", {"simplify": -1}, "0 or more"),
        (bare, "out.parquet", {}, "has no CRS"),
    ]:
        with pytest.raises(cropcube.InputError, match=message):
            cropcube.polygons(source, tmp_path / name, classes=CLASSES, **options)
    assert (tmp_path / "mine.gpkg").read_text() == "mine"
    in_pixels = cropcube.polygons(bare, tmp_path / "bare.gpkg", classes=CLASSES)
    assert in_pixels.classes["field"].hectares is None
    monkeypatch.setattr(outlines, "MOST_CORNERS", 100)
    with pytest.raises(cropcube.InputError, match="over 100 corners"):
        cropcube.polygons(map, tmp_path / "out.gpkg", classes=CLASSES)
