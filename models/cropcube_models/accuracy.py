"""Confusion matrices and the accuracy figures of remote sensing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cropcube_models.errors import ModelError

_CHUNK = 2**16  # bincount widens its input to 64 bits, and this much stays in cache


def confusion(
    reference: NDArray[Any], predicted: NDArray[Any], n_classes: int
) -> NDArray[np.int64]:
    """Pixel counts (n, n) with reference classes as rows. A 0 in either array is skipped.

    Matrices of disjoint parts add up. Raises ModelError for unequal shapes or unknown classes.
    """
    if reference.shape != predicted.shape:
        raise ModelError(
            f"The reference has shape {reference.shape} and the map {predicted.shape}; "
            "put both on the same grid."
        )
    for name, classes in (("reference", reference), ("map", predicted)):
        if classes.size and not 0 <= classes.min() <= classes.max() <= n_classes:
            raise ModelError(
                f"The {name} has values from {classes.min()} to {classes.max()} but the classes "
                f"are 1 to {n_classes}; use the class scheme that it was made with."
            )
    side = n_classes + 1
    counts = np.zeros(side * side, np.int64)
    rows, columns = reference.ravel(), predicted.ravel()
    for start in range(0, rows.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        cells = rows[part].astype(np.intp) * side + columns[part].astype(np.intp)
        counts += np.bincount(cells, minlength=side * side)
    return counts.reshape(side, side)[1:, 1:].copy()


@dataclass(frozen=True)
class Accuracy:
    """Fractions from 0 to 1, by class in the order of `names`; NaN where nothing was counted."""

    names: tuple[str, ...]
    confusion: tuple[tuple[int, ...], ...]
    pixels: int
    overall: float
    kappa: float
    users: tuple[float, ...]
    producers: tuple[float, ...]
    f1: tuple[float, ...]

    @classmethod
    def from_confusion(cls, matrix: NDArray[Any], names: Sequence[str]) -> Self:
        """The figures of a matrix with reference classes as rows."""
        counts = np.asarray(matrix, np.int64)
        if counts.shape != (len(names), len(names)):
            raise ValueError(f"{len(names)} names do not fit a matrix of shape {counts.shape}")
        # Python's integers, because products of a continent's pixel counts overflow 64 bits.
        right, actual, mapped = (
            part.tolist() for part in (counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0))
        )
        pixels = sum(actual)
        chance = sum(a * m for a, m in zip(actual, mapped, strict=True))
        return cls(
            names=tuple(names),
            confusion=tuple(map(tuple, counts.tolist())),
            pixels=pixels,
            overall=_ratio(sum(right), pixels),
            kappa=_ratio(pixels * sum(right) - chance, pixels**2 - chance),
            users=tuple(map(_ratio, right, mapped)),
            producers=tuple(map(_ratio, right, actual)),
            f1=tuple(_ratio(2 * r, a + m) for r, a, m in zip(right, actual, mapped, strict=True)),
        )

    @property
    def iou(self) -> tuple[float, ...]:
        """Intersection over union."""
        return tuple(f1 / (2 - f1) for f1 in self.f1)

    def to_json(self) -> dict[str, Any]:
        """Plain data, with None for NaN."""
        figures = {"users": self.users, "producers": self.producers, "f1": self.f1, "iou": self.iou}
        return {
            "overall": _plain(self.overall),
            "kappa": _plain(self.kappa),
            "pixels": self.pixels,
            "confusion": [list(row) for row in self.confusion],
            "classes": {
                name: {key: _plain(values[index]) for key, values in figures.items()}
                for index, name in enumerate(self.names)
            },
        }


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else value
