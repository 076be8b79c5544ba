"""What a user may choose about training."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from cropcube_models.errors import ModelError
from cropcube_models.inputs import Inputs
from cropcube_models.networks import Schedule, architecture_named
from cropcube_models.spec import read_spec

TRAINING_VERSION = 2
"""Raise this when the same data and settings would give other weights."""

# The recipe of Zhang, Zhang, Duan and Yang. Its batch doubles with each further year.
PRESETS = {"paper": ("resunet", Schedule(500_000, 32, 256, 1e-4, "caffe", augment=False))}

_TUNE_PATCHES = Schedule(150, 16, 32, 2e-3, "adam")
_TUNE_PIXELS = Schedule(400, 128, 1, 2e-3, "adam")
_TUNE_AERIAL = Schedule(300, 16, 128, 1e-4, "adam", settling=0.2)
_SAMPLES_A_STEP, _MOST_PIXEL_STEPS = 25, 3000


@dataclass(frozen=True)
class TrainSettings:
    """None takes the default. Raises ModelError for a value out of range."""

    arch: str | None = None
    steps: int | None = None
    seed: int = 0
    batch: int | None = None
    patch: int | None = None
    """Side in pixels; it is rounded up to the network's stride."""
    learning_rate: float | None = None
    preset: str | None = None
    augment: bool | None = None
    weights: str | None = None
    """Of an ImageNet encoder: a safetensors file, a Hugging Face repository, or "none"."""
    validation_fraction: float = 0.1
    memory_mib: int = 640
    """The most imagery to hold. Larger sources are sampled."""
    checkpoint_every: int = 200
    precision: str = "auto"
    device: str = "auto"
    tuning: bool = False
    """Set by `suited`, for a run that starts from a trained model."""

    def __post_init__(self) -> None:
        if self.arch is not None:
            architecture_named(self.arch)
        if self.preset is not None and self.preset not in PRESETS:
            raise ModelError(f"There is no preset '{self.preset}'; choose {', '.join(PRESETS)}.")
        # Batch norm needs two values a channel, and the coarsest level may be one pixel.
        least = {"steps": 1, "seed": 0, "batch": 2, "patch": 16}
        for name, minimum in {**least, "memory_mib": 1, "checkpoint_every": 1}.items():
            value = getattr(self, name)
            if value is not None and (type(value) is not int or not minimum <= value < 2**63):
                raise ModelError(
                    f"The training setting {name} is {value!r}; "
                    f"give a whole number of {minimum} or more."
                )
        if self.learning_rate is not None and not 0 < self.learning_rate < math.inf:
            raise ModelError(f"The learning rate is {self.learning_rate}; give a positive number.")
        if not 0 <= self.validation_fraction <= 0.5:
            raise ModelError(
                f"The validation fraction is {self.validation_fraction}; give one from 0 to 0.5."
            )

    def suited(self, inputs: Inputs, base: Path | None = None) -> Self:
        """With the network chosen: that of `base` or the preset, or the best for the inputs."""
        if base is None:
            usual = "temporal" if inputs.is_series else "compact"
            arch = self.arch or (PRESETS[self.preset][0] if self.preset else usual)
            if self.weights and not architecture_named(arch).imagenet:
                raise ModelError(f"The {arch} network has no ImageNet encoder; give no weights.")
            return replace(self, arch=arch)
        if self.weights:
            raise ModelError("Fine-tuning starts from the model's own weights; give no others.")
        arch = read_spec(base).arch
        if self.arch not in (None, arch):
            raise ModelError(f"The model to fine-tune is {arch}, not {self.arch}; name no network.")
        # Field points are too few to spare any.
        return replace(self, arch=arch, tuning=True, validation_fraction=0)

    def for_years(self, years: int) -> Self:
        """With a preset's batch for that many years of data."""
        if self.preset is None or self.batch:
            return self
        return replace(self, batch=PRESETS[self.preset][1].batch << min(years - 1, 2))

    @property
    def schedule(self) -> Schedule:
        """These settings over the defaults of the preset, of fine-tuning or of the network."""
        if self.preset:
            return self._over(PRESETS[self.preset][1])
        if self.tuning and not self.is_aerial:
            return self._over(_TUNE_PIXELS if self.arch == "pixel" else _TUNE_PATCHES)
        usual = architecture_named(self.arch or "compact").schedule
        return self._over(_TUNE_AERIAL if self.tuning else usual)

    @property
    def is_aerial(self) -> bool:
        return self.arch is not None and architecture_named(self.arch).is_aerial

    def pixel_schedule(self, samples: int, above: int | None) -> Schedule:
        """For a per-pixel network: alone, or under a U-Net that is to take `above` steps."""
        usual = _TUNE_PIXELS if self.tuning else architecture_named("pixel").schedule
        steps = max(usual.steps, min(samples // _SAMPLES_A_STEP, _MOST_PIXEL_STEPS))
        if above is None:
            return self._over(replace(usual, steps=steps))
        return replace(usual, steps=min(steps, 4 * above))

    def _over(self, default: Schedule) -> Schedule:
        names = ("steps", "batch", "patch", "learning_rate", "augment")
        given = {name: getattr(self, name) for name in names}
        return replace(default, **{name: v for name, v in given.items() if v is not None})
