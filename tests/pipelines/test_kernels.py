"""Seeded properties of the compiled loops and the block reader."""

import warnings
from itertools import chain

import numpy as np
import pyproj
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError
from cropcube.reading.blocks import TiledTiff, open_raster
from cropcube.reading.keys import from_keys, to_keys
from cropcube.reading.lattice import IndexMap, Lattice
from cropcube.reducers.gaps import fill_gaps
from cropcube.reducers.greenest import greenest
from cropcube.reducers.medoid import medoid
from cropcube.reducers.mode import mode
from cropcube.reducers.percentile import percentile
from cropcube.space.windows import Window
from cropcube_catalog.access import access_for
from cropcube_catalog.products import Band
from tests.jobs import write_raster

seeds = st.integers(0, 2**32 - 1)
SINUSOIDAL = "+proj=sinu +R=6371007.181 +units=m"


@pytest.mark.parametrize("passes", [*range(1, 35), 63, 64, 65, 130])
def test_the_median_of_any_number_of_passes_equals_numpy(passes):
    rng = np.random.default_rng(passes)
    stack = rng.integers(1, 2**16, (passes, 600), np.uint16) * (
        rng.random((passes, 600)) > rng.random(600)
    )
    keys, counts = percentile(stack, 50)
    expected = np.ma.median(np.ma.masked_equal(stack.astype(float), 0), axis=0).filled(0)
    assert_array_equal(keys, np.floor(expected + 0.5))
    assert_array_equal(counts, (stack != 0).sum(axis=0))


@given(seeds, st.integers(1, 70), st.integers(1, 1100), st.sampled_from([3, 2**16]))
def test_medians_with_ties_and_extremes_equal_numpy(seed, passes, pixels, spread):
    rng = np.random.default_rng(seed)
    stack = (2**16 - rng.integers(1, spread, (passes, pixels))).astype(np.uint16)
    stack *= rng.random(stack.shape) > rng.random(pixels)
    expected = np.ma.median(np.ma.masked_equal(stack.astype(float), 0), axis=0).filled(0)
    assert_array_equal(percentile(stack, 50)[0], np.floor(expected + 0.5))


@given(seeds, st.integers(1, 20), st.floats(0, 100))
def test_percentiles_equal_numpy(seed, passes, rank):
    rng = np.random.default_rng(seed)
    stack = rng.integers(1, 2**16, (passes, 40), np.uint16) * (rng.random((passes, 40)) > 0.5)
    with warnings.catch_warnings(action="ignore"):
        expected = np.nanpercentile(np.where(stack, stack, np.nan), rank, axis=0)
    assert_allclose(percentile(stack, rank)[0], np.nan_to_num(expected), rtol=0, atol=0.51)


@given(seeds, st.integers(1, 40), st.integers(1, 1100))
def test_the_mode_is_the_lowest_of_the_commonest(seed, passes, pixels):
    stack = np.random.default_rng(seed).integers(0, 5, (passes, pixels), np.uint16)
    votes = np.array([(stack == key).sum(axis=0) for key in range(1, 5)])
    keys, counts = mode(stack)
    assert_array_equal(keys, np.where(votes.any(axis=0), votes.argmax(axis=0) + 1, 0))
    assert_array_equal(counts, votes.sum(axis=0))


@given(seeds, st.integers(1, 9), st.integers(1, 1300))
def test_the_medoid_and_the_greenest_pick_the_pass_that_numpy_picks(seed, passes, pixels):
    rng = np.random.default_rng(seed)
    stack = rng.integers(1, 2**16, (3, passes, pixels), np.uint16)
    stack *= (rng.random(stack.shape) > 0.1) & (
        np.arange(pixels) > rng.random((passes, 1)) * pixels
    )
    units, whole = np.array([[1e-4, -0.2], [3e-4, -0.1], [2e-4, 0]]), stack.all(axis=0)
    red, nir, _ = values = stack * units[:, :1, None] + units[:, 1:, None]
    distances = np.linalg.norm(values[:, :, None] - values[:, None], axis=0)
    with np.errstate(divide="ignore"):
        ndvi = np.where((red >= 0) & (nir > 0), (nir - red) / (nir + red), -2)
    for (keys, counts), scores in (
        (medoid(stack, units), -(distances * whole).sum(axis=1)),
        (greenest(stack, 0, 1, units), ndvi),
    ):
        best = np.where(whole, scores, -np.inf).argmax(axis=0)
        assert_array_equal(keys, stack[:, best, np.arange(pixels)] * whole.any(axis=0))
        assert_array_equal(counts, whole.sum(axis=0))


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("uint16", 0), ("uint16", 65535), ("int16", -9999), ("uint8", 255), ("int8", -1)],
)
def test_keys_keep_order_and_come_back_whole(dtype, fill):
    band, limits = Band(assets="a", dtype=dtype, fill=fill), np.iinfo(dtype)
    values = np.arange(max(limits.min, -32767), limits.max + 1).astype(dtype)
    keys, back = to_keys(values, band), np.empty_like(values)
    assert_array_equal(keys == 0, values == fill)
    assert (np.diff(keys[keys > 0].astype(int)) > 0).all()
    from_keys(keys, band, back[None])
    assert_array_equal(back, values)


