"""The scikit-learn faces of preprocessing, classification and band selection.

In all of them `wavelengths` gives the columns' centres in nm, in any order, and `drop` the ranges
to leave out. Without `wavelengths`, every column is used in the order given.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cropcube_models.errors import ModelError
from cropcube_models.spectra.axis import WATER, Floats, Ranges, ascending, outside
from cropcube_models.spectra.bands import select_bands
from cropcube_models.spectra.preprocess import check_preprocessing, preprocess
from cropcube_models.spectra.scorer import Labels, Setting, softmax
from cropcube_models.spectra.search import Search
from cropcube_models.spectra.stability import PERMUTATIONS, SUBSAMPLES

State = int | np.random.RandomState | None


def _seed(state: State) -> int:
    return int(
        state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31)
    )


class _Spectral(BaseEstimator):  # type: ignore[misc]
    wavelengths: ArrayLike | None
    drop: Ranges

    def _kept(self, values: Floats) -> tuple[Floats, Floats | None]:
        if self.wavelengths is None:
            return values, None
        given = np.asarray(self.wavelengths, np.float64)
        if given.shape != values.shape[1:]:
            raise ValueError(f"{given.size} wavelengths do not fit {values.shape[1]} columns")
        if not np.isfinite(given).all() or (given.max() < 30 and (given % 1).any()):
            raise ValueError("wavelengths must be in nm; multiply micrometres by 1000")
        wavelengths, values = ascending(given, values)
        if not (kept := outside(wavelengths, self.drop)).any():
            raise ValueError("drop leaves no wavelength")
        return values[:, kept], wavelengths[kept]

    def _training(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Labels]:
        values, names = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(names)
        self.classes_, labels = np.unique(names, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has 1 class; give two or more")
        return values, labels

    def _prepared(self, X: ArrayLike, preprocessing: str) -> Floats:
        values = validate_data(self, X, dtype=np.float64, reset=False)
        return preprocess(preprocessing, *self._kept(values))


class SpectraPreprocessor(TransformerMixin, _Spectral):  # type: ignore[misc]
    """Drops the water bands, then applies none, savgol, deriv2, snv or log."""

    def __init__(
        self, preprocess: str = "none", wavelengths: ArrayLike | None = None, drop: Ranges = WATER
    ) -> None:
        self.preprocess = preprocess
        self.wavelengths = wavelengths
        self.drop = drop

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Sets `wavelengths_`, those of the output."""
        check_preprocessing(self.preprocess)
        _, self.wavelengths_ = self._kept(validate_data(self, X, dtype=np.float64))
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._prepared(X, self.preprocess)


class SpectraClassifier(ClassifierMixin, _Spectral):  # type: ignore[misc]
    """The classifier of `cropcube spectra train`. `method="cnn", preprocess="none"` is the paper's.

    Whatever is left open is chosen by cross-validation, and kept in `method_`, `preprocess_` and
    `setting_`. A `setting`, with a named method and preprocessing, skips that: the fit is quicker
    and the probabilities are not calibrated. `search` adds so many random CNNs.
    """

    def __init__(
        self,
        method: str = "auto",
        preprocess: str = "auto",
        wavelengths: ArrayLike | None = None,
        drop: Ranges = WATER,
        setting: Setting | None = None,
        search: int = 0,
        random_state: State = 0,
    ) -> None:
        self.method = method
        self.preprocess = preprocess
        self.wavelengths = wavelengths
        self.drop = drop
        self.setting = setting
        self.search = search
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values, labels = self._training(X, y)
        values, wavelengths = self._kept(values)
        plants = None if groups is None else np.asarray(groups)
        search = Search(values, labels, wavelengths, plants, _seed(self.random_state))
        if self.setting is None:
            best = search.choose(self.method, [self.preprocess], self.search)
            chosen, self.sharpness_ = (
                (best.method, best.preprocessing, best.setting),
                best.sharpness,
            )
        elif "auto" in (self.method, self.preprocess):
            raise ModelError("A setting belongs to one method and preprocessing; name both.")
        else:
            chosen, self.sharpness_ = (self.method, self.preprocess, self.setting), 1.0
        self.method_, self.preprocess_, self.setting_ = chosen
        self.trials_ = search.trials
        self.scorer_ = search.fit(*chosen)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return softmax(self.sharpness_ * self.scorer_(self._prepared(X, self.preprocess_)))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class BandSelector(SelectorMixin, _Spectral):  # type: ignore[misc]
    """Keeps the columns inside stable bands; `selection_` has the bands and every score.

    Without `wavelengths`, the columns count as 0, 1, 2, ... nm.
    """

    def __init__(
        self,
        preprocess: str = "none",
        wavelengths: ArrayLike | None = None,
        drop: Ranges = WATER,
        published: bool = False,
        subsamples: int = SUBSAMPLES,
        permutations: int = PERMUTATIONS,
        random_state: State = 0,
    ) -> None:
        self.preprocess = preprocess
        self.wavelengths = wavelengths
        self.drop = drop
        self.published = published
        self.subsamples = subsamples
        self.permutations = permutations
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values, labels = self._training(X, y)
        values, wavelengths = self._kept(values)
        if wavelengths is None:
            columns = wavelengths = np.arange(values.shape[1], dtype=np.float64)
        else:
            columns = np.asarray(self.wavelengths, np.float64)
        self.selection_ = select_bands(
            values, labels, wavelengths, self.preprocess,
            groups=None if groups is None else np.asarray(groups), published=self.published,
            subsamples=self.subsamples, permutations=self.permutations,
            seed=_seed(self.random_state),
        )  # fmt: skip
        bands = self.selection_.bands
        self.support_ = ~outside(columns, [(band.start - 0.5, band.end + 0.5) for band in bands])
        # A band can lie between the channels of a coarse instrument.
        self.support_[[np.abs(columns - band.centre).argmin() for band in bands]] = True
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
