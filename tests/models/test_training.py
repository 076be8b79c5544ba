from dataclasses import replace

import numpy as np
import pytest
import torch

from cropcube_models.classes import scheme_named
from cropcube_models.errors import ModelError
from cropcube_models.features import Features
from cropcube_models.inference.engine import Predictor
from cropcube_models.inputs import Inputs
from cropcube_models.networks import Schedule
from cropcube_models.pixels import Pixels
from cropcube_models.spec import WEIGHTS_FILE, Normalisation, read_spec
from cropcube_models.training.batches import Batches
from cropcube_models.training.fit import train
from cropcube_models.training.loop import Share
from cropcube_models.training.optimiser import orthogonalise
from cropcube_models.training.sample import draw_sample
from cropcube_models.training.settings import TrainSettings
from cropcube_models.training.sources import ArraySource

CLASSES = scheme_named("cdl-corn-soy")
QUICK = TrainSettings(steps=6, batch=4, patch=32, checkpoint_every=2, device="cpu")


def weights(folder):
    return (folder / WEIGHTS_FILE).read_bytes()


def stop_at(last):
    def progress(step, total, loss):
        if step == last:
            raise KeyboardInterrupt

    return progress


def test_learns_and_copes_with_a_missing_period(fields, inputs, tmp_path):
    trained = train([fields(200, 200)], inputs, CLASSES, tmp_path, replace(QUICK, steps=100))
    assert read_spec(tmp_path) == trained.spec
    assert trained.validation.overall > 0.97
    assert trained.spec.training["loss"][-1][1] < trained.spec.training["loss"][0][1] / 3

    unseen = fields(96, 96, seed=1)
    unseen.image.values[0, :, :48] = -9999
    unseen.image.values[1, :, 48:] = -9999
    assert (Predictor(tmp_path).predict(unseen.image).classes == unseen.classes).mean() > 0.95


def test_seed_decides_and_resuming_changes_nothing(fields, inputs, tmp_path):
    job = [fields(100, 100)], inputs, CLASSES
    state = tmp_path / "state"
    straight = train(*job, tmp_path / "straight", QUICK)
    train(*job, tmp_path / "reseeded", replace(QUICK, seed=1))
    with pytest.raises(KeyboardInterrupt):
        train(*job, tmp_path / "resumed", QUICK, checkpoint=state, progress=stop_at(5))
    steps = []
    resumed = train(
        *job, tmp_path / "resumed", QUICK, checkpoint=state, progress=lambda *p: steps.append(p[:2])
    )
    assert steps == [(5, 6), (6, 6)]
    assert weights(tmp_path / "resumed") == weights(tmp_path / "straight")
    assert weights(tmp_path / "reseeded") != weights(tmp_path / "straight")
    assert resumed.spec == straight.spec
    assert not state.exists()


@pytest.mark.parametrize("change", ["data", "damage"])
def test_an_unusable_checkpoint_is_ignored(fields, inputs, tmp_path, change):
    rest, state = (inputs, CLASSES, tmp_path / "model", QUICK), tmp_path / "state"
    with pytest.raises(KeyboardInterrupt):
        train([fields(64, 64)], *rest, checkpoint=state, progress=stop_at(3))
    if change == "damage":
        next(state.iterdir()).write_bytes(b"torn")
    steps = []
    source = fields(64, 64, seed=int(change == "data"))
    train([source], *rest, checkpoint=state, progress=lambda step, *_: steps.append(step))
    assert steps[0] == 1


def test_nothing_outside_the_training_windows_affects_the_weights(fields, inputs, tmp_path):
    sources = [fields(150, 170), fields(40, 90, seed=1)]
    trained = train(sources, inputs, CLASSES, tmp_path / "first", QUICK)
    held_out = 0
    for source, windows in zip(sources, trained.training_windows, strict=True):
        hits = np.zeros(source.shape, int)
        for window in windows:
            hits[window] += 1
        assert hits.max() == 1
        held_out += (hits == 0).sum()
        source.image.values[:, :, hits == 0] = 5000
        source.classes[hits == 0] = source.classes[hits == 0] % 3 + 1
    assert trained.validation.pixels == held_out > 0
    train(sources, inputs, CLASSES, tmp_path / "second", QUICK)
    assert weights(tmp_path / "first") == weights(tmp_path / "second")


