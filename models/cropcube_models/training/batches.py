"""Augmented patches. A batch depends on the seed and the step alone, so a run can resume."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.features import features, standardising
from cropcube_models.spec import Normalisation
from cropcube_models.training.sample import Block

_GAIN_JITTER = 0.02  # relative, for each period and band: what atmospheric correction leaves
_PERIOD_DROPOUT = 0.25  # the chance that a period of a patch gets a gap


class Batches:
    """Patches around labelled pixels, each of which is equally likely to be picked."""

    def __init__(
        self,
        blocks: Sequence[Block],
        normalisation: Normalisation,
        size: int,
        patch: int,
        seed: int,
    ) -> None:
        self._blocks = blocks
        self._size, self._patch, self._seed = size, patch, seed
        labelled = np.array([block.class_pixels.sum() for block in blocks])
        self._chances = labelled / labelled.sum()
        self._affine = np.array([standardising(block.pixels, normalisation) for block in blocks])
        self._black = -np.divide(normalisation.mean, normalisation.std).astype(np.float32)

    def draw(self, step: int, device: torch.device, *, turn: bool) -> tuple[Tensor, Tensor]:
        """Features (n, channel, y, x) and targets (n, y, x) from 0, with -1 for no label.

        With `turn`, each patch is in one of the eight orientations of a square.
        """
        rng = np.random.default_rng([self._seed, step])
        periods, bands = self._blocks[0].pixels.values.shape[:2]
        square = (self._patch, self._patch)
        values = np.zeros((self._size, periods, bands, *square), np.float32)
        valid = np.zeros((self._size, periods, *square), bool)
        labels = np.zeros((self._size, *square), np.int64)
        chosen = rng.choice(len(self._blocks), self._size, p=self._chances)
        for slot, index in enumerate(chosen):
            block = self._blocks[index]
            rows, columns = self._place(block, rng)
            orientation = int(rng.integers(8)) if turn else 0
            for batch, array in (
                (values, block.pixels.values),
                (valid, block.valid),
                (labels, block.labels),
            ):
                part = _orient(array[..., rows, columns], orientation)
                batch[slot, ..., : part.shape[-2], : part.shape[-1]] = part
            if periods > 1:
                _cut_gaps(valid[slot], rng)

        jitter = 1 + _GAIN_JITTER * rng.standard_normal((self._size, periods, bands), np.float32)
        gain = self._affine[chosen, 0, None] * jitter
        bias = (self._affine[chosen, 1, None] - self._black) * jitter + self._black
        x = features(*(torch.from_numpy(a).to(device) for a in (values, valid, gain, bias)))
        return x, torch.from_numpy(labels - 1).to(device)

    def _place(self, block: Block, rng: np.random.Generator) -> list[slice]:
        labelled = np.flatnonzero(block.labels > 0)
        anchor = np.unravel_index(labelled[rng.integers(len(labelled))], block.labels.shape)
        starts = (
            max(min(int(position - rng.integers(self._patch)), size - self._patch), 0)
            for position, size in zip(anchor, block.labels.shape, strict=True)
        )
        return [slice(start, start + self._patch) for start in starts]


def _orient(array: NDArray[np.generic], orientation: int) -> NDArray[np.generic]:
    flipped = array[..., :: -1 if orientation & 1 else 1, :: -1 if orientation & 2 else 1]
    return flipped.swapaxes(-1, -2) if orientation & 4 else flipped


def _cut_gaps(valid: NDArray[np.bool_], rng: np.random.Generator) -> None:
    """Hide rectangles of some periods as clouds would, but never a pixel's last period."""
    periods, side, _ = valid.shape
    for period in rng.permutation(periods)[: rng.binomial(periods, _PERIOD_DROPOUT)]:
        top, left = rng.integers(-side, side // 2, 2)
        gap = valid[:, max(top, 0) : top + 3 * side // 2, max(left, 0) : left + 3 * side // 2]
        gap[period] &= gap.sum(axis=0, dtype=np.uint16) == 1
