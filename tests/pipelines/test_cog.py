"""Our COG writer and mosaics, read back by GDAL and tifffile."""

import struct
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import rasterio
import shapely
import tifffile
from numpy.testing import assert_array_equal
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError
from cropcube.reading.datasets import open_dataset
from cropcube.space.windows import Window
from cropcube.store import mosaic, pyramid, tiff
from cropcube.store.cog import MapTags, read_map_header, write_cog
from cropcube.store.layout import Layout, Variable
from cropcube.store.tiles import TileStore
from cropcube_models.classes import custom_scheme
from tests.jobs import CORNER

TAGS = MapTags(custom_scheme({"玉米": [1], "<b>&": [5], "other": []}), shapely.box(0, 0, 9, 9))


def stored(folder, values, variable="class", crs="EPSG:5070", side=512):
    """A store that lacks the tiles which would be empty, and its tiles."""
    layout = Layout(GeoBox(values.shape, CORNER, crs), side, {variable: Variable("uint8")})
    (store := TileStore(folder / "map.zarr", layout)).create()
    whole = Window.whole(values.shape)
    tiles = [tile for tile in whole.tiles(side, whole.shape) if values[tile.slices].any()]
    for tile in tiles:
        store.write(tile, {variable: values[tile.slices]}, "a")
    return store, tiles


def check_layout(path):
    """The rules of GDAL's validate_cloud_optimized_geotiff.py."""
    content = path.read_bytes()
    with tifffile.TiffFile(path) as file:
        pages = list(file.pages)
    assert [page.offset for page in pages] == sorted(page.offset for page in pages)
    assert pages[0].offset <= 200 and max(pages[-1].shape) <= 512
    spans = [s for p in pages[::-1] for s in zip(p.dataoffsets, p.databytecounts, strict=True)]
    assert spans == sorted(spans) and spans[0][0] > pages[-1].offset
    for start, size in spans:
        assert struct.unpack_from("<I", content, start - 4) == (size,)
        assert content[start + size - 4 : start + size] == content[start + size : start + size + 4]
    with rasterio.open(path) as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"


@pytest.mark.parametrize("shape", [(1, 1), (512, 513), (2049, 700), (130, 8300)])
@pytest.mark.parametrize("is_big", [False, True])
def test_a_cog_holds_the_pixels_and_their_description(tmp_path, monkeypatch, shape, is_big):
    monkeypatch.setattr(tiff, "MOST_CLASSIC", 0 if is_big else tiff.MOST_CLASSIC)
    values = np.random.default_rng(0).integers(1, 4, shape, np.uint8)
    values[:, 2048:4200] = 0
    store, tiles = stored(tmp_path, values)
    write_cog(store, "class", tiles, path := tmp_path / "map.tif", TAGS)
    check_layout(path)
    with tifffile.TiffFile(path) as file:
        assert file.is_bigtiff == is_big
        assert_array_equal(file.pages[0].asarray(), values)
    with rasterio.open(path) as dataset:
        assert_array_equal(dataset.read(1), values)
        assert (dataset.transform, dataset.crs.to_epsg(), dataset.nodata) == (CORNER, 5070, 0)
        assert dataset.descriptions == ("class",) and dataset.tags(1)["CLASS_2"] == "<b>&"
        assert [dataset.colormap(1)[n] for n in range(4)] == TAGS.colors
    assert read_map_header(path)[1] == TAGS


def plain_mode(square):
    return next(iter(Counter(n for n in square if n).most_common(1)), (0,))[0]


def plain_mean(square):
    return int(sum(square) / max(np.count_nonzero(square), 1) + 0.5)


@pytest.mark.parametrize(
    ("variable", "most", "reduce"), [("class", 3, plain_mode), ("confidence", 255, plain_mean)]
)
def test_each_overview_halves_the_last_without_the_gaps(
    tmp_path, monkeypatch, variable, most, reduce
):
    for name, value in {"BLOCK": 16, "_SIDE": 64}.items():
        monkeypatch.setattr(pyramid, name, value)
    random = np.random.default_rng(1)
    values = random.integers(0, most, (75, 1030), np.uint8, endpoint=True)
    values *= random.random(values.shape) < 0.6
    store, tiles = stored(tmp_path, values, variable, crs=None, side=48)
    write_cog(store, variable, tiles, path := tmp_path / "map.tif", TAGS)
    for level in range(7):
        padded = np.pad(values, [(0, side % 2) for side in values.shape])
        squares = np.dstack([padded[y::2, x::2] for y in (0, 1) for x in (0, 1)]).tolist()
        values = np.array([[reduce(square) for square in row] for row in squares])
        with rasterio.open(path, overview_level=level) as dataset:
            assert_array_equal(dataset.read(1), values)


