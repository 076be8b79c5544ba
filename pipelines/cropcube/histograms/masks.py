"""Crop masks as the share of each pixel that the crop covers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.reading.labels import Labels
from cropcube.space.masks import mask_of, outline, polygons_of
from cropcube.space.windows import Window
from cropcube.store.files import fingerprint

_BLOCK_SAMPLES = 2048  # along the side of what is read at once


@dataclass(frozen=True)
class Outlines:
    """Polygons that do not overlap, in the pixels of the grid that they are sampled on."""

    tree: shapely.STRtree

    @classmethod
    def of(cls, polygons: Sequence[BaseGeometry] | NDArray[Any]) -> "Outlines":
        return cls(shapely.STRtree(polygons))

    def near(self, window: Window) -> "Outlines":
        return self.of(self.tree.geometries[np.sort(self.tree.query(outline(window)))])

    @property
    def identity(self) -> object:
        return fingerprint(shapely.to_wkb(self.tree.geometries, hex=True).tolist())

    def read(self, window: Window) -> NDArray[np.bool_]:
        parts = shapely.GeometryCollection(list(self.near(window).tree.geometries))
        return mask_of(polygons_of(parts), window)


@dataclass(frozen=True)
class CropMask:
    """`source` is on a grid `factor` times as fine as the counted one. Class 1 is the crop."""

    source: Labels | Outlines
    factor: int
    least_share: float

    def near(self, window: Window) -> "CropMask":
        return replace(self, source=self.source.near(window.scaled(self.factor)))

    @property
    def identity(self) -> object:
        return self.source.identity, self.factor, self.least_share

    @property
    def is_empty(self) -> bool:
        source = self.source
        return not len(source.files if isinstance(source, Labels) else source.tree)

    def shares(self, window: Window, wanted: NDArray[np.bool_]) -> NDArray[np.float64]:
        """From 0 to 1. Blocks with no wanted pixel are not read."""
        shares, factor = np.zeros(window.shape), self.factor
        for part in window.split((_BLOCK_SAMPLES // factor) ** 2):
            place = part.within(window)
            if wanted[place].any() and not (near := self.near(part)).is_empty:
                crop = near.source.read(part.scaled(factor)) == 1
                rows = crop.reshape(part.shape[0], factor, -1).sum(axis=1, dtype=np.uint16)
                shares[place] = rows.reshape(*part.shape, factor).sum(axis=2) / factor**2
        return shares
