"""The baseline: a random forest of 300 trees on each pixel's own values."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from cropcube_models.season import Floats

TREES = 300


class Forest:
    """Series are (sample, period, band); the trees send a missing value down its likelier side."""

    def __init__(self, series: Floats, labels: NDArray[np.uint8], seed: int = 0) -> None:
        self._trees = RandomForestClassifier(TREES, random_state=seed, n_jobs=-1)
        self._trees.fit(series.reshape(len(series), -1), labels)

    def predict(self, series: Floats) -> NDArray[np.uint8]:
        return np.asarray(self._trees.predict(series.reshape(len(series), -1)), np.uint8)
