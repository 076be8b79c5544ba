"""Putting channels on a common footing: by their spread, or by their noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cropcube_models.spectra.axis import Floats
from cropcube_models.spectra.scorer import Dense, Labels, Scorer

_MOST_BINS = 400  # 5 nm of a field spectrometer, which is about what it resolves
_SIGNAL_COMPONENTS = 20


def moments(values: Floats) -> tuple[Floats, Floats]:
    """Each channel's mean and standard deviation; 1 in place of the latter where it is constant."""
    mean, spread = values.mean(axis=0), values.std(axis=0)
    return mean, np.where(spread > 1e-9 * np.abs(values).max(), spread, 1.0)


@dataclass(frozen=True, eq=False)
class Binned:
    """Training spectra, centred, with neighbouring channels averaged down to 400 at most."""

    mean: Floats  # by channel
    sizes: Labels  # channels in each bin
    values: Floats
    covariance: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        channels = values.shape[1]
        starts = np.arange(0, channels, -(-channels // _MOST_BINS))
        sizes = np.diff(starts, append=channels)
        means = np.add.reduceat(values, starts, axis=1) / sizes if sizes[0] > 1 else values
        centred = means - means.mean(axis=0)
        return cls(values.mean(axis=0), sizes, centred, centred.T @ centred / len(values))

    def noise(self) -> Floats:
        """Each bin's standard deviation that the others do not explain."""
        count, bins = self.values.shape
        spread = np.sqrt(self.covariance.diagonal())
        floor = 1e-6 * spread.mean() + 1e-150
        if count > 4 * bins:
            spread = spread + floor
            correlation = self.covariance / np.outer(spread, spread) + 1e-8 * np.eye(bins)
            noise: Floats = spread / np.sqrt(np.linalg.inv(correlation).diagonal())
            return np.where(spread > 2 * floor, noise, spread.mean())
        # Too few spectra to regress a bin on the others: take what the main components leave.
        leading = min(_SIGNAL_COMPONENTS, count // 5, bins // 4)
        if count < bins:
            axes = np.linalg.eigh(self.values @ self.values.T)[1][:, count - leading :]
            left = self.values - axes @ (axes.T @ self.values)
        else:
            axes = np.linalg.eigh(self.covariance)[1][:, bins - leading :]
            left = self.values - self.values @ axes @ axes.T
        noise = left.std(axis=0)
        return np.asarray(noise.clip(0.2 * np.median(noise) + floor))

    def scorer(self, first: Dense, *later: Dense) -> Scorer:
        """Layers that were fitted on the bins, made to read the channels."""
        weight = np.repeat(first.weight / self.sizes[:, None], self.sizes, axis=0)
        return Scorer(self.mean, np.ones_like(self.mean), (Dense(weight, first.bias), *later))
