"""Zarr stores under parallel, partial and repeated writes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
import zarr
from affine import Affine
from numpy.testing import assert_array_equal
from odc.geo.geobox import GeoBox
from rasterio.warp import transform_geom

import cropcube
from cropcube.job.load import load_job
from cropcube.job.periods import growing_season, periods_in
from cropcube.space.windows import Window
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube.store.layout import Layout, Variable
from cropcube.store.tiles import TileStore
from tests.jobs import CORNER, build, landsat_item, own_grid, write_items, write_job

SHAPE = (100, 70)
TILES = list(Window.whole(SHAPE).tiles(48, SHAPE))


@pytest.fixture
def store(tmp_path):
    grid, periods = GeoBox(SHAPE, CORNER, "EPSG:32615"), periods_in(growing_season(40), 2021)
    made = TileStore(tmp_path / "a.zarr", Layout(grid, 48, {"v": Variable("int16", -9)}, periods))
    made.create()
    return made


def test_tiles_written_at_once_all_survive_and_read_as_zarr_reads_them(store):
    rng = np.random.default_rng(0)
    with ThreadPoolExecutor(len(TILES)) as threads:
        for _ in range(100):
            values = rng.integers(-9, 999, (7, *SHAPE), np.int16)
            parts = [{"v": values[(..., *tile.slices)]} for tile in TILES]
            list(threads.map(store.write, TILES, parts, "x" * len(TILES)))
            assert_array_equal(store.read(["v"], Window(5, 40, 99, 70))[0], values[:, 5:99, 40:])
    assert_array_equal(zarr.open_array(store.path / "v")[:], values)
    assert len(store.done()) == len(TILES)


def test_zeros_are_data_and_unwritten_tiles_are_missing(store):
    store.write(TILES[0], {"v": np.zeros((7, 48, 48), np.int16)}, "x")
    values = xr.open_zarr(store.path).v.values
    assert (values[:, :48, :48] == 0).all() and np.isnan(values[:, 48:]).all()
    assert (store.read(["v"], TILES[-1]) == -9).all()


def test_a_damaged_shard_is_named(store):
    store.write(TILES[0], {"v": np.ones((7, 48, 48), np.int16)}, "x")
    shard = store.path / "v/c/0/0/0"
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(cropcube.InputError, match="c/0/0/0 is damaged"):
        store.read(["v"], TILES[0])


def test_times_stay_true_when_a_cube_is_extended(tmp_path):
    days = {"2021-07-01": 1000, "2021-07-04": 2000}
    items = write_items(tmp_path, [landsat_item(tmp_path, d, [[v]]) for d, v in days.items()])
    for end in ("07-02", "07-04"):
        cube = {"start": "07-01", "end": end, "step": 1}
        result = build(tmp_path, items, area=own_grid((1, 1)), composite=None, cube=cube)
    assert_array_equal(result.time, np.arange("2021-07-01", "2021-07-05", dtype="datetime64[D]"))
    assert result.red.values.ravel().tolist() == [1000, 0, 0, 2000]
    lazy = cropcube.open_cube(items, start="2021-07-04", end="2021-07-04", **own_grid((1, 1)))
    assert lazy.time.values[0] == np.datetime64("2021-07-04T17:00:30")


def test_tasks_follow_tiles_and_hold_only_their_own_scenes(tmp_path):
    items = []
    for number, (row, col) in enumerate(np.ndindex(20, 20)):
        at = CORNER @ Affine.translation(32 * col, 32 * row)
        ring = [at @ corner for corner in ((0, 0), (32, 0), (32, 32), (0, 32), (0, 0))]
        ground = transform_geom("EPSG:32615", 4326, {"type": "Polygon", "coordinates": [ring]})
        grid = {"proj:code": "EPSG:32615", "proj:transform": at[:6], "proj:shape": [32, 32]}
        assets = {key: {"href": "absent.tif"} for key in ("red", "qa_pixel")}
        for day in range(1, 6):
            properties = {"datetime": f"2021-07-0{day}T17:00:00Z", **grid}
            parts = {"geometry": dict(ground), "properties": properties, "assets": assets}
            items.append({"type": "Feature", "id": f"{number}-{day}", **parts})
    tables = {"area": own_grid((640, 640)), "imagery": {"bands": "red"}, "compute": {"tile": 32}}
    job = load_job(write_job(tmp_path, write_items(tmp_path, items), **tables))
    tasks = plan_job(job, SceneList.find).sites[0].composite_output.tasks
    assert [len(task.layers[0].source.scenes) for task in tasks] == [5] * 400