@pytest.fixture
def tiled(tmp_path):
    values = np.random.default_rng(2).integers(1, 4, (12, 21), np.uint8).repeat(64, 0).repeat(64, 1)
    store, tiles = stored(tmp_path, values)
    windows = Window.whole(values.shape).tiles(1024, values.shape)
    parts = {window: f"map.tiles/{window.name}.tif" for window in windows}
    for window, name in parts.items():
        write_cog(store, "class", tiles, tmp_path / name, TAGS, window)
    (tmp_path / "map.vrt").write_bytes(mosaic.mosaic_of(store.layout.grid, "class", TAGS, parts))
    return tmp_path / "map.vrt", values


def test_gdal_reads_a_mosaic_as_one_map_with_overviews(tiled):
    path, values = tiled
    with rasterio.open(path) as dataset:
        assert_array_equal(dataset.read(1), values)
        assert (dataset.transform, dataset.crs.to_epsg(), dataset.nodata) == (CORNER, 5070, 0)
        assert [dataset.colormap(1)[n] for n in range(4)] == TAGS.colors
        assert dataset.overviews(1) == [2, 4]
        assert_array_equal(dataset.read(1, out_shape=(192, 336)), values[::4, ::4])
    with rasterio.open(path.parent / "map.tiles/0_1024.tif") as part:
        assert part.transform @ (0, 0) == CORNER @ (1024, 0)
    assert read_map_header(path)[1] == TAGS


def test_a_missing_tile_is_not_read_as_no_data(tiled):
    (tiled[0].parent / "map.tiles/0_1024.tif").unlink()
    with pytest.raises(InputError, match="0_1024"), open_dataset(str(tiled[0])) as dataset:
        dataset.read(1)


@pytest.mark.parametrize(
    ("ours", "other"),
    [
        (b"map.tiles/0_0.tif", b"../0_0.tif"),
        (b'relativeToVRT="1"', b'relativeToVRT="0"'),
        (b"<SimpleSource>", b'<SimpleSource SourceFilename="other.tif">'),
        (b"<SimpleSource>", b"<SimpleSource><sourcefilename>other.tif</sourcefilename>"),
        (b"<VRTRasterBand ", b'<VRTRasterBand subClass="VRTRawRasterBand" '),
        (b"<SimpleSource>", b"<SimpleSource><!-- -->"),
        (b"</VRTDataset>", b""),
    ],
)
def test_only_our_own_kind_of_mosaic_is_served(ours, other):
    parts = {Window(0, 0, 9, 9): "map.tiles/0_0.tif"}
    content = mosaic.mosaic_of(GeoBox((900, 9), CORNER, "EPSG:5070"), "class", TAGS, parts)
    assert mosaic.parts_of(content) == parts
    with pytest.raises(InputError, match="cropcube wrote"):
        mosaic.parts_of(content.replace(ours, other))


THREADS = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from cropcube.reading.datasets import open_dataset

class Slow:
    def head(self, href, count):
        time.sleep(0.001)
        content = Path(sys.argv[1], href.removeprefix("s3://maps/")).read_bytes()
        return content, len(content)

def total(_):
    with open_dataset("s3://maps/map.vrt", Slow()) as dataset:
        return int(dataset.read(1).sum())

sys.setswitchinterval(1e-5)
print(*set(ThreadPoolExecutor(6).map(total, range(60))))
"""


@pytest.mark.slow
def test_threads_that_read_a_remote_mosaic_do_not_lock_each_other_out(tiled):
    command = [sys.executable, "-c", THREADS, tiled[0].parent]
    assert int(subprocess.check_output(command, timeout=60)) == tiled[1].sum()
