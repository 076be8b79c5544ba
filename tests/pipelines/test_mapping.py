"""The map step against one pass over the whole image, whatever the tiles, order and memory."""

import pickle
import time
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from cropcube.engines.mapper import Mapper, local_pool
from cropcube.engines.runner import run_tasks, thread_pool
from cropcube.errors import CropcubeError
from cropcube.reading.images import RasterImage
from cropcube.space.area import Area
from cropcube.space.windows import Window
from cropcube.steps.mapping import Model, plan_map
from cropcube.steps.tiled import fill
from cropcube_catalog.paths import path_of
from cropcube_models.accuracy import confusion
from cropcube_models.classes import scheme_named
from cropcube_models.features import Features
from cropcube_models.inference.engine import Predictor
from cropcube_models.inputs import Inputs
from cropcube_models.networks import ARCHITECTURES
from cropcube_models.spec import ModelSpec, Normalisation
from cropcube_models.weights import write_model
from tests.jobs import write_raster

INPUTS = Inputs(("red", "nir", "swir1"), (None,), None, True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A U-Net with random weights, whose answer at a pixel depends on its neighbours."""
    torch.manual_seed(0)
    scaling, compact = Normalisation((0.2,) * 3, (0.05,) * 3), ARCHITECTURES["compact"]
    channels = Features(INPUTS, scaling, False).channels
    network = compact.build(channels, 3, compact.settings)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    network(torch.randn(2, channels, 64, 64))
    scheme, folder = scheme_named("cdl-corn-soy"), tmp_path_factory.mktemp("model")
    settings = dict(compact.settings)
    spec = ModelSpec("compact", settings, INPUTS, scaling, scheme, network.halo, network.stride, 0)
    write_model(folder, spec, network)
    return Model.load(folder)


def planned(folder, model, shape, tile):
    values = np.random.default_rng(0).integers(1000, 3000, (3, *shape), np.int16)
    path = write_raster(folder / "image.tif", values, names=INPUTS.bands)
    image = RasterImage.open(str(path), model=INPUTS, scale=1e-4, offset=0)
    area = Area.of_grid(image.grid)
    return plan_map(folder / "map.zarr", area, image, model, "float32", tile, lambda _: 0)


def stored(output):
    grid = output.store.layout.grid
    return output.store.read(["class", "confidence"], Window.whole((grid.height, grid.width)))


def assert_is_one_pass(output, model):
    image, found = output.tasks[0].image, stored(output)
    whole = Predictor(model.folder, "cpu", "float32").predict(
        image.read(Window.whole(found.shape[1:]))
    )
    assert len(np.unique(whole.classes)) > 1
    assert_array_equal(found, [whole.classes, whole.confidence])


def test_tiles_of_32_leave_no_seam(tmp_path, model):
    output = planned(tmp_path, model, (100, 130), 32)
    fill([output], local_pool, "map")
    assert_is_one_pass(output, model)


@pytest.mark.parametrize("shape", [(600, 600), (40, 25)])
def test_every_pixel_is_mapped_once_up_to_the_edges(tmp_path, model, shape):
    output, written = planned(tmp_path, model, shape, 512), np.zeros(shape, int)
    fill([output], local_pool, "map")
    for task in output.tasks:
        written[task.tile.slices] += 1
    assert (written == 1).all()
    assert confusion(np.ones(shape, np.uint8), stored(output)[0], 3).sum() == shape[0] * shape[1]


@pytest.mark.parametrize(("workers", "last"), [(1, 2), (3, 0)])
def test_tiles_that_end_out_of_order_land_in_their_own_windows(tmp_path, model, workers, last):
    output, ended = planned(tmp_path, model, (32, 96), 32), []
    output.store.create()

    def run(number, mapper):
        while number == 0 and workers > 1 and len(ended) < 2:
            time.sleep(0.01)
        output.tasks[number](mapper)
        return number

    with thread_pool(workers, Mapper(None)) as pool:
        for task, number in run_tasks(pool, [partial(run, n) for n in range(3)], "map"):
            assert task.args == (number,)
            ended.append(number)
    assert ended[-1] == last
    assert_is_one_pass(output, model)


def short_of_memory(monkeypatch, side):
    """The network fails on more than side x side pixels. Counts the passes that fit, or not."""
    passes, predict = Counter(), Predictor.predict

    def limited(self, pixels, core=None):
        if core is not None:
            fits = max(part.stop - part.start for part in core) <= side
            passes[fits] += 1
            if not fits:
                raise torch.OutOfMemoryError("CUDA out of memory")
        return predict(self, pixels, core)

    monkeypatch.setattr(Predictor, "predict", limited)
    return passes


def test_a_gpu_short_of_memory_gets_smaller_windows_and_the_same_map(tmp_path, model, monkeypatch):
    output, passes = planned(tmp_path, model, (250, 600), 256), short_of_memory(monkeypatch, 70)
    fill([output], partial(thread_pool, 1, Mapper(None)), "map")
    assert passes[False] == 2  # 256 and 128, in the first tile only
    assert_is_one_pass(output, model)


def test_a_gpu_with_no_memory_says_so(tmp_path, model, monkeypatch):
    short_of_memory(monkeypatch, 0)
    with pytest.raises(CropcubeError, match="too little free memory for a window of 32 pixels"):
        fill([planned(tmp_path, model, (64, 64), 64)], local_pool, "map")


def test_a_task_for_a_bucket_carries_no_credential(tmp_path, model, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "EARTHDATA_TOKEN"):
        monkeypatch.setenv(name, "do-not-send")
    task = planned(tmp_path, model, (32, 32), 32).tasks[0]
    store = replace(task.store, path=path_of("s3://results/map.zarr"))
    sent = pickle.dumps(replace(task, store=store, model=path_of("s3://results/model")))
    assert b"s3://results" in sent and b"do-not-send" not in sent
