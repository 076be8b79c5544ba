"""Choosing a method, a preprocessing and their settings by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar
from threadpoolctl import threadpool_limits

from cropcube_models.errors import ModelError
from cropcube_models.spectra.axis import Floats
from cropcube_models.spectra.methods import (
    METHODS,
    PUBLISHED_CNN,
    fitter,
    receptive_field,
    scores_of_all,
    settings_of,
)
from cropcube_models.spectra.preprocess import PREPROCESSINGS, preprocess
from cropcube_models.spectra.scorer import Labels, Scorer, Setting, softmax
from cropcube_models.spectra.splits import Groups, Mask, folds

_FEWEST_FOR_NETWORKS = 200
_LEAST_PROBABILITY = 1e-4  # so that a wrong label in the table cannot decide the choice
_BEHIND = 2.5  # standard errors of the difference in loss, at which a candidate is dropped
_NEGLIGIBLE = 0.005  # a loss that leaves nothing to gain


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate, and how it did on spectra that it was not trained on."""

    method: str
    preprocessing: str
    setting: Setting
    sharpness: float  # the factor on its scores that makes its probabilities honest
    reference: Labels
    predicted: Labels
    losses: Floats  # minus the log of each true class's probability

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.reference == self.predicted))

    def is_behind(self, other: "Trial") -> bool:
        excess = self.losses - other.losses[: len(self.losses)]
        error = excess.std() / np.sqrt(len(excess))
        # Variants of one method differ in their few mistakes, which a short run may not hold.
        fewest = 200 if self.method == other.method else 20
        return bool(len(excess) >= fewest and excess.mean() > _BEHIND * error)


@dataclass(eq=False)
class Search:
    """Candidates go through the same folds, and leave as soon as they are clearly behind.

    The measure is log loss: with a few hundred spectra, accuracy mostly ranks luck.
    """

    values: Floats
    labels: Labels
    wavelengths: Floats | None
    groups: Groups = None
    seed: int = 0
    report: Callable[[int, int, str], None] = lambda *_: None  # fits done, of how many, and what
    trials: list[Trial] = field(default_factory=list)  # the best setting of each pair tried
    best: Trial | None = None

    def choose(
        self, method: str = "auto", preprocessings: Sequence[str] = ("auto",), search: int = 0
    ) -> Trial:
        """`search` is the number of random CNNs to try. Raises ModelError."""
        names = list(PREPROCESSINGS if "auto" in preprocessings else preprocessings)
        # The idle threads of NumPy's BLAS, of SciPy's and of torch would spin against each other.
        with threadpool_limits(1, "blas"):
            return self._choose(method, names, search)

    def _choose(self, method: str, names: list[str], search: int) -> Trial:
        channels = self.values.shape[1]
        first = "lda" if method == "auto" else method
        if not (settings := settings_of(first, channels, search, self.seed)):
            raise ModelError(
                f"The CNN needs {receptive_field(PUBLISHED_CNN)} bands and there are {channels}; "
                "choose another method."
            )
        # A random search runs on the preprocessing that suits the published network.
        for name in names:
            best = self._race(first, name, settings[:1] if first == "cnn" else settings)
        if first == "cnn" and settings[1:]:
            best = self._race(first, best.preprocessing, settings[1:])
        if method != "auto":
            return best
        # The other methods cost more, so they get only the preprocessing that has done best. The
        # dense network also gets the first, since smoothing hides the noise that it trains with.
        name, is_small = best.preprocessing, len(self.labels) < _FEWEST_FOR_NETWORKS
        later = [
            ("mlp", names[0]),
            *((other, name) for other in ("mlp", "plsda", "softmax", "cnn")),
        ]
        linear_loss = best.loss
        for other, name in dict.fromkeys(later):
            if METHODS[other].module == "networks":
                is_worthwhile = not is_small or search > 0
            else:  # a network that has halved one linear method's loss is beyond the others too
                is_worthwhile = best.loss > linear_loss / 2
            settings = settings_of(other, channels, search, self.seed)
            if settings and is_worthwhile and best.loss > _NEGLIGIBLE:
                best = self._race(other, name, settings)
        return best

    def fit(self, method: str, preprocessing: str, setting: Setting) -> Scorer:
        """Train on all spectra."""
        self.report(0, 1, f"{method} on {preprocessing}")
        values = preprocess(preprocessing, self.values, self.wavelengths)
        scorer = fitter(method)(values, self.labels, [setting], self.seed)[0]
        self.report(1, 1, f"{method} on {preprocessing}")
        return scorer

    @cached_property
    def _folds(self) -> list[Mask]:
        return folds(self.labels, self.groups, self.seed)

    def _race(self, method: str, preprocessing: str, settings: Sequence[Setting]) -> Trial:
        """The best so far, after these candidates have had their turn."""
        values = preprocess(preprocessing, self.values, self.wavelengths)
        classes = self.labels.max() + 1
        reference = np.empty(0, np.intp)
        running = {n: np.empty((0, classes)) for n in range(len(settings))}
        for fold, held in enumerate(self._folds, 1):
            self.report(fold, len(self._folds), f"folds of {method} on {preprocessing}")
            seen, labels = np.unique(self.labels[~held], return_inverse=True)
            left = [settings[n] for n in running]
            scorers = fitter(method)(values[~held], labels, left, self.seed)
            reference = np.append(reference, self.labels[held])
            trials = {}
            for n, scorer in zip(running, scorers, strict=True):
                scores = scores_of_all(scorer, values[held], seen, classes)
                running[n] = np.vstack([running[n], scores])
                trials[n] = _judge(method, preprocessing, settings[n], running[n], reference)
            leader = min(trials.values(), key=lambda trial: trial.loss)
            if self.best and leader.is_behind(self.best):
                self.trials.append(leader)
                return self.best
            running = {n: running[n] for n in running if not trials[n].is_behind(leader)}
        self.trials.append(leader)
        if self.best is None or leader.loss < self.best.loss:
            self.best = leader
        return self.best


def _judge(
    method: str, preprocessing: str, setting: Setting, scores: Floats, reference: Labels
) -> Trial:
    scores = scores - scores.max(axis=1, keepdims=True)
    rows = np.arange(len(scores))
    unit = 1 / (np.abs(scores[np.isfinite(scores)]).mean() + 1e-12)

    def losses(power: float) -> Floats:
        right = softmax(scores * (unit * np.exp(power)))[rows, reference]
        result: Floats = -np.log(right * (1 - _LEAST_PROBABILITY) + _LEAST_PROBABILITY)
        return result

    def objective(power: float) -> float:
        # One imagined mistake keeps a faultless candidate from claiming certainty.
        return float(losses(power).sum() + 0.02 * np.exp(power))

    power = minimize_scalar(objective, bounds=(-4, 7), options={"xatol": 0.05}).x
    sharpness = float(unit * np.exp(power))
    predicted = scores.argmax(axis=1)
    return Trial(method, preprocessing, setting, sharpness, reference, predicted, losses(power))
