"""Crop masks as the share of each pixel that the crop covers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.reading.datasets import open_dataset, parts_of
from cropcube.reading.labels import LabelFile, Labels
from cropcube.space.masks import mask_of, outline, polygons_of
from cropcube.space.windows import Window
from cropcube.store.files import fingerprint
from cropcube_catalog.paths import path_of

_BLOCK_SAMPLES = 2048  # along the side of what is read at once

# What the mask has at a pixel's centre.
BEYOND, UNLABELLED, CROP, OTHER = STATES = range(4)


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

    def stamped(self) -> "CropMask":
        """With the version of the job's own map, which is made after the job is planned."""
        if not isinstance(source := self.source, Labels):
            return self
        files = tuple(_stamped(file) if file.version is None else file for file in source.files)
        return replace(self, source=replace(source, files=files))

    @property
    def identity(self) -> object:
        return self.source.identity, self.factor, self.least_share

    @property
    def is_empty(self) -> bool:
        source = self.source
        return not len(source.files if isinstance(source, Labels) else source.tree)

    def read(
        self, window: Window, wanted: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        """Each pixel's share of crop, and its state. Blocks with no wanted pixel are not read."""
        shares, factor = np.zeros(window.shape), self.factor
        # Polygons do not say how far their survey went, so they cover everything.
        blank = BEYOND if isinstance(self.source, Labels) else OTHER
        states = np.full(window.shape, blank, np.uint8)
        for part in window.split((_BLOCK_SAMPLES // factor) ** 2):
            place = part.within(window)
            if wanted[place].any() and not (near := self.near(part)).is_empty:
                classes = near.source.read(part.scaled(factor))
                rows = (classes == 1).reshape(part.shape[0], factor, -1).sum(1, dtype=np.uint16)
                shares[place] = rows.reshape(*part.shape, factor).sum(axis=2) / factor**2
                if isinstance(near.source, Labels):
                    states[place] = _states(near.source, classes, part, factor)
        return shares, states


def _stamped(file: LabelFile) -> LabelFile:
    if not path_of(file.href).is_file():
        return replace(file, version="not made yet")
    with open_dataset(file.href) as dataset:
        return LabelFile.of(file.href, file.reach, parts_of(dataset, file.href))


def _states(labels: Labels, classes: NDArray[Any], part: Window, factor: int) -> NDArray[Any]:
    middle = slice((factor - 1) // 2, factor // 2 + 1)
    samples = classes.reshape(part.shape[0], factor, -1, factor)[:, middle, :, middle]
    states: NDArray[Any] = samples.max(axis=(1, 3)) + UNLABELLED
    rows, cols = np.nonzero(states == UNLABELLED)
    x, y = (cols + part.left + 0.5) * factor, (rows + part.top + 0.5) * factor
    states[rows, cols] = np.any([shapely.intersects_xy(f.reach, x, y) for f in labels.files], 0)
    return states


def cover(states: NDArray[np.int64]) -> NDArray[np.float64]:
    """The share of each zone that a mask covers, from (zone, year, state) counts of pixels.

    Where a mask labels nothing but the crop, its 0 or no-data is the background, and covered.
    """
    is_background = ~states[..., OTHER].any(axis=0)
    lacking = states[..., BEYOND] + states[..., UNLABELLED] * ~is_background
    return np.asarray(1 - lacking / np.maximum(states.sum(axis=-1), 1))
