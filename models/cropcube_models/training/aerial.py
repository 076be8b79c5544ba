"""Patches of high-resolution images, as another camera, height or light would show them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cropcube_models.features import Features
from cropcube_models.networks import Schedule
from cropcube_models.training.batches import TURNED_SHARE
from cropcube_models.training.loop import Share
from cropcube_models.training.sample import Block

_ZOOM = 0.35  # the most, as a natural logarithm
# Standard deviations: of the logarithm of a gain, and of a shift in the imagery's own deviations.
_CONTRAST, _BAND_GAIN, _SATURATION, _BRIGHTNESS, _BAND_SHIFT = 0.2, 0.05, 0.25, 0.35, 0.1
_ANCHORS = 4096


class AerialBatches:
    """Patches around labelled pixels. A batch depends on the seed and the step alone.

    The settling steps see a quarter as many patches of twice the side. Most of a small patch is
    near its edge, and the network is to map windows in which little is.
    """

    def __init__(
        self, blocks: Sequence[Block], features: Features, schedule: Schedule, seed: int
    ) -> None:
        self._blocks, self._features, self._schedule, self._seed = blocks, features, schedule, seed
        labelled = np.array([block.class_pixels.sum() for block in blocks])
        self._chances = labelled / labelled.sum()
        self._side = max(max(block.labels.shape) for block in blocks)
        rng = np.random.default_rng(seed)
        self._anchors = [rng.choice(np.flatnonzero(block.labels), _ANCHORS) for block in blocks]

    def draw(self, step: int, device: torch.device, share: Share) -> tuple[Tensor, Tensor]:
        """This worker's features (n, channel, y, x) and targets (n, y, x); -1 is no label."""
        rng = np.random.default_rng([self._seed, step, share.rank])
        count, side = self._schedule.batch, self._schedule.patch
        if self._schedule.is_settling(step) and 2 * side <= self._side:
            count, side = max(count // 4, 2 * share.workers), 2 * side
        size = len(range(share.rank, count, share.workers))
        x = torch.zeros((size, self._features.channels, side, side), device=device)
        targets = torch.zeros((size, side, side), dtype=torch.int64, device=device)
        for slot, index in enumerate(rng.choice(len(self._blocks), size, p=self._chances)):
            features, labels = self._patch(index, side, rng, device)
            if self._schedule.augment and step < TURNED_SHARE * self._schedule.steps:
                features, labels = _turned(features, labels, rng)
            rows, columns = labels.shape
            x[slot, :, :rows, :columns], targets[slot, :rows, :columns] = features, labels
        return x, targets - 1

    def _patch(
        self, index: int, side: int, rng: np.random.Generator, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """At most `side` pixels a side."""
        block, augment = self._blocks[index], self._schedule.augment
        cut = round(side * np.exp(rng.uniform(-_ZOOM, _ZOOM))) if augment else side
        cut = min(cut, max(*block.labels.shape, side))
        anchor = np.unravel_index(rng.choice(self._anchors[index]), block.labels.shape)
        top, left = (
            max(min(int(position - rng.integers(cut)), size - cut), 0)
            for position, size in zip(anchor, block.labels.shape, strict=True)
        )
        window = slice(top, top + cut), slice(left, left + cut)
        x = self._features.whole(block.pixels.crop(window), device)
        labels = torch.from_numpy(block.labels[window]).to(device)[None, None]
        if not augment:
            return x[0], labels[0, 0]
        shape = [max(length * side // cut, 1) for length in labels.shape[2:]]
        x = functional.interpolate(x, shape, mode="bilinear")[0]
        labels = functional.interpolate(labels, shape, mode="nearest-exact")[0, 0]
        self._relight(x.unflatten(0, (len(block.valid), -1)), rng)
        return x, labels

    def _relight(self, planes: Tensor, rng: np.random.Generator) -> None:
        """Change (period, band + 1, y, x) planes in place."""
        spectra, present = planes[:, :-1], planes[:, -1:]
        by_band = rng.standard_normal((2, *spectra.shape[:2], 1, 1))
        gain = np.exp(_CONTRAST * rng.normal() + _BAND_GAIN * by_band[0])
        shift = _BRIGHTNESS * rng.normal() + _BAND_SHIFT * by_band[1]
        spectra.lerp_(spectra.mean(dim=1, keepdim=True), 1 - np.exp(_SATURATION * rng.normal()))
        spectra.mul_(planes.new_tensor(gain)).add_(planes.new_tensor(shift)).mul_(present)


def _turned(x: Tensor, labels: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    flips = [axis for axis in (-1, -2) if rng.random() < 0.5]
    x, labels = x.flip(flips), labels.flip(flips)
    return (x.mT, labels.mT) if rng.random() < 0.5 else (x, labels)
