"""The network that a run starts from: random, from ImageNet, or a model to fine-tune."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from cropcube_models.classes import ClassScheme
from cropcube_models.domain import Domain
from cropcube_models.errors import ModelError
from cropcube_models.features import Features
from cropcube_models.inputs import Inputs
from cropcube_models.networks import ARCHITECTURES, architecture_named
from cropcube_models.networks.layers import Head, Network
from cropcube_models.spec import ModelSpec, Normalisation, read_spec
from cropcube_models.training.imagenet import RANDOM, find_weights, load_imagenet
from cropcube_models.training.points import Points
from cropcube_models.training.settings import TrainSettings
from cropcube_models.weights import load_network


def starting_point(
    settings: TrainSettings, inputs: Inputs, classes: ClassScheme, points: Points, base: Path | None
) -> tuple[ModelSpec, Network]:
    """A spec with no training record yet, and its network in the mode that it is trained in."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        if base is None:
            spec, network = _fresh(str(settings.arch), settings.weights, inputs, classes, points)
        else:
            spec, network = _continued(base, str(settings.arch), classes)
            here = Domain.of(points.series, spec.inputs)
            spec = replace(spec, domain=spec.domain and spec.domain.widened(here))
    parameters = sum(parameter.numel() for parameter in network.parameters())
    spec = replace(spec, halo=network.halo, stride=network.stride, window=network.window)
    return replace(spec, parameters=parameters), network


def _fresh(
    arch: str, weights: str | None, inputs: Inputs, classes: ClassScheme, points: Points
) -> tuple[ModelSpec, Network]:
    architecture, normalisation = architecture_named(arch), Normalisation.of(points.series)
    settings = dict(architecture.settings)
    if architecture.temporal:
        settings["periods"] = len(inputs.periods)
    canopy = architecture.temporal and inputs.is_series
    channels = Features(inputs, normalisation, canopy).channels
    domain = Domain.of(points.series, inputs)
    spec = ModelSpec(arch, settings, inputs, normalisation, classes, 0, 1, 0, canopy, domain)
    if (weights := weights or architecture.imagenet) and weights != RANDOM:
        settings = {**settings, "pretrain": partial(load_imagenet, find_weights(weights), inputs)}
    return spec, architecture.build(channels, len(classes.names), settings)


def _continued(base: Path, arch: str, classes: ClassScheme) -> tuple[ModelSpec, Network]:
    """In evaluation mode: a few points would spoil the statistics of its batch norms."""
    spec = read_spec(base)
    network = load_network(base, spec, per_pixel=arch == "pixel")
    if arch != spec.arch:
        kept = {
            name: spec.arch_settings[name] for name in (*ARCHITECTURES[arch].settings, "periods")
        }
        spec = replace(spec, arch=arch, arch_settings=kept)
    if lost := [name for name in spec.classes.names if name not in classes.names]:
        raise ModelError(
            f"The model at {base} has the class '{lost[0]}' and these classes do not; fine-tuning "
            f"can add to {', '.join(spec.classes.names)}, but cannot drop one."
        )
    for head in network.modules():
        if isinstance(head, Head):
            _give_classes(head, spec.classes.names, classes.names)
    return replace(spec, classes=classes, training={}, provenance={}), network


def _give_classes(head: Head, known: tuple[str, ...], wanted: tuple[str, ...]) -> None:
    """A class that is new to the model starts as the mean of the others."""
    rows = [known.index(name) if name in known else -1 for name in wanted]
    for name, values in list(head.named_parameters()):
        extended = torch.cat([values, values.mean(dim=0, keepdim=True)]).detach()
        setattr(head, name, nn.Parameter(extended[rows]))
    head.out_features = len(wanted)
