"""A seeded sample of labelled blocks that fits in memory, split for training and validation."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from cropcube_models.classes import ClassScheme
from cropcube_models.errors import ModelError
from cropcube_models.inference.windows import window_shape
from cropcube_models.inputs import Inputs
from cropcube_models.pixels import Pixels, Window
from cropcube_models.training.points import Points
from cropcube_models.training.settings import TrainSettings
from cropcube_models.training.sources import TrainingSource

_BLOCK, _AERIAL_BLOCK = 256, 1024
_ENOUGH_BLOCKS = 30  # for a tenth of them to be a useful validation set
_ENOUGH_AERIAL_BLOCKS = 10
_POINT_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Block:
    """A window of one source. `labels` is 0 wherever no period is `valid`."""

    source: int
    window: Window
    pixels: Pixels
    valid: NDArray[np.bool_]
    labels: NDArray[np.uint8]
    class_pixels: NDArray[np.int64]

    @property
    def nbytes(self) -> int:
        return self.pixels.values.nbytes + self.valid.nbytes + self.labels.nbytes


@dataclass(frozen=True, eq=False)
class Sample:
    """Disjoint blocks. A training patch lies within one training block."""

    training: list[Block]
    validation: list[Block]

    def digest(self) -> str:
        """Changes whenever anything that training sees does."""
        digest = hashlib.sha256()
        for block in self.training:
            digest.update(repr((block.window, block.pixels.scale, block.pixels.offset)).encode())
            for array in (block.pixels.values, block.valid, block.labels):
                digest.update(array.data)
        return digest.hexdigest()

    def points(self, seed: int) -> Points:
        """Labelled pixels of the training blocks, each equally likely to be among them."""
        rng = np.random.default_rng(seed)
        share, parts = _POINT_VALUES / self.training[0].pixels.values[..., 0, 0].size, []
        share /= class_pixels(self.training).sum()
        for block in self.training:
            places = np.flatnonzero(block.labels)
            if share < 1:
                places = rng.choice(places, math.ceil(share * len(places)), replace=False)
            rows, columns = np.unravel_index(places, block.labels.shape)
            parts.append(Points(block.pixels.series(rows, columns), block.labels[rows, columns]))
        return Points.joined(parts)


def require_two_classes(counts: NDArray[np.int64], classes: ClassScheme) -> None:
    present = np.flatnonzero(counts)
    if len(present) < 2:
        raise ModelError(
            f"Every labelled pixel is '{classes.names[present[0]]}', and training needs two "
            f"classes; check that the labels use the codes of the class scheme '{classes.name}'."
        )


def class_pixels(blocks: Sequence[Block]) -> NDArray[np.int64]:
    """Labelled pixels of each class in some blocks."""
    counts: NDArray[np.int64] = np.sum([block.class_pixels for block in blocks], axis=0)
    return counts


def draw_sample(
    sources: Sequence[TrainingSource], inputs: Inputs, classes: ClassScheme, settings: TrainSettings
) -> Sample:
    """Visit blocks in a seeded order and keep the labelled ones until the memory is used.

    Raises ModelError unless the labels that have imagery are of two classes or more.
    """
    candidates = _candidates([source.shape for source in sources], settings)
    blocks: list[Block] = []
    room = settings.memory_mib * 2**20
    any_label = False
    for position in np.random.default_rng(settings.seed).permutation(len(candidates)):
        index, window = candidates[position]
        labels = sources[index].labels(window)
        if not labels.any():
            continue
        any_label = True
        block = _block(index, window, sources[index].pixels(window), labels, inputs, classes)
        if not block.class_pixels.any():
            continue
        if blocks and block.nbytes > room:
            break
        blocks.append(block)
        room -= block.nbytes
    if not blocks:
        raise ModelError(
            "No labelled pixel has imagery; check that the periods have clear scenes there."
            if any_label
            else "There are no labelled pixels to train on; check that the labels overlap the "
            f"imagery and use the codes of the class scheme '{classes.name}'."
        )
    require_two_classes(class_pixels(blocks), classes)
    return _hold_out(blocks, settings.validation_fraction)


def _candidates(
    shapes: Sequence[tuple[int, int]], settings: TrainSettings
) -> list[tuple[int, Window]]:
    """Every block of every source. Small sources get small blocks, so that some can be held out."""
    patch = settings.schedule.patch
    side, enough = max(_BLOCK, patch), _ENOUGH_BLOCKS
    if settings.is_aerial:  # a tile is held out whole, and a patch has room to move in it
        side, enough, patch = max(_AERIAL_BLOCK, 2 * patch), _ENOUGH_AERIAL_BLOCKS, 2 * patch
    area = sum(rows * columns for rows, columns in shapes)
    while side // 2 >= patch and area < enough * side**2:
        side //= 2
    return [
        (index, window)
        for index, (rows, columns) in enumerate(shapes)
        for window in product(_spans(rows, side), _spans(columns, side))
    ]


def _spans(size: int, side: int) -> list[slice]:
    # Cuts at multiples of the side suit tiled files. A sliver joins its neighbour.
    edges = [0, *range(side, size - side // 2 + 1, side), size]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _block(
    source: int,
    window: Window,
    pixels: Pixels,
    labels: NDArray[np.uint8],
    inputs: Inputs,
    classes: ClassScheme,
) -> Block:
    pixels.require(len(inputs.periods), len(inputs.bands))
    if not labels.shape == pixels.shape == window_shape(window):
        raise ModelError(
            f"Training source {source + 1} gave labels of {labels.shape} and imagery of "
            f"{pixels.shape} for a window of {window_shape(window)}; put both on the same grid."
        )
    count = len(classes.names)
    if labels.max() > count:
        raise ModelError(
            f"Training source {source + 1} has class {labels.max()} but the scheme has {count}; "
            "encode the labels with the scheme."
        )
    valid = pixels.valid()
    labels = np.ascontiguousarray(labels * valid.any(axis=0), np.uint8)
    # A copy, because a view would keep the source's whole chunk alive.
    if pixels.values.itemsize <= 4:
        kept = replace(pixels, values=pixels.values.copy())
    else:
        narrowed = np.where(valid[:, None], pixels.values, np.nan).astype(np.float32, order="C")
        kept = replace(pixels, values=narrowed, nodata=None)
    counts = np.bincount(labels.ravel(), minlength=count + 1)[1:]
    return Block(source, window, kept, valid, labels, counts)


def _hold_out(blocks: list[Block], fraction: float) -> Sample:
    """The blocks are already in random order. Training keeps at least half of every class."""
    wanted = round(fraction * len(blocks))
    spare = class_pixels(blocks) // 2
    sample = Sample([], [])
    for block in blocks:
        if len(sample.validation) < wanted and (block.class_pixels <= spare).all():
            sample.validation.append(block)
            spare = spare - block.class_pixels
        else:
            sample.training.append(block)
    return sample
