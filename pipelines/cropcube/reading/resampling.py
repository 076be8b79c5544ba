"""Resampling beyond nearest neighbour. Values are masked first; quality is never interpolated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.reading.bilinear import BilinearSampler
from cropcube.reading.coarsening import MOST_SOURCE_PIXELS, coarsen, samples_a_side
from cropcube.reading.kernels import Keys
from cropcube.reading.sampler import Pass, Sampler
from cropcube.space.grid import finer, pixel_metres
from cropcube.space.windows import Window
from cropcube_catalog.access import Access
from cropcube_catalog.products.profile import Product

Resampling = Literal["nearest", "bilinear", "average"]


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
