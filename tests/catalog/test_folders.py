"""Files as USGS and NASS ship them, with no STAC."""

import shutil
from datetime import UTC, date, datetime

import pytest
import rasterio
from rasterio.warp import transform_bounds
from shapely.geometry import shape

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.search import search
from tests.catalog.items import WORLD, anything, query

SCENE = "LC08_L2SP_008059_20191201_20200825_02_T1"


@pytest.fixture
def folder(shared, tmp_path):
    for path in (shared / "data/landsat/scenes/stactools").glob(f"{SCENE}*.TIF"):
        (tmp_path / path.name).symlink_to(path)
    return tmp_path


def test_nested_scenes_of_three_sensors(shared):
    scenes = anything(shared / "data/landsat/scenes", "landsat")
    assert [(s.platform, str(s.day), s.assets["red"].href[-9:]) for s in scenes] == [
        ("landsat-5", "1998-03-09", "SR_B3.TIF"),
        ("landsat-8", "2013-04-19", "SR_B4.TIF"),
        ("landsat-8", "2019-12-01", "SR_B4.TIF"),
        ("landsat-7", "2021-04-01", "SR_B3.TIF"),
        ("landsat-8", "2021-05-03", "SR_B4.TIF"),
    ]
    for scene in scenes:
        with rasterio.open(scene.assets["swir1"].href) as file:
            assert (scene.crs, scene.shape) == (file.crs.to_string(), file.shape)
            assert scene.transform == file.transform[:6]
            bounds = transform_bounds(file.crs, "EPSG:4326", *file.bounds)
        assert shape(scene.footprint).bounds == pytest.approx(bounds, abs=1e-3)
    assert len(anything(shared / "data/landsat/scenes", "landsat", tiers=("T1",))) == 4


@pytest.mark.parametrize("form", ["txt", "json", "xml"])
def test_each_form_of_mtl(folder, shared, form):
    shutil.copy(shared / f"data/landsat/scenes/stactools/{SCENE}_MTL.{form}", folder)
    (scene,) = anything(folder, "landsat")
    assert scene.time == datetime(2019, 12, 1, 15, 13, 51, 861099, UTC)
    assert scene.cloud_cover == 81.02


def test_without_an_mtl_the_day_comes_from_the_name(folder):
    (scene,) = anything(folder, "landsat")
    assert (scene.day, scene.cloud_cover) == (date(2019, 12, 1), None)
    assert scene.time.hour == 15


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (f"{SCENE}_SR_B5.TIF", None, f"{SCENE} has no asset nir08 or SR_B5"),
        (f"{SCENE}_QA_PIXEL.TIF", "<html>", "QA_PIXEL.TIF is not a georeferenced GeoTIFF"),
        (f"{SCENE}_MTL.xml", "<html>", "MTL.xml is not a Collection 2 MTL"),
        (f"{SCENE.replace('059', '060')}.tar", "-", "still packed"),
    ],
)
def test_an_incomplete_download_is_named(folder, name, content, message):
    (folder / name).unlink(missing_ok=True)
    if content:
        (folder / name).write_text(content)
    with pytest.raises(CatalogError, match=message):
        anything(folder, "landsat")
    assert anything(folder, "landsat", exclude=(SCENE, name[:40])) == []


@pytest.mark.parametrize(("product", "message"), [("landsat", "SR_B4"), ("cdl", "30m_cdls")])
def test_an_empty_folder(tmp_path, product, message):
    with pytest.raises(CatalogError, match=message):
        anything(tmp_path, product)


@pytest.mark.parametrize(("year", "name"), [(2021, "2021_30m_cdls"), (2014, "CDL_2014_17105")])
def test_cdl_downloads(shared, year, name):
    path = shared / f"data/cdl/{name}.tif"
    for catalog in (path, path.parent):
        (scene,) = search(query(catalog, "cdl", WORLD, f"{year}-01-01", f"{year}-12-31"))
        assert (scene.day, scene.assets["cropland"].href) == (date(year, 1, 1), str(path))


def test_a_10_m_cdl_keeps_its_own_grid(tmp_path):
    grid = rasterio.Affine(10, 0, 15, 0, -10, 2000015)
    profile = {"count": 1, "dtype": "uint8", "crs": "EPSG:5070", "transform": grid}
    rasterio.open(tmp_path / "2024_10m_cdls.tif", "w", "GTiff", 6, 3, **profile).close()
    (tmp_path / "2024_10m_confidence_layer.tif").touch()
    (scene,) = anything(tmp_path, "cdl")
    assert (scene.day.year, scene.transform, scene.shape) == (2024, grid[:6], (3, 6))
