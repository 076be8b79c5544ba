"""The table of networks. It imports none of them, so that names can be checked without torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cropcube_models.errors import ModelError

if TYPE_CHECKING:
    from cropcube_models.networks.layers import Network


@dataclass(frozen=True)
class Architecture:
    """A module of this package with a `build` function, and the defaults that suit it."""

    module: str
    settings: Mapping[str, Any]
    """Keyword arguments of `build`. A model folder keeps its own copy."""
    steps: int
    batch: int
    patch: int
    learning_rate: float

    def build(self, channels: int, classes: int, settings: Mapping[str, Any]) -> "Network":
        """A network with random weights."""
        module = import_module(f"{__name__}.{self.module}")
        network: Network = module.build(channels, classes, **settings)
        return network


ARCHITECTURES = {
    "compact": Architecture(
        module="compact",
        settings={"stem": 32, "widths": [16, 48, 96]},
        steps=3000,
        batch=16,
        patch=64,
        learning_rate=0.02,
    ),
    "resunet": Architecture(
        module="resunet",
        settings={"widths": [16, 32, 64, 128, 256, 256, 512]},
        steps=600,
        batch=4,
        patch=128,
        learning_rate=0.02,
    ),
}


def architecture_named(name: str) -> Architecture:
    """Raises ModelError for an unknown name."""
    if name not in ARCHITECTURES:
        raise ModelError(
            f"There is no architecture '{name}'; choose from {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[name]
