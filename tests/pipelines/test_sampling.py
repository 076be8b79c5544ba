"""Small blocks under broken cloud, on any grid: each pixel that is needed must have been read."""

from datetime import UTC, datetime

import numpy as np
import pyproj
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from odc.geo.geobox import GeoBox

from cropcube.reading.resampling import Reader
from cropcube.space.windows import Window
from cropcube_catalog.access import access_for
from cropcube_catalog.products import product_named
from cropcube_catalog.scenes import Asset, Scene
from tests.jobs import CLEAR, CLOUD, CORNER, write_raster

SIDE = 200
GRIDS = {
    "own pixels": ("EPSG:32615", 30),
    "finer": ("EPSG:32615", 12),
    "next zone": ("EPSG:32616", 30),
    "albers": ("EPSG:5070", 45),
    "sheared": ("+proj=sinu +R=6371007.181 +units=m", 30),
    "polar": ("EPSG:3413", 30),
}


def scene_of(folder, rng):
    """A scene, and its values with 0 under cloud."""
    values = rng.integers(8000, 9000, (SIDE, SIDE), np.uint16)
    cloudy = (rng.random((SIDE // 10, SIDE // 10)) < 0.8).repeat(10, 0).repeat(10, 1)
    layers = {"red": values, "qa_pixel": np.where(cloudy, CLOUD, CLEAR).astype(np.uint16)}
    small = {"blockxsize": 16, "blockysize": 16, "predictor": 2}
    assets = {
        n: Asset(str(write_raster(folder / f"{n}.tif", v, **small))) for n, v in layers.items()
    }
    time = datetime(2021, 7, 1, tzinfo=UTC)
    scene = Scene("a", None, "landsat-8", time, time.date(), "a", 0, {}, *[None] * 4, assets)
    return scene, np.where(cloudy, 0, values)


def at(values, rows, cols):
    return np.pad(values, 1)[
        tuple(np.floor(n).astype(int).clip(-1, SIDE) + 1 for n in (rows, cols))
    ]


def interpolated(values, rows, cols):
    total = weights = 0
    for row in (np.floor(rows - 0.5), np.floor(rows + 0.5)):
        for col in (np.floor(cols - 0.5), np.floor(cols + 0.5)):
            value = at(values, row, col)
            weight = (1 - abs(rows - 0.5 - row)) * (1 - abs(cols - 0.5 - col)) * (value > 0)
            total, weights = total + weight * value, weights + weight
    return np.where(at(values, rows, cols), total / np.maximum(weights, 1e-9), 0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", GRIDS)
def test_nearest_and_bilinear_equal_brute_force(tmp_path, name, seed):
    rng, (crs, pixel) = np.random.default_rng(seed), GRIDS[name]
    scene, values = scene_of(tmp_path, rng)
    to_file = pyproj.Transformer.from_crs(crs, 32615, always_xy=True)
    x, y = to_file.transform(*(CORNER @ rng.integers(60, 140, 2)), direction="INVERSE")
    grid = GeoBox((300, 300), Affine(pixel, 0, x - 150 * pixel, 0, -pixel, y + 150 * pixel), crs)
    window = Window(*rng.integers(0, 100, 2).tolist(), 290, 300)
    rows, cols = np.mgrid[window.slices].reshape(2, -1) + 0.5
    cols, rows = np.array(~CORNER @ to_file.transform(*(grid.affine @ (cols, rows)))) + 1e-8

    def read(resampling):
        reader = Reader(grid, product_named("landsat"), access_for(str(tmp_path)), resampling)
        return next(reader.stacks(window, [[(scene,)]], [["red"]])).ravel()

    assert at(values, rows, cols).any()
    assert_array_equal(read("nearest"), at(values, rows, cols))
    # Interpolated positions are good to a thousandth of a pixel, over steps of up to 1,000.
    assert_allclose(read("bilinear"), interpolated(values, rows, cols), rtol=0, atol=1.5)