def test_gaps_are_filled_between_values_only_and_flagged():
    values = np.array([[-1, 10, -1, 20, -1, -1, -1, 60, -1]], np.int16).T.copy()
    flags = np.zeros(values.shape, np.uint8)
    fill_gaps(values, -1, np.arange(9.0), 2, flags)
    assert values.ravel().tolist() == [-1, 10, 15, 20, -1, -1, -1, 60, -1]
    assert flags.ravel().tolist() == [0, 0, 1, 0, 0, 0, 0, 0, 0]


@given(
    seeds,
    st.sampled_from([("EPSG:5070", "EPSG:32615", -93, 42), ("EPSG:10594", SINUSOIDAL, 127, 50)]),
    st.sampled_from([10.0, 30.0, 463.3, 1000.0]),
)
def test_index_maps_are_exact_for_any_window(seed, place, resolution):
    target, source, lon, lat = place
    rng = np.random.default_rng(seed)
    x, y = pyproj.Transformer.from_crs(4326, target, always_xy=True).transform(lon, lat)
    grid = GeoBox((400, 400), Affine(resolution, 0, x, 0, -resolution, y), target)
    top, left = rng.integers(0, 250, 2).tolist()
    window = Window(top, left, top + int(rng.integers(1, 150)), left + int(rng.integers(1, 150)))
    file = Affine(resolution * 0.9, 0, rng.random() * 1e5, 0, -resolution * 0.9, rng.random() * 1e6)
    lattice, row_offset, col_offset = Lattice.of(source, file)
    found = IndexMap(grid, window, lattice)

    rows, cols = np.mgrid[window.slices].reshape(2, -1) + 0.5
    project = pyproj.Transformer.from_crs(target, source, always_xy=True).transform
    cols, rows = ~file @ project(*(grid.affine @ (cols, rows)))
    for got, exact in (
        (found.index.astype(int) // found.canvas.shape[1] + found.canvas.top + row_offset, rows),
        (found.index.astype(int) % found.canvas.shape[1] + found.canvas.left + col_offset, cols),
    ):
        off_the_edge = abs(exact - np.round(exact)) > 1e-7
        assert_array_equal(got[off_the_edge], np.floor(exact)[off_the_edge])


@given(
    seeds,
    st.sampled_from(["uint8", "int8", "uint16", "int16"]),
    st.sampled_from(["deflate", "deflate", "lzw", "zstd", None]),
    st.sampled_from([1, 2]),
    st.sampled_from([{}, {}, {"bigtiff": "yes"}, {"endianness": "big"}, {"tiled": False}]),
)
def test_blocks_hold_what_gdal_wrote(tmp_path_factory, seed, dtype, compress, predictor, more):
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max + 1, rng.integers(1, 100, 2), dtype)
    profile = {"compress": compress, "blockxsize": 48, "blockysize": 32, **more}
    profile |= {"predictor": predictor} if compress else {}
    path = write_raster(tmp_path_factory.mktemp("blocks") / "a.tif", values, **profile)
    raster = open_raster(str(path), access_for(str(path)))
    assert isinstance(raster, TiledTiff) == bool(compress and more.keys() <= {"bigtiff"})
    blocks = list(np.ndindex(raster.block_counts))
    for block, decoded in zip(
        blocks, chain.from_iterable(raster.decode(raster.fetch(blocks))), strict=True
    ):
        window = raster.window(block)
        assert_array_equal(decoded[: window.shape[0], : window.shape[1]], values[window.slices])


@pytest.mark.parametrize("compress", ["deflate", "lzw", "zstd"])
def test_a_block_that_is_cut_short_is_refused(tmp_path, compress):
    values = np.random.default_rng(0).integers(0, 300, (32, 32), np.uint16)
    path = write_raster(tmp_path / "a.tif", values, compress=compress, blockxsize=32, blockysize=32)
    raster = open_raster(str(path), access_for(str(path)))
    with pytest.raises(InputError, match="a block does not decompress"):
        next(raster.decode([raster.fetch([(0, 0)])[0][:-200]]))
