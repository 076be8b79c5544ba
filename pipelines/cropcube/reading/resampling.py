"""Resampling beyond nearest neighbour. Values are masked first; quality is never interpolated."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.reading.bilinear import BilinearSampler
from cropcube.reading.kernels import Keys
from cropcube.reading.sampler import Pass, Sampler
from cropcube.reducers.mean import mean
from cropcube.reducers.mode import mode
from cropcube.space.grid import finer, pixel_metres
from cropcube.space.windows import Window
from cropcube_catalog.access import Access
from cropcube_catalog.products.profile import Product

Resampling = Literal["nearest", "bilinear", "average"]

# The most source pixels under one window. With its index, a canvas this big takes about 100 MB.
MOST_SOURCE_PIXELS = 2**23


@dataclass(frozen=True)
class Reader:
    """How one product is read onto one grid."""

    grid: GeoBox
    product: Product
    access: Access
    resampling: Resampling = "nearest"

    @property
    def _ratio(self) -> float:
        return pixel_metres(self.grid) / self.product.resolution

    @property
    def samples_a_side(self) -> int:
        return samples_a_side(self._ratio) if self.resampling == "average" else 1

    def most_pixels(self, layers: int, stack_bytes: int) -> float:
        """The largest window whose stack of `layers` fits in `stack_bytes`."""
        samples = self.samples_a_side**2
        # Bilinear keeps 16 bytes for each pixel and lattice, where the nearest neighbour keeps 4.
        weight = max(self._ratio**2, samples, 2 if self.resampling == "bilinear" else 1)
        return min(stack_bytes / (2 * max(layers, 1) * samples), MOST_SOURCE_PIXELS / weight)

    def stacks(
        self,
        window: Window,
        periods: Sequence[Sequence[Pass]],
        band_groups: Sequence[Sequence[str]],
        wanted: NDArray[np.bool_] | None = None,
    ) -> Iterator[Keys]:
        """As `Sampler.stacks`."""
        factor = self.samples_a_side
        if factor > 1 and wanted is not None:
            wanted = wanted.repeat(factor, 0).repeat(factor, 1)
        kind = BilinearSampler if self.resampling == "bilinear" else Sampler
        grid = finer(self.grid, factor)
        sampler = kind(grid, window.scaled(factor), self.product, self.access, wanted)
        groups = (group for _ in periods for group in band_groups)
        for group, stack in zip(groups, sampler.stacks(periods, band_groups), strict=True):
            if factor == 1:
                yield stack
                continue
            coarse = np.empty((*stack.shape[:2], window.size), np.uint16)
            for slot, row in np.ndindex(stack.shape[:2]):
                categorical = self.product.bands[group[slot]].categorical
                coarse[slot, row] = coarsen(stack[slot, row], window.shape, factor, categorical)
            yield coarse


def samples_a_side(ratio: float) -> int:
    """Samples along a target pixel that is `ratio` source pixels wide: a whole number for each."""
    across = max(1, math.ceil(ratio - 1e-6))
    return across * math.ceil(3 / across)


def coarsen(fine: Keys, shape: tuple[int, int], factor: int, categorical: bool) -> Keys:
    """The mean or the mode of each square of samples, flattened; missing if most of them are."""
    squares = fine.reshape(shape[0], factor, shape[1], factor).transpose(1, 3, 0, 2)
    samples = np.ascontiguousarray(squares).reshape(factor**2, -1)
    keys, counts = (mode if categorical else mean)(samples)
    keys[counts < factor**2 / 2] = 0
    return keys
