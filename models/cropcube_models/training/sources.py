"""What training reads from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from cropcube_models.pixels import Pixels, Window


class TrainingSource(Protocol):
    """Imagery and labels on one grid of any size. Training asks for small windows inside it."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""

    def labels(self, window: Window) -> NDArray[np.uint8]:
        """(y, x) classes from 1, and 0 for no label."""

    def pixels(self, window: Window) -> Pixels:
        """Bands in the model's order. Asked for only where there are labels."""


@dataclass(frozen=True, eq=False)
class ArraySource:
    """A source that is already in memory."""

    image: Pixels
    classes: NDArray[np.uint8]

    @property
    def shape(self) -> tuple[int, int]:
        return self.image.shape

    def labels(self, window: Window) -> NDArray[np.uint8]:
        return self.classes[window]

    def pixels(self, window: Window) -> Pixels:
        return self.image.crop(window)
