"""Lone labelled pixels, and augmented batches of them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropcube_models.features import Features, planes_of, tensor
from cropcube_models.training.augmentation import LOCAL, vary
from cropcube_models.training.loop import Share

_CLOUD = 0.3  # the most that a sample's chance of losing each period can be
_FEW = 0.1  # a set this much smaller than the largest is taken for field points from the target
_FULL_VOICE = 50  # samples


@dataclass(frozen=True, eq=False)
class Points:
    """`series` is (sample, period, band) reflectance, NaN where cloudy. `labels` count from 1."""

    series: NDArray[np.float32]
    labels: NDArray[np.uint8]

    def __getitem__(self, rows: NDArray[Any]) -> "Points":
        return Points(self.series[rows], self.labels[rows])

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def joined(cls, sets: Sequence["Points"]) -> "Points":
        return cls(*map(np.concatenate, zip(*((s.series, s.labels) for s in sets), strict=True)))

    @property
    def valid(self) -> NDArray[np.bool_]:
        """(sample, period): true where the period has every band."""
        return np.asarray(np.isfinite(self.series).all(axis=2))

    def usable(self) -> "Points":
        """Those that have a label and a clear period."""
        return self[(self.labels > 0) & self.valid.any(axis=1)]

    def stratified(self, most: int) -> "Points":
        """A seeded choice of up to `most` of each class."""
        order = np.random.default_rng(0).permutation(len(self))
        labels = self.labels[order]
        return self[np.concatenate([order[labels == each][:most] for each in np.unique(labels)])]

    def digest(self) -> str:
        return hashlib.sha256(self.series.tobytes() + self.labels.tobytes()).hexdigest()


class PointBatches:
    """Each set is drawn from equally often, so that a few field points are not drowned."""

    def __init__(
        self, sets: Sequence[Points], features: Features, size: int, seed: int, reach: float
    ) -> None:
        self._points, self._features = Points.joined(sets), features
        self._size, self._seed = size, seed
        self._sizes = np.array([len(each) for each in sets])
        self._starts = self._sizes.cumsum() - self._sizes
        voices = np.minimum(self._sizes, _FULL_VOICE)
        self._chances = voices / voices.sum()
        self._reach = np.where(self._sizes < _FEW * self._sizes.max(), min(reach, LOCAL), reach)
        bands = len(features.inputs.bands)
        self._affine = features.affine((1.0,) * bands, (0.0,) * bands)

    def draw(self, step: int, device: torch.device, share: Share) -> tuple[Tensor, Tensor]:
        """Features (1, channel, 1, n) and targets (1, 1, n) from 0. Every worker draws them all."""
        rng = np.random.default_rng([self._seed, step])
        sets = rng.choice(len(self._sizes), self._size, p=self._chances)
        drawn = self._points[self._starts[sets] + rng.integers(self._sizes[sets])]
        valid = drawn.valid
        arrays = drawn.series[..., None, None], valid[..., None, None], *self._affine
        planes = planes_of(*(tensor(array, device) for array in arrays))
        if self._reach.any():
            if self._features.canopy:
                planes = vary(planes, self._features.inputs, self._reach[sets], rng)
            kept = rng.random(valid.shape) > rng.uniform(0, _CLOUD, (self._size, 1))
            kept |= ~(kept & valid).any(axis=1, keepdims=True)
            planes *= tensor(kept, device)[..., None, None, None]
        x = self._features.finish(planes).permute(2, 1, 3, 0)
        return x, tensor(drawn.labels.astype(np.int64) - 1, device)[None, None]
