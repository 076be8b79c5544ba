"""Training from sources to a model folder."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from cropcube_models.accuracy import Accuracy, confusion
from cropcube_models.classes import ClassScheme
from cropcube_models.devices import DTYPES, choose_device, choose_precision, keep_freed_memory
from cropcube_models.errors import ModelError
from cropcube_models.features import channel_count
from cropcube_models.inference.engine import Predictor
from cropcube_models.inference.fusion import round_weights
from cropcube_models.inference.windows import round_up
from cropcube_models.networks import architecture_named
from cropcube_models.networks.layers import Network
from cropcube_models.pixels import Window
from cropcube_models.spec import Inputs, ModelSpec, write_spec
from cropcube_models.training.batches import Batches
from cropcube_models.training.checkpoint import Checkpoint
from cropcube_models.training.optimiser import Optimiser, rate_factor
from cropcube_models.training.sample import Block, class_pixels, draw_sample
from cropcube_models.training.settings import TRAINING_VERSION, Schedule, TrainSettings
from cropcube_models.training.sources import TrainingSource
from cropcube_models.weights import write_model

# The last steps see patches upright, so that the network can learn what does have a direction:
# shadows, or labels that lie half a pixel off the imagery.
_TURNED_SHARE = 0.8
_CURVE_POINTS = 100

Progress = Callable[[int, int, float], None]
"""Called after every step with the steps done, their total and the loss."""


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
    checkpoint: Path | None = None,
    progress: Progress | None = None,
) -> Trained:
    """Train a network and write its model folder to `out`.

    `checkpoint` is a folder for the state of the run. Calling again with the same data and
    settings resumes from it, and it is cleared at the end. Raises ModelError for unusable labels.
    """
    device = choose_device(settings.device)
    precision = choose_precision(settings.precision, device)
    _check_folder(out)
    sample = draw_sample(sources, inputs, classes, settings)
    normalisation = sample.normalisation()
    keep_freed_memory()

    architecture = architecture_named(settings.arch)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        network = architecture.build(
            channel_count(inputs), len(classes.names), architecture.settings
        )
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(network, DTYPES[precision])
    largest = max(max(block.labels.shape) for block in sample.training)
    patch = round_up(min(settings.schedule.patch, largest), network.stride)
    schedule = replace(settings.schedule, patch=patch)
    batches = Batches(sample.training, normalisation, schedule.batch, patch, settings.seed)

    store = None
    if checkpoint is not None:
        run = (TRAINING_VERSION, architecture, classes.names, schedule, settings.seed, precision)
        tensors = {**network.state_dict(), **optimiser.state}
        store = Checkpoint(checkpoint, f"{run} {sample.digest()}", tensors)
    losses = store.restore() if store else []
    for step in range(len(losses), schedule.steps):
        losses.append(_take_step(network, optimiser, batches, step, schedule, device, precision))
        if store and len(losses) % settings.checkpoint_every == 0:
            store.save(losses)
        if progress:
            progress(len(losses), schedule.steps, losses[-1])

    summary = {
        "settings": {
            **asdict(settings),
            **asdict(schedule),
            "precision": precision,
            "device": device.type,
        },
        "seed": settings.seed,
        "pixels": dict(zip(classes.names, class_pixels(sample.training).tolist(), strict=True)),
        "loss": _curve(losses),
        "validation": None,
    }
    spec = ModelSpec(
        arch=settings.arch,
        arch_settings=dict(architecture.settings),
        inputs=inputs,
        normalisation=normalisation,
        classes=classes,
        halo=network.halo,
        stride=network.stride,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        training=summary,
    )
    round_weights(network)
    write_model(out, spec, network)
    validation = None
    if sample.validation:
        validation = _assess(Predictor(out, str(device), precision), sample.validation)
        spec = replace(spec, training={**summary, "validation": validation.to_json()})
        write_spec(out, spec)
    if store:
        store.remove()
    windows: list[list[Window]] = [[] for _ in sources]
    for block in sorted(sample.training, key=lambda b: (b.window[0].start, b.window[1].start)):
        windows[block.source].append(block.window)
    return Trained(spec, windows, validation)


def _check_folder(out: Path) -> None:
    """Fail now, not after minutes of training."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise ModelError(
            f"The model cannot go to {out} because {nearest} is a file; name a folder."
        )


def _take_step(
    network: Network,
    optimiser: Optimiser,
    batches: Batches,
    step: int,
    schedule: Schedule,
    device: torch.device,
    precision: str,
) -> float:
    x, targets = batches.draw(step, device, turn=step < _TURNED_SHARE * schedule.steps)
    x = x.to(DTYPES[precision]).contiguous(memory_format=torch.channels_last)
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16"):
            logits = network(x)
        # Summed here, because the kernel's own mean adds in no fixed order on a GPU.
        each = functional.cross_entropy(logits, targets, ignore_index=-1, reduction="none")
        loss = each.sum() / (targets >= 0).sum()
        loss.backward()
    optimiser.update(step, schedule.learning_rate * rate_factor(step, schedule.steps))
    value = loss.item()
    if not math.isfinite(value):
        raise ModelError(f"Training diverged at step {step + 1}; lower the learning rate.")
    return value


def _curve(losses: list[float]) -> list[list[float]]:
    """Pairs of a step and the mean loss since the pair before."""
    width = math.ceil(len(losses) / _CURVE_POINTS)
    return [
        [min(start + width, len(losses)), round(float(np.mean(losses[start : start + width])), 5)]
        for start in range(0, len(losses), width)
    ]


def _assess(predictor: Predictor, blocks: Sequence[Block]) -> Accuracy:
    names = predictor.spec.classes.names
    matrices = [
        confusion(block.labels, predictor.predict(block.pixels).classes, len(names))
        for block in blocks
    ]
    return Accuracy.from_confusion(np.sum(matrices, axis=0), names)
