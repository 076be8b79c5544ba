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
    settling: float = 0.0
    """The share of the steps, at the end, in which batch norms keep their statistics."""

    def is_settling(self, step: int) -> bool:
        return step >= (1 - self.settling) * self.steps


@dataclass(frozen=True)
class Architecture:
    """A module of this package with a `build` function, and the defaults that suit it."""

    module: str
    settings: Mapping[str, Any]
    """Keyword arguments of `build`. A model folder keeps its own copy."""
    schedule: Schedule
    temporal: bool = False
    """Whether it has the temporal encoder, whose `build` also takes the number of `periods`."""
    imagenet: str | None = None
    """The Hugging Face repository of its encoder's weights; `build` then also takes `pretrain`."""

    @property
    def is_aerial(self) -> bool:
        """Whether it is meant for images in which a field is hundreds of pixels wide."""
        return self.imagenet is not None

    def build(self, channels: int, classes: int, settings: Mapping[str, Any]) -> "Network":
        """A network with random weights."""
        module = import_module(f"{__name__}.{self.module}")
        network: Network = module.build(channels, classes, **settings)
        return network


_ENCODER = {"width": 16, "stem": 32}
_AERIAL = Schedule(1500, 16, 128, 0.008, settling=0.2)


def _deeplab(*, attention: bool) -> Architecture:
    settings = {"encoder": "tu-mobilenetv2_100", "widths": [128, 64], "rates": [4, 8, 12]}
    weights = "timm/mobilenetv2_100.ra_in1k"
    return Architecture("deeplab", {**settings, "attention": attention}, _AERIAL, imagenet=weights)


def _baseline(decoder: str, weights: str, window: int, halo: int) -> Architecture:
    encoder = f"tu-{weights.partition('.')[0]}"
    settings = {"encoder": encoder, "decoder": decoder, "window": window, "halo": halo}
    return Architecture("baselines", settings, _AERIAL, imagenet=f"timm/{weights}")


ARCHITECTURES = {
    "temporal": Architecture(
        "temporal", {**_ENCODER, "widths": [16, 48, 96]}, Schedule(1500, 16, 64, 0.02), True
    ),
    "pixel": Architecture("pixel", _ENCODER, Schedule(1400, 256, 1, 0.025, "adam"), True),
    "compact": Architecture(
        "compact", {"stem": 32, "widths": [16, 48, 96]}, Schedule(3000, 16, 64, 0.02)
    ),
    "resunet": Architecture(
        "resunet", {"widths": [16, 32, 64, 128, 256, 256, 512]}, Schedule(600, 4, 128, 0.02)
    ),
    "deeplab-se": _deeplab(attention=True),
    "deeplab": _deeplab(attention=False),
    "unet": _baseline("unet", "resnet34.a1_in1k", 1024, 96),
    "pspnet": _baseline("pspnet", "resnet50.a1_in1k", 256, 32),
    "deeplab-xception": _baseline("deeplabv3plus", "xception65.ra3_in1k", 256, 32),
}


def architecture_named(name: str) -> Architecture:
    """Raises ModelError for an unknown name."""
    if name not in ARCHITECTURES:
        raise ModelError(
            f"There is no architecture '{name}'; choose from {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[name]
