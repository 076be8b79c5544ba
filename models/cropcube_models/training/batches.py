"""Augmented patches. A batch depends on the seed and the step alone, so a run can resume."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.features import Features, planes_of, tensor
from cropcube_models.networks import Schedule
from cropcube_models.training.augmentation import vary
from cropcube_models.training.loop import Share
from cropcube_models.training.sample import Block

_GAIN_JITTER = 0.02  # relative, for each period and band: what atmospheric correction leaves
_PERIOD_DROPOUT = 0.25  # the chance that a period of a patch gets a gap
# The last steps see patches upright, so that the network can learn what does have a direction:
# shadows, or labels that lie half a pixel off the imagery.
TURNED_SHARE = 0.8


class Batches:
    """Patches around labelled pixels, each of which is equally likely to be picked.

    A `reach` of 0 leaves them as they are. Otherwise it is that of `augmentation.vary`.
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        features: Features,
        schedule: Schedule,
        seed: int,
        reach: float,
    ) -> None:
        self._blocks, self._features, self._schedule = blocks, features, schedule
        self._patch, self._seed, self._reach = schedule.patch, seed, reach
        labelled = np.array([block.class_pixels.sum() for block in blocks])
        self._chances = labelled / labelled.sum()
        self._affine = np.array([features.affine(b.pixels.scale, b.pixels.offset) for b in blocks])

    def draw(self, step: int, device: torch.device, share: Share) -> tuple[Tensor, Tensor]:
        """This worker's features (n, channel, y, x) and targets (n, y, x); -1 is no label."""
        rng = np.random.default_rng([self._seed, step, share.rank])
        size = len(range(share.rank, self._schedule.batch, share.workers))
        turn = self._reach and step < TURNED_SHARE * self._schedule.steps
        periods, bands = self._blocks[0].pixels.values.shape[:2]
        square = (self._patch, self._patch)
        values = np.zeros((size, periods, bands, *square), np.float32)
        valid = np.zeros((size, periods, *square), bool)
        labels = np.zeros((size, *square), np.int64)
        chosen = rng.choice(len(self._blocks), size, p=self._chances)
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
            if periods > 1 and self._reach:
                _cut_gaps(valid[slot], rng)

        gain, bias = self._affine[chosen, 0, None], self._affine[chosen, 1, None]
        if self._reach:
            jitter = 1 + _GAIN_JITTER * rng.standard_normal((size, periods, bands), np.float32)
            black = self._features.black
            gain, bias = gain * jitter, (bias - black) * jitter + black
        planes = planes_of(*(tensor(array, device) for array in (values, valid, gain, bias)))
        if self._reach and self._features.canopy:
            planes = vary(planes, self._features.inputs, np.full(size, self._reach), rng)
        return self._features.finish(planes), tensor(labels - 1, device)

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
