"""Accuracy figures of classified spectra."""

from collections.abc import Sequence
from typing import Any

from cropcube_models.accuracy import Accuracy, confusion
from cropcube_models.spectra.scorer import Labels


def accuracy_of(reference: Labels, predicted: Labels, classes: Sequence[str]) -> dict[str, Any]:
    matrix = confusion(reference + 1, predicted + 1, len(classes))
    figures = Accuracy.from_confusion(matrix, classes).to_json()
    return {"spectra" if name == "pixels" else name: value for name, value in figures.items()}
