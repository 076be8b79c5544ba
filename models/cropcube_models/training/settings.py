"""What a user may choose about training."""

import math
from dataclasses import dataclass

from cropcube_models.errors import ModelError
from cropcube_models.networks import architecture_named

TRAINING_VERSION = 1
"""Raise this when the same data and settings would give other weights."""


@dataclass(frozen=True)
class Schedule:
    """The settings that have a default for each architecture, filled in."""

    steps: int
    batch: int
    patch: int
    learning_rate: float


@dataclass(frozen=True)
class TrainSettings:
    """None takes the architecture's default. Raises ModelError for a value out of range."""

    arch: str = "compact"
    steps: int | None = None
    seed: int = 0
    batch: int | None = None
    patch: int | None = None
    """Side in pixels; it is rounded up to the network's stride."""
    learning_rate: float | None = None
    validation_fraction: float = 0.1
    memory_mib: int = 640
    """The most imagery to hold. Larger sources are sampled."""
    checkpoint_every: int = 200
    precision: str = "auto"
    device: str = "auto"

    def __post_init__(self) -> None:
        architecture_named(self.arch)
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

    @property
    def schedule(self) -> Schedule:
        """These settings over the architecture's defaults."""
        default = architecture_named(self.arch)
        return Schedule(
            self.steps or default.steps,
            self.batch or default.batch,
            self.patch or default.patch,
            self.learning_rate or default.learning_rate,
        )
