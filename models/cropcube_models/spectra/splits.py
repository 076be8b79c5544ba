"""Stratified splits, which keep each group (a plant, a field) on one side."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube_models.errors import ModelError
from cropcube_models.spectra.scorer import Labels

Groups = NDArray[Any] | None
Mask = NDArray[np.bool_]

_ENOUGH = 1000  # held-out spectra, which give an accuracy of 0.9 a standard error of 0.01


def folds(labels: Labels, groups: Groups, seed: int) -> list[Mask]:
    """Each fold's held-out rows: ten folds for a small set, else five, or fewer once enough."""
    numbers = _deal(labels, groups, 10 if len(labels) < 400 else 5, seed)
    held: list[Mask] = []
    for fold in np.unique(numbers):
        if len(np.unique(labels[numbers != fold])) > 1 and sum(map(np.sum, held)) < _ENOUGH:
            held.append(numbers == fold)
    if not held:
        raise ModelError(
            "No spectra can be held out without losing all classes but one; "
            "give several spectra, and several groups, of each class."
        )
    return held


def held_for_test(labels: Labels, groups: Groups, seed: int) -> Mask:
    """Three tenths of the rows."""
    numbers = _deal(labels, groups, 10, seed)
    count = len(present := np.unique(numbers))
    return np.isin(numbers, present[[0, 3, 7]] if count == 10 else present[: 1 + count // 5])


def _deal(labels: Labels, groups: Groups, count: int, seed: int) -> Labels:
    numbers = np.empty(len(labels), np.intp)
    if groups is None:
        order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
        numbers[order] = np.arange(len(labels)) % count
        return numbers
    count = min(count, len(np.unique(groups)), np.bincount(labels).max())
    if count < 2:
        raise ModelError("All spectra are in one group; name a column that has several values.")
    from sklearn.model_selection import StratifiedGroupKFold

    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of rare classes
        for fold, (_, held) in enumerate(splitter.split(labels, labels, groups)):
            numbers[held] = fold
    return numbers
