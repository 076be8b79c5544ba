"""The viewer's tiles against every pixel projected on its own."""

import imagecodecs
import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from numpy.testing import assert_array_equal

from cropcube.viewer.tiles import tile
from cropcube_catalog.access import access_for

WORLD = 2 * np.pi * 6378137
GRIDS = {
    "EPSG:5070": Affine(30, 0, 400_000, 0, -30, 2_000_000),
    "EPSG:32652": Affine(300, 0, 300_000, 0, -300, 5_600_000),
    "EPSG:4326": Affine(0.01, 0, 105, 0, 0.01, -39),
}
LEGEND = [{"value": n, "color_hint": f"{n:02x}0000"} for n in (1, 2, 3)]


def write(path, values, crs, overviews=(), **options):
    count, height, width = values.shape
    profile = width, height, count, crs, GRIDS[crs], values.dtype
    with rasterio.open(path, "w", "GTiff", *profile, **options) as file:
        file.write(values)
        file.build_overviews(overviews)
    return str(path)


def shown(path, zoom, **asset):
    """The RGBA of the tile over the file's centre, and the file's row and column under it."""
    with rasterio.open(path) as file:
        there = pyproj.Transformer.from_crs(file.crs, 3857, always_xy=True)
        east, north = there.transform(*file.xy(file.height // 2, file.width // 2))
        x, y = int((east / WORLD + 0.5) * 2**zoom), int((0.5 - north / WORLD) * 2**zoom)
        steps = (np.arange(256) + 0.5) / 256
        centres = np.meshgrid((x + steps) / 2**zoom - 0.5, 0.5 - (y + steps) / 2**zoom)
        places = there.transform(*np.multiply(centres, WORLD), direction="INVERSE")
        columns, rows = ~file.transform @ np.nan_to_num(places, posinf=1e12)
    item = {"properties": {}, "assets": {"map": {"href": path, **asset}}}
    picture = tile(item, "map", path, None, access_for(path), x, y, zoom)
    return imagecodecs.png_decode(picture), np.floor(rows), np.floor(columns)


@pytest.mark.parametrize("crs", GRIDS)
@pytest.mark.parametrize("zoom", [0, 3, 7, 10, 14, 22])
def test_classes_lie_in_their_places_at_every_zoom(tmp_path, crs, zoom):
    classes = (
        np.random.default_rng(0).integers(0, 5, (4, 5), np.uint8).repeat(256, 0).repeat(256, 1)
    )
    classes = classes[:1001, :1203]
    path = write(tmp_path / "map.tif", classes[None], crs, (2, 4), nodata=0)
    rgba, rows, columns = shown(path, zoom, **{"classification:classes": LEGEND})
    inside = (rows >= 0) & (rows < 1001) & (columns >= 0) & (columns < 1203)
    expected = classes[rows[inside].astype(int), columns[inside].astype(int)] % 4  # 4 has no colour
    assert np.count_nonzero(rgba[~inside][:, 3]) < 20
    wrong = (rgba[inside][:, 0] != expected) | (rgba[inside][:, 3] != 255 * (expected > 0))
    # Zoomed out, an edge between classes may move by one pixel of the tile.
    assert wrong.sum() <= 6 * np.sqrt(inside.sum()) * (zoom < 14) + 20


def test_a_file_with_no_legend_has_its_own_colours_or_a_stretch(tmp_path):
    ramp = np.tile(np.arange(100, dtype=np.float32), (1, 100, 1))
    ramp[..., :50, :] = np.nan
    rgba, rows, columns = shown(write(tmp_path / "float.tif", ramp, "EPSG:32652"), 11)
    assert (
        np.mean((rgba[..., 3] > 0) == (rows >= 50) & (rows < 100) & (abs(columns - 49.5) < 50))
        > 0.99
    )
    seen = rgba[..., 3] > 0
    assert np.abs(rgba[seen][:, 0] - 255 * ((columns[seen] - 2) / 95).clip(0, 1)).mean() < 1

    path = write(tmp_path / "palette.tif", np.full((1, 100, 100), 7, np.uint8), "EPSG:32652")
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {7: (1, 2, 3, 255)})
    assert_array_equal(np.unique(shown(path, 16)[0].reshape(-1, 4), axis=0), [[1, 2, 3, 255]])
