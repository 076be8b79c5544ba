"""Softmax regression with a group-lasso penalty, on many subsamples at once.

A feature's weights for all classes form one group, so a feature is in the model or out of it.
"""

import numpy as np

from cropcube_models.spectra.scorer import Array, softmax

_ROUNDS = 12  # of widening the working sets
_ADMITTED = 24  # features in a round
_ITERATIONS = 150
_TOLERANCE = 1e-3


def pull(features: Array, rows: Array, residuals: Array) -> Array:
    """(subsample, feature) lengths of the loss's gradient, from (subsample, class, row) residuals.

    `features` is (feature, spectrum), and `rows` (subsample, row) picks spectra.
    """
    count, classes, size = residuals.shape
    spread = np.zeros((count, classes, features.shape[1]), np.float32)
    np.put_along_axis(spread, rows[:, None], residuals, axis=2)
    gradient = (spread.reshape(count * classes, -1) @ features.T).reshape(count, classes, -1)
    lengths: Array = np.sqrt(np.einsum("skf,skf->sf", gradient, gradient)) / size
    return lengths


def indicators(labels: Array, rows: Array) -> Array:
    """(subsample, class, row)."""
    return np.asarray(labels[rows][:, None] == np.arange(labels.max() + 1)[:, None], np.float32)


def weight_lengths(
    features: Array, labels: Array, rows: Array, penalty: float, ridge: float
) -> Array:
    """(subsample, feature) lengths of the weights W that minimise each subsample's

        mean cross-entropy + penalty * sum |W[feature]| + ridge / 2 * sum W ** 2

    Nearly all are zero, so each fit is done on a small working set, which takes in the features
    that break the optimality condition until none does.
    """
    targets = indicators(labels, rows)
    shares = targets.mean(axis=2, keepdims=True)
    weights = np.zeros((len(rows), len(features), targets.shape[1]), np.float32)
    lengths = np.zeros(weights.shape[:2], np.float32)
    bias, residuals = np.log(shares + 1e-6), shares - targets
    todo = np.arange(len(rows))
    for _ in range(_ROUNDS):
        pulls = pull(features, rows[todo], residuals)
        is_active = lengths[todo] > 0
        wanted = (pulls > penalty * (1 + 10 * _TOLERANCE)) & ~is_active
        if not (is_open := wanted.any(axis=1)).any():
            break
        todo = todo[is_open]
        size = (is_active.sum(axis=1) + np.minimum(wanted.sum(axis=1), _ADMITTED))[is_open].max()
        priority = np.where(is_active, np.inf, pulls)[is_open]
        chosen = np.argpartition(-priority, size - 1, axis=1)[:, :size]
        inputs = np.take_along_axis(features[chosen], rows[todo, None], axis=2)
        start = weights[todo[:, None], chosen]
        found, bias[todo] = _descend(inputs, targets[todo], start, bias[todo], penalty, ridge)
        weights[todo[:, None], chosen] = found
        lengths[todo[:, None], chosen] = np.linalg.norm(found, axis=2)
        residuals = softmax(found.mT @ inputs + bias[todo], axis=1) - targets[todo]
    return lengths


def _descend(
    inputs: Array, targets: Array, weights: Array, bias: Array, penalty: float, ridge: float
) -> tuple[Array, Array]:
    """FISTA with restarts. `inputs` is (subsample, feature, row); `weights` has classes last."""
    size = inputs.shape[2]
    inputs = np.concatenate([inputs, np.ones_like(inputs[:, :1])], axis=1)
    current = ahead = np.concatenate([weights, bias.mT], axis=1)
    # The softmax's curvature is at most a half.
    largest = np.linalg.eigvalsh(inputs @ inputs.mT / size)[:, -1, None, None]
    step = 1 / (largest / 2 + ridge)
    age = np.zeros_like(step)
    for _ in range(_ITERATIONS):
        residuals = softmax(ahead.mT @ inputs, axis=1)
        residuals -= targets
        moved = ahead - step / size * (inputs @ residuals.mT)
        penalised = moved[:, :-1]
        penalised -= step * ridge * ahead[:, :-1]
        lengths = np.linalg.norm(penalised, axis=2, keepdims=True)
        penalised *= np.maximum(1 - step * penalty / (lengths + 1e-12), 0)
        change, correction = moved - current, moved - ahead
        age = (age + 1) * ((change * correction).sum(axis=(1, 2), keepdims=True) >= 0)
        current, ahead = moved, moved + age / (age + 3) * change
        if np.abs(correction / step).max() < 10 * _TOLERANCE * penalty:
            break
    return current[:, :-1], current[:, -1:].mT
