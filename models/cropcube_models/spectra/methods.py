"""The table of methods, and the settings among which cross-validation chooses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from cropcube_models.errors import ModelError
from cropcube_models.spectra.axis import Floats
from cropcube_models.spectra.scorer import Labels, Scorer, Setting

Fit = Callable[[Floats, Labels, Sequence[Setting], int], list[Scorer]]

PUBLISHED_CNN: Setting = {
    "width1": 5, "filters1": 12, "pool1": 2, "width2": 3, "filters2": 16, "pool2": 4,
    "rate": 0.01, "epochs": 40,
}  # fmt: skip
_CNN_SPACE = {
    "width1": [3, 5, 7, 9], "filters1": [8, 12, 16, 24], "pool1": [1, 2, 4],
    "width2": [3, 5, 7], "filters2": [8, 16, 24, 32], "pool2": [2, 4, 8],
    "rate": [0.003, 0.01, 0.03], "epochs": [40],
}  # fmt: skip


@dataclass(frozen=True)
class Method:
    module: str  # imported on use: torch takes seconds
    settings: tuple[Setting, ...]


METHODS = {
    "plsda": Method("linear", tuple({"components": n} for n in (2, 5, 10, 15, 20, 30, 45, 60))),
    "softmax": Method("linear", tuple({"C": c} for c in (0.01, 1.0, 100.0))),
    "cnn": Method("networks", (PUBLISHED_CNN,)),
    "lda": Method("linear", tuple({"shrinkage": 3.0**n} for n in (-2, 0, 1, 2, 3, 4, 6))),
    "mlp": Method("networks", ({"noise": 0.7, "smoothing": 0.05, "rate": 0.005, "epochs": 60},)),
}


def fitter(method: str) -> Fit:
    """A function of spectra, labels in which every class occurs, settings and a seed."""
    module = import_module(f"cropcube_models.spectra.{METHODS[method].module}")
    fit: Fit = getattr(module, f"fit_{method}")
    return fit


def settings_of(method: str, channels: int, search: int = 0, seed: int = 0) -> list[Setting]:
    """`search` adds so many random CNNs to the published one. Those too wide are left out."""
    if method not in METHODS:
        raise ModelError(f"There is no method '{method}'; choose auto, {', '.join(METHODS)}.")
    settings = list(METHODS[method].settings)
    if method != "cnn":
        return settings
    if search:
        from sklearn.model_selection import ParameterSampler

        settings += ParameterSampler(_CNN_SPACE, search, random_state=seed)
    return [setting for setting in settings if receptive_field(setting) <= channels]


def receptive_field(setting: Setting) -> int:
    """The channels that one of the CNN's last features sees."""
    pooled = setting["pool2"] + setting["width2"] - 1
    return int(pooled * setting["pool1"] + setting["width1"] - 1)


def scores_of_all(scorer: Scorer, values: Floats, seen: Labels, classes: int) -> Floats:
    """Scores by class, from a scorer that was trained on the `seen` classes alone."""
    scores = np.full((len(values), classes), -np.inf)
    scores[:, seen] = scorer(values)
    return scores