def test_a_state_is_sampled_within_the_memory_budget(fields, inputs):
    chip = fields(400, 400)

    class State:
        shape = (20_000, 20_000)
        bytes_read = 0

        def labels(self, window):
            rows, columns = (part.stop - part.start for part in window)
            return chip.classes[:rows, :columns] * (window[0].start > 15_000)

        def pixels(self, window):
            assert window[0].start > 15_000
            part = chip.image.crop(tuple(slice(0, span.stop - span.start) for span in window))
            self.bytes_read += part.values.nbytes
            return part

    state = State()
    sample = draw_sample([state], inputs, CLASSES, TrainSettings(memory_mib=20))
    assert 15 * 2**20 < state.bytes_read < 21 * 2**20
    assert sum(block.nbytes for block in sample.training + sample.validation) <= 20 * 2**20
    assert len(sample.validation) == 2


@pytest.mark.parametrize("arch", ["compact", "resunet"])
def test_one_tiny_photograph(arch, tmp_path):
    values = np.random.default_rng(0).integers(0, 256, (1, 3, 21, 30), np.uint8)
    values[0, 2] = 255
    binary = scheme_named("binary")
    image = Pixels(values, (1 / 255,) * 3, (0,) * 3, None)
    source = ArraySource(image, binary.encode(values[0, 0] > 128))
    rgb = Inputs(("1", "2", "3"), (None,), None, False)
    trained = train([source], rgb, binary, tmp_path, TrainSettings(arch, steps=1, batch=2))
    assert trained.validation is None
    assert trained.training_windows == [[np.s_[0:21, 0:30]]]
    assert Predictor(tmp_path).predict(image).classes.all()


def test_patches_stay_aligned_with_sparse_labels(inputs):
    labels = np.zeros((90, 70), np.uint8)
    labels[3, 60], labels[80, 11] = 1, 2
    values = np.broadcast_to(1 + 5.0 * labels, (2, 3, 90, 70))
    source = ArraySource(Pixels(values, (1,) * 3, (0,) * 3, None), labels)
    sample = draw_sample([source], inputs, CLASSES, QUICK)
    features = Features(inputs, Normalisation((1,) * 3, (5,) * 3), canopy=False)
    batches = Batches(sample.training, features, Schedule(10, 64, 32, 0.1), seed=0, reach=1)
    x, targets = batches.draw(0, torch.device("cpu"), Share())
    x = x.unflatten(1, (2, 4))
    assert (targets >= 0).flatten(1).any(dim=1).all()
    assert torch.equal(x[:, :, 0].amax(dim=1).round().long(), targets + 1)
    assert (x[:, :, 3].sum(dim=1)[targets >= 0] == 1).any(), "some periods are hidden"


def test_orthogonalise_is_near_the_svd_answer():
    matrix = torch.randn(16, 90, generator=torch.manual_seed(0)) * torch.logspace(0, 1, 16)[:, None]
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrix, torch.float32) - u @ vh, 2) < 0.35


@pytest.mark.parametrize(
    ("label", "value", "cause"),
    [
        (0, 1000, "no labelled pixels"),
        (2, 1000, "Every labelled pixel is 'soybean'"),
        (1, -9999, "No labelled pixel has imagery"),
        (9, 1000, "has class 9"),
    ],
)
def test_unusable_labels(fields, inputs, tmp_path, label, value, cause):
    source = fields(64, 64)
    source.classes[:], source.image.values[:] = label, value
    with pytest.raises(ModelError, match=cause):
        train([source], inputs, CLASSES, tmp_path / "model", QUICK)
    assert not (tmp_path / "model").exists()


def test_a_file_in_the_way_is_noticed_before_training(fields, inputs, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ModelError, match="is a file"):
        train(
            [fields(64, 64)], inputs, CLASSES, tmp_path / "file/model", QUICK, progress=stop_at(1)
        )


@pytest.mark.parametrize(
    "setting",
    [
        {"arch": "vit"},
        {"steps": 0},
        {"steps": 1.5},
        {"seed": -1},
        {"batch": 1},
        {"learning_rate": float("nan")},
        {"validation_fraction": 0.9},
    ],
)
def test_bad_settings(setting):
    with pytest.raises(ModelError):
        TrainSettings(**setting)
