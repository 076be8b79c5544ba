"""Stability selection (Meinshausen and Bühlmann 2010), with a threshold from permuted labels."""

from dataclasses import dataclass

import numpy as np

from cropcube_models.spectra import lasso
from cropcube_models.spectra.axis import Floats
from cropcube_models.spectra.scaling import moments
from cropcube_models.spectra.scorer import Array, Labels

SUBSAMPLES = 50
PERMUTATIONS = 49
LEAST_THRESHOLD = 0.5
_RIDGE = 1.0  # times the penalty; without it, one of several like features stands for them all


@dataclass(frozen=True, eq=False)
class Stability:
    scores: Floats  # by position: the share of subsamples that chose any of its filters
    strengths: Floats  # by position: the mean length of its weights
    chance: float  # the highest score of any position under any permutation of the labels

    @property
    def threshold(self) -> float:
        """A stable position scores above this."""
        return max(self.chance, LEAST_THRESHOLD)


def stability(
    features: Array,
    labels: Labels,
    subsamples: int = SUBSAMPLES,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> Stability:
    """Refit a sparse softmax on halves of the (spectrum, position, filter) features."""
    random = np.random.default_rng(seed)
    count, positions, _ = features.shape
    flat = features.reshape(count, -1)
    mean, scale = moments(flat)
    columns = ((flat - mean) / scale).T.astype(np.float32, order="C")

    def halves(classes: Labels) -> Array:
        """Stratified, in pairs that share no spectrum."""
        orders = [
            np.lexsort([random.permutation(count), classes]) for _ in range(-(-subsamples // 2))
        ]
        pairs = [order[side::2][: count // 2] for order in orders for side in (0, 1)]
        return np.array(pairs[:subsamples])

    def chance_pull() -> Array:
        shuffled = random.permutation(labels)
        rows = halves(shuffled)[:4]
        targets = lasso.indicators(shuffled, rows)
        residuals = targets.mean(axis=2, keepdims=True) - targets
        return np.asarray(lasso.pull(columns, rows, residuals).max(axis=1))

    # At this penalty, half of the fits to meaningless labels choose no feature at all.
    penalty = float(np.median([chance_pull() for _ in range(12)])) + 1e-6

    def lengths(classes: Labels) -> Array:
        found = lasso.weight_lengths(columns, classes, halves(classes), penalty, _RIDGE * penalty)
        return np.asarray(found.reshape(subsamples, positions, -1).sum(axis=2))

    real = lengths(labels)
    chances = [(lengths(random.permutation(labels)) > 0).mean(0).max() for _ in range(permutations)]
    return Stability((real > 0).mean(axis=0), real.mean(axis=0), float(max(chances, default=0)))
