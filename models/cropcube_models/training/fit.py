"""Training from labelled rasters or point samples to a model folder."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from cropcube_models.accuracy import Accuracy, confusion
from cropcube_models.classes import ClassScheme
from cropcube_models.devices import DTYPES, choose_device, choose_precision, keep_freed_memory
from cropcube_models.errors import ModelError
from cropcube_models.features import Features
from cropcube_models.inference.engine import Predictor
from cropcube_models.inference.fusion import round_weights
from cropcube_models.inference.windows import round_up
from cropcube_models.inputs import Inputs
from cropcube_models.networks import Schedule
from cropcube_models.pixels import Window
from cropcube_models.spec import ModelSpec, write_spec
from cropcube_models.training.aerial import AerialBatches
from cropcube_models.training.augmentation import LOCAL
from cropcube_models.training.balance import balance
from cropcube_models.training.batches import Batches
from cropcube_models.training.checkpoint import Checkpoint
from cropcube_models.training.loop import Loop, Progress, Share
from cropcube_models.training.points import PointBatches, Points
from cropcube_models.training.sample import Block, class_pixels, draw_sample, require_two_classes
from cropcube_models.training.settings import TRAINING_VERSION, TrainSettings
from cropcube_models.training.sources import TrainingSource
from cropcube_models.training.start import starting_point
from cropcube_models.weights import write_model

_CURVE_POINTS = 100


@dataclass(frozen=True)
class Trained:
    """`training_windows` has, for each source, disjoint windows that hold all that was learnt from.

    `validation` is None where the labels were too few to hold any out.
    """

    spec: ModelSpec
    training_windows: list[list[Window]]
    validation: Accuracy | None


def train(
    sources: Sequence[TrainingSource],
    inputs: Inputs,
    classes: ClassScheme,
    out: Path,
    settings: TrainSettings,
    *,
    base: Path | None = None,
    checkpoint: Path | None = None,
    progress: Progress | None = None,
) -> Trained:
    """Train a network, or fine-tune the model at `base`, and write its model folder to `out`.

    `checkpoint` is a folder for the state of the run. Calling again with the same data and
    settings resumes from it, and it is cleared at the end. In a torch.distributed group the
    workers split each batch, and the first writes. Raises ModelError for unusable labels.
    """
    device, share = choose_device(settings.device), Share.of_group()
    precision = choose_precision(settings.precision, device)
    _check_folder(out)
    settings = settings.suited(inputs, base)
    sample = draw_sample(sources, inputs, classes, settings)
    points = sample.points(settings.seed)
    keep_freed_memory()
    spec, network = starting_point(settings, inputs, classes, points, base)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    schedule, losses, store = settings.schedule, [], None
    if (pixel := network.per_pixel()) is not None:
        above = schedule.steps if pixel is not network else None
        alone = settings.pixel_schedule(len(points), above)
        losses = _train_pixels(pixel, [points], spec, settings, alone, None if above else progress)
        pixel.requires_grad_(False).eval()
        schedule = schedule if above else alone
    if pixel is not network:
        largest = max(max(block.labels.shape) for block in sample.training)
        patch = round_up(min(schedule.patch, largest), network.stride)
        schedule = replace(schedule, patch=patch, batch=max(schedule.batch, 2 * share.workers))
        drawn = sample.training, Features.of(spec), schedule, settings.seed
        batches = AerialBatches(*drawn) if settings.is_aerial else Batches(*drawn, _reach(settings))
        if checkpoint is not None:
            run = TRAINING_VERSION, spec, schedule, settings.seed, settings.weights, precision
            store = Checkpoint(checkpoint, f"{run} {sample.digest()}", settings.checkpoint_every)
        losses = Loop(network, batches, schedule, device, precision, share).run(store, progress)

    spec = _summarised(spec, settings, schedule, class_pixels(sample.training), losses, precision)
    windows: list[list[Window]] = [[] for _ in sources]
    for block in sorted(sample.training, key=lambda b: (b.window[0].start, b.window[1].start)):
        windows[block.source].append(block.window)
    if share.rank:
        return Trained(spec, windows, None)
    if settings.is_aerial:
        balance(network, sample.training, Features.of(spec), DTYPES[precision])
    round_weights(network)
    write_model(out, spec, network)
    validation = None
    if sample.validation:
        validation = _assess(Predictor(out, str(device), precision), sample.validation)
        spec = replace(spec, training={**spec.training, "validation": validation.to_json()})
        write_spec(out, spec)
    if store:
        store.remove()
    return Trained(spec, windows, validation)


def train_on_points(
    sets: Sequence[Points],
    inputs: Inputs,
    classes: ClassScheme,
    out: Path,
    settings: TrainSettings,
    *,
    base: Path | None = None,
    progress: Progress | None = None,
) -> ModelSpec:
    """Train the per-pixel network, or fine-tune that of `base`, on sets that weigh the same.

    Nothing is held out, because neighbouring samples would flatter it. Raises ModelError.
    """
    _check_folder(out)
    settings = replace(settings, arch="pixel", tuning=base is not None)
    sets = [usable for each in sets if len(usable := each.usable())]
    if not sets:
        raise ModelError("No sample has both a label and a clear period.")
    points = Points.joined(sets)
    counts = np.bincount(points.labels, minlength=len(classes.names) + 1)[1:]
    require_two_classes(counts, classes)
    spec, network = starting_point(settings, inputs, classes, points, base)
    schedule = settings.pixel_schedule(len(points), None)
    losses = _train_pixels(network, sets, spec, settings, schedule, progress)
    spec = _summarised(spec, settings, schedule, counts, losses, "float32")
    round_weights(network)
    write_model(out, spec, network)
    return spec


def _train_pixels(
    network: nn.Module,
    sets: Sequence[Points],
    spec: ModelSpec,
    settings: TrainSettings,
    schedule: Schedule,
    progress: Progress | None,
) -> list[float]:
    """Seconds of work, so every worker of a group does all of it, and no checkpoint is kept."""
    device, threads = choose_device(settings.device), torch.get_num_threads()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    batches = PointBatches(sets, Features.of(spec), schedule.batch, settings.seed, _reach(settings))
    torch.set_num_threads(1)  # on tensors this small, more threads only wait for each other
    try:
        return Loop(network, batches, schedule, device, "float32").run(None, progress)
    finally:
        torch.set_num_threads(threads)


def _reach(settings: TrainSettings) -> float:
    return 0.0 if not settings.schedule.augment else LOCAL if settings.tuning else 1.0


def _check_folder(out: Path) -> None:
    """Fail now, not after minutes of training."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise ModelError(
            f"The model cannot go to {out} because {nearest} is a file; name a folder."
        )


def _summarised(
    spec: ModelSpec,
    settings: TrainSettings,
    schedule: Schedule,
    counts: np.ndarray,
    losses: list[float],
    precision: str,
) -> ModelSpec:
    used = {"precision": precision, "device": choose_device(settings.device).type}
    width = math.ceil(len(losses) / _CURVE_POINTS)
    summary = {
        "settings": {**asdict(settings), **asdict(schedule), **used},
        "seed": settings.seed,
        "pixels": dict(zip(spec.classes.names, counts.tolist(), strict=True)),
        "loss": [  # a step, and the mean since the pair before
            [min(at + width, len(losses)), round(float(np.mean(losses[at : at + width])), 5)]
            for at in range(0, len(losses), width)
        ],
        "validation": None,
    }
    return replace(spec, training=summary)


def _assess(predictor: Predictor, blocks: Sequence[Block]) -> Accuracy:
    names = predictor.spec.classes.names
    matrices = [
        confusion(block.labels, predictor.predict(block.pixels).classes, len(names))
        for block in blocks
    ]
    return Accuracy.from_confusion(np.sum(matrices, axis=0), names)
