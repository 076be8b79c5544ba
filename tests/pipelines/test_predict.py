"""`predict` with models in buckets and workers elsewhere, and how much of a raster it reads."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

import cropcube
from cropcube.cli.app import app
from cropcube.commands import predict_ray
from cropcube.engines.mapper import local_pool
from cropcube.errors import InputError
from cropcube.learning.probing import probe
from cropcube.reading.images import RasterImage
from cropcube_catalog.paths import copy, path_of
from tests.jobs import write_raster


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("predict"), np.random.default_rng(0)
    labels = rng.integers(0, 2, (4, 4), np.uint8).repeat(16, 0).repeat(16, 1)
    values = (rng.normal(1000, 50, (2, 64, 64)) + 900.0 * labels).astype(np.int16)
    image = write_raster(folder / "image.tif", values, names=("red", "nir"))
    truth = write_raster(folder / "labels.tif", labels)
    cropcube.train(images=image, labels=truth, classes="binary", steps=10, out=folder / "model")
    cropcube.predict(folder / "model", image, folder / "map.tif")
    return folder


def read(path):
    with rasterio.open(path) as file:
        return file.read()


def test_a_model_is_read_where_it_is_kept(trained, location, tmp_path):
    for file in (trained / "model").iterdir():
        copy(file, path_of(location) / file.name)
    arguments = ["predict", location, str(trained / "image.tif"), str(tmp_path / "map.tif")]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert_array_equal(read(tmp_path / "map.tif"), read(trained / "map.tif"))


@pytest.mark.parametrize("unseen", [None, "image.tif", "model", "out"])
def test_workers_must_see_the_files(trained, tmp_path, monkeypatch, unseen):
    """The workers are threads, from which a path is taken away as they start."""
    top = shutil.copytree(trained, tmp_path / "files")

    @contextmanager
    def elsewhere(*_):
        if unseen:
            (top / unseen).rename(tmp_path / "hidden")
        with local_pool() as pool:
            yield pool

    monkeypatch.setattr(predict_ray, "ray_pool", elsewhere)
    monkeypatch.setattr("cropcube.store.tiles.TileStore.record_failure", lambda *_: None)
    if unseen == "out":  # the driver's own writes would bring the folder back
        monkeypatch.setattr("cropcube.store.tiles.TileStore.create", lambda _: None)
    arguments = top / "model", top / "image.tif", top / "out/map.tif"
    if unseen:
        with pytest.raises(InputError, match=f"worker cannot see {top / unseen}.*--ray local"):
            cropcube.predict(*arguments, ray="head:6379")
        assert not arguments[2].exists()
    else:
        cropcube.predict(*arguments, ray="head:6379")
        assert_array_equal(read(arguments[2]), read(trained / "map.tif"))


def test_a_probe_reads_each_block_once_and_the_right_pixels(tmp_path, monkeypatch):
    places = np.indices((700, 1100), np.float32) + 1
    image = RasterImage.open(str(write_raster(tmp_path / "places.tif", places)))
    windows, plain = [], RasterImage.read
    monkeypatch.setattr(
        RasterImage, "read", lambda *given: windows.append(given[1]) or plain(*given)
    )
    rows, columns = (probe(image)[:, 0] - 1).T
    blocks = [block for window in windows for block in window.tiles(512, (700, 1100))]
    assert len(blocks) == len(set(blocks))
    squares = np.unique(np.stack([rows, columns]) // 64, axis=1).T
    assert len(squares) == 64
    for top, left in (64 * squares).astype(int):
        expected = places[:, top : top + 64, left : left + 64].reshape(2, -1)[:, ::5] - 1
        held = (rows // 64 == top // 64) & (columns // 64 == left // 64)
        assert_array_equal([rows[held], columns[held]], expected)
