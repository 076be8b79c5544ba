import json

import numpy as np
import pytest
from sklearn import metrics

from cropcube_models.accuracy import Accuracy, confusion
from cropcube_models.errors import ModelError


@pytest.mark.parametrize("count", [2, 3, 40])
def test_figures_equal_scikit_learn(count):
    rng = np.random.default_rng(count)
    reference, noise = rng.integers(0, count + 1, (2, 300, 301), np.uint8)
    predicted = np.where(rng.random(reference.shape) < 0.7, reference, noise)
    both = (reference > 0) & (predicted > 0)
    pair = reference[both], predicted[both]

    matrix = confusion(reference, predicted, count)
    accuracy = Accuracy.from_confusion(matrix, [str(n) for n in range(count)])

    assert np.array_equal(matrix, metrics.confusion_matrix(*pair))
    top = confusion(reference[:77], predicted[:77], count)
    assert np.array_equal(matrix, top + confusion(reference[77:], predicted[77:], count))
    users, producers, f1, _ = metrics.precision_recall_fscore_support(*pair)
    assert accuracy.pixels == both.sum()
    assert accuracy.overall == pytest.approx(metrics.accuracy_score(*pair))
    assert accuracy.kappa == pytest.approx(metrics.cohen_kappa_score(*pair))
    assert accuracy.users == pytest.approx(users)
    assert accuracy.producers == pytest.approx(producers)
    assert accuracy.f1 == pytest.approx(f1)


def test_kappa_of_a_continent_does_not_overflow():
    accuracy = Accuracy.from_confusion(np.array([[20, 5], [10, 15]]) * 10**10, "ab")
    assert accuracy.kappa == pytest.approx(0.4)


def test_undefined_figures_are_null():
    data = Accuracy.from_confusion(np.array([[4, 0], [0, 0]]), "ab").to_json()
    assert json.loads(json.dumps(data, allow_nan=False)) == {
        "overall": 1.0,
        "kappa": None,
        "pixels": 4,
        "confusion": [[4, 0], [0, 0]],
        "classes": {
            "a": {"users": 1.0, "producers": 1.0, "f1": 1.0, "iou": 1.0},
            "b": {"users": None, "producers": None, "f1": None, "iou": None},
        },
    }


def test_mismatches_are_refused():
    with pytest.raises(ModelError, match="classes are 1 to 3"):
        confusion(np.array([1, 2]), np.array([1, 4]), 3)
    with pytest.raises(ModelError, match="same grid"):
        confusion(np.ones((2, 3), int), np.ones((3, 2), int), 3)
