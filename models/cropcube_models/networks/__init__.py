"""The table of networks. It imports none of them, so that names can be checked without torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cropcube_models.errors import ModelError

if TYPE_CHECKING:
    from cropcube_models.networks.layers import Network


@dataclass(frozen=True)
class Schedule:
    """How a network is trained. `optimiser` is one of those in `training.optimiser`."""

    steps: int
    batch: int
    patch: int
    learning_rate: float
    optimiser: str = "muon"
    augment: bool = True


@dataclass(frozen=True)
class Architecture:
    """A module of this package with a `build` function, and the defaults that suit it."""

    module: str
    settings: Mapping[str, Any]
    """Keyword arguments of `build`. A model folder keeps its own copy."""
    schedule: Schedule
    temporal: bool = False
    """Whether it has the temporal encoder, whose `build` also takes the number of `periods`."""

    def build(self, channels: int, classes: int, settings: Mapping[str, Any]) -> "Network":
        """A network with random weights."""
        module = import_module(f"{__name__}.{self.module}")
        network: Network = module.build(channels, classes, **settings)
        return network


_ENCODER = {"width": 16, "stem": 32}

ARCHITECTURES = {
    "temporal": Architecture(
        "temporal", {**_ENCODER, "widths": [16, 48, 96]}, Schedule(1500, 16, 64, 0.02), True
    ),
    "pixel": Architecture("pixel", _ENCODER, Schedule(800, 256, 1, 0.01, "adam"), True),
    "compact": Architecture(
        "compact", {"stem": 32, "widths": [16, 48, 96]}, Schedule(3000, 16, 64, 0.02)
    ),
    "resunet": Architecture(
        "resunet", {"widths": [16, 32, 64, 128, 256, 256, 512]}, Schedule(600, 4, 128, 0.02)
    ),
}


def architecture_named(name: str) -> Architecture:
    """Raises ModelError for an unknown name."""
    if name not in ARCHITECTURES:
        raise ModelError(
            f"There is no architecture '{name}'; choose from {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[name]
