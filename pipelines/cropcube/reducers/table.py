"""The reducers by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.reading.kernels import Keys
from cropcube.reading.keys import key_units
from cropcube.reducers.greenest import greenest
from cropcube.reducers.mean import mean
from cropcube.reducers.medoid import medoid
from cropcube.reducers.mode import mode
from cropcube.reducers.percentile import percentile
from cropcube_catalog.products.profile import Band

Bands = Mapping[str, Band]


@dataclass(frozen=True)
class _Kind:
    apply: Callable[[Keys, Bands, float], tuple[Keys, Keys]]
    joint: bool = False  # picks one pass for all bands, so it must see them together
    needs: tuple[str, ...] = ()


def _units(bands: Bands) -> NDArray[np.float64]:
    return np.array([key_units(band) for band in bands.values()])


def _greenest(stack: Keys, bands: Bands, _: float) -> tuple[Keys, Keys]:
    return greenest(stack, list(bands).index("red"), list(bands).index("nir"), _units(bands))


REDUCERS = {
    "median": _Kind(lambda stack, *_: percentile(stack[0], 50)),
    "percentile": _Kind(lambda stack, _, rank: percentile(stack[0], rank)),
    "mean": _Kind(lambda stack, *_: mean(stack[0])),
    "greenest": _Kind(_greenest, joint=True, needs=("red", "nir")),
    "medoid": _Kind(lambda stack, bands, _: medoid(stack, _units(bands)), joint=True),
}


@dataclass(frozen=True)
class Reducer:
    name: str = "median"
    rank: float = 50

    def band_groups(self, bands: Bands) -> list[tuple[str, ...]]:
        """The bands that must be reduced together. One at a time takes the least memory."""
        return [tuple(bands)] if REDUCERS[self.name].joint else [(band,) for band in bands]

    def __call__(self, stack: Keys, bands: Bands) -> tuple[Keys, NDArray[Any]]:
        """Keys as (band, pixel) from (band, pass, pixel), and each pixel's count of passes."""
        kind = REDUCERS[self.name]
        if stack.shape[:2] == (1, 1):
            return stack[0], (stack[0, 0] != 0).view(np.uint8)
        if not kind.joint and all(band.categorical for band in bands.values()):
            keys, counts = mode(stack[0])
        else:
            keys, counts = kind.apply(stack, bands, self.rank)
        return keys.reshape(len(bands), -1), counts
