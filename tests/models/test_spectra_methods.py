import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

from cropcube_models.errors import ModelError
from cropcube_models.spectra import axis, linear, networks, splits
from cropcube_models.spectra.estimators import SpectraClassifier, SpectraPreprocessor
from cropcube_models.spectra.methods import METHODS, PUBLISHED_CNN, settings_of
from cropcube_models.spectra.preprocess import preprocess
from cropcube_models.spectra.scorer import Scorer, softmax
from cropcube_models.spectra.search import Search
from tests.leaves import FIELD, leaves

VISIBLE = np.arange(500.0, 620.0, 2)


def visible(count, classes=3, seed=0):
    return leaves(count, classes, wavelengths=VISIBLE, dips=(520, 560, 600), seed=seed)


def blobs(count=90, classes=3):
    random = np.random.default_rng(0)
    labels = np.arange(count) % classes
    values = random.normal(size=(count, 8)) + random.normal(size=(classes, 8))[labels]
    return values @ random.normal(size=(8, 8)), labels


def test_water_bands_go_with_their_ends():
    kept = FIELD[axis.outside(FIELD, axis.WATER)]
    ends = [(kept[run][0], kept[run][-1]) for run in axis.segments(kept)]
    assert ends == [(350, 1349), (1451, 1799), (1951, 2449)]


def test_second_derivative_is_that_of_each_run_alone():
    wavelengths = np.r_[1300:1350, 1451:1500].astype(float)
    values = np.where(wavelengths < 1400, 3 * (wavelengths - 1320) ** 2, 900 - wavelengths)[None]
    expected = np.where(wavelengths < 1400, 6, 0)
    assert preprocess("deriv2", values, wavelengths)[0] == pytest.approx(expected, abs=1e-6)
    assert preprocess("savgol", values, wavelengths) == pytest.approx(values, abs=1e-6)


@given(st.floats(0.1, 100), st.floats(-5, 5))
def test_normal_variate_ignores_gain_and_offset(gain, offset):
    values, _ = visible(4)
    assert preprocess("snv", gain * values + offset, VISIBLE) == pytest.approx(
        scale(values, axis=1)
    )


def test_resampling_bridges_a_hole_but_no_gap_and_never_extrapolates():
    source = np.arange(400.0, 900.0, 3)
    values = np.tile(np.sin(source / 40), (3, 1))
    values[1, source == 601] = np.nan
    values[2, (source > 560) & (source < 640)] = np.nan
    target = np.array([380, 450.5, 601, 897, 950])
    expected = np.tile(np.sin(target / 40), (3, 1))
    expected[:, [0, 4]] = expected[2, 2] = np.nan
    assert axis.resample(values, source, target) == pytest.approx(expected, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("components", [1, 3, 6])
def test_plsda_is_scikit_learns_pls(components):
    values, labels = blobs()
    peer = PLSRegression(components, scale=False, tol=1e-14, max_iter=5000)
    expected = peer.fit(scale(values), np.eye(3)[labels]).predict(scale(values))
    [scorer] = linear.fit_plsda(values, labels, [{"components": components}], 0)
    assert scorer(values) == pytest.approx(expected, abs=1e-5)


def test_lda_without_shrinkage_is_scikit_learns():
    values, labels = blobs(100)
    expected = LinearDiscriminantAnalysis("lsqr").fit(values, labels).predict_proba(values)
    [scorer] = linear.fit_lda(values, labels, [{"shrinkage": 1e-10}], 0)
    assert softmax(scorer(values)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_softmax_is_scikit_learns(classes):
    values, labels = blobs(classes=classes)
    expected = LogisticRegression().fit(scale(values), labels).predict_proba(scale(values))
    [scorer] = linear.fit_softmax(values, labels, [{"C": 1}], 0)
    assert softmax(scorer(values)) == pytest.approx(expected, abs=2e-3)


def test_published_cnn_has_the_papers_shape():
    network = networks.build_cnn(1844, 10, PUBLISHED_CNN)
    shapes = [tuple(part.shape) for part in network.parameters()]
    assert shapes == [(12, 1, 1, 5), (12,), (16, 12, 1, 3), (16,), (10, 16 * 229), (10,)]


@pytest.mark.parametrize("setting", settings_of("cnn", 101, search=3))
def test_stored_cnn_gives_what_torch_does(setting):
    values = np.random.default_rng(0).normal(size=(7, 101))
    network = networks.build_cnn(101, 4, setting)
    expected = network(torch.tensor(values).float()[:, None, None]).detach().numpy()
    scorer = networks.cnn_scorer(network, np.zeros(101), np.ones(101), setting)
    assert Scorer.from_tensors(scorer.tensors())(values) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_and_a_seed_repeats_it(method):
    setting = METHODS[method].settings[len(METHODS[method].settings) // 2]
    setting = {**setting, "epochs": 20} if "epochs" in setting else setting
    estimator = SpectraClassifier(method, "snv", VISIBLE, setting=setting)
    test, truth = visible(60, seed=1)
    first, second = (estimator.fit(*visible(90)).predict_proba(test) for _ in range(2))
    assert np.mean(first.argmax(axis=1) == truth) > 0.9
    assert np.array_equal(first, second)


@pytest.mark.slow
def test_a_network_is_chosen_where_no_line_will_do():
    random = np.random.default_rng(0)
    values = random.normal(size=(900, 2))
    labels = (values.prod(axis=1) > 0).astype(int)
    values = values @ random.normal(size=(2, 12)) + random.normal(20, 0.02, (900, 12))
    estimator = SpectraClassifier().fit(values[:500], labels[:500])
    assert estimator.method_ == "mlp"
    assert estimator.score(values[500:], labels[500:]) > 0.9


@pytest.mark.slow
def test_random_search_tries_other_networks():
    values, labels = visible(45)
    search = Search(values, labels, VISIBLE, groups=np.arange(45) // 23)
    assert search.choose("cnn", ["snv"], search=2).accuracy > 0.8
    assert [trial.setting == PUBLISHED_CNN for trial in search.trials] == [True, False]


def test_groups_expose_accuracy_that_comes_from_repeats():
    random = np.random.default_rng(0)
    plants = np.arange(400) // 4
    values = random.normal(5, 1, (100, 150))[plants] + random.normal(0, 0.05, (400, 150))
    leaky, honest = (Search(values, plants % 2, None, g).choose("lda") for g in (None, plants))
    assert leaky.accuracy > 0.95
    assert honest.accuracy < 0.7


def test_probabilities_are_calibrated():
    values, labels = leaves(900, 3, wavelengths=VISIBLE, dips=(520, 560, 600), depth=0.002)
    estimator = SpectraClassifier("plsda", "none", VISIBLE).fit(values[:300], labels[:300])
    confidence = estimator.predict_proba(values[300:]).max(axis=1).mean()
    assert confidence == pytest.approx(estimator.score(values[300:], labels[300:]), abs=0.07)


@given(st.lists(st.integers(10, 60), min_size=2, max_size=6), st.integers(0, 99))
def test_the_test_part_has_three_tenths_of_each_class(sizes, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    held = np.bincount(labels[splits.held_for_test(labels, None, seed)])
    assert np.abs(held - 0.3 * np.array(sizes)).max() <= 1


@given(st.integers(4, 30), st.integers(0, 99))
def test_no_group_is_split(count, seed):
    groups = np.arange(120) % count
    labels = groups % 2
    for held in [*splits.folds(labels, groups, seed), splits.held_for_test(labels, groups, seed)]:
        assert held.any()
        assert not set(groups[held]) & set(groups[~held])


def test_a_class_of_one_and_a_constant_band_do_no_harm():
    values, labels = visible(40)
    labels[0], values[:, 3] = 3, 0
    assert SpectraClassifier(wavelengths=VISIBLE).fit(values, labels).score(values, labels) > 0.95


def test_columns_may_come_in_any_order_and_in_a_pipeline():
    values, labels = visible(60)
    order = np.random.default_rng(0).permutation(len(VISIBLE))
    step = SpectraPreprocessor("savgol", VISIBLE[order], drop=[(500, 505)])
    expected = preprocess("savgol", values[:, 3:], VISIBLE[3:])
    assert step.fit_transform(values[:, order]) == pytest.approx(expected)
    pipeline = make_pipeline(step, SpectraClassifier("lda", "none"))
    assert cross_val_score(pipeline, values[:, order], labels, cv=3).mean() > 0.9


def test_micrometres_are_refused():
    with pytest.raises(ValueError, match="must be in nm"):
        SpectraPreprocessor("deriv2", VISIBLE / 1000).fit(visible(6)[0])


def test_a_random_state_may_be_none_or_a_generator():
    setting = {**METHODS["mlp"].settings[0], "epochs": 2}
    none, first, second = (
        SpectraClassifier("mlp", "none", setting=setting, random_state=state).fit(*blobs())
        for state in (None, np.random.RandomState(1), np.random.RandomState(1))
    )
    weights = [estimator.scorer_.dense[-1].weight.tolist() for estimator in (none, first, second)]
    assert weights[0] != weights[1] == weights[2]


def test_too_few_bands_for_the_cnn_are_refused():
    with pytest.raises(ModelError, match="needs 16 bands and there are 8"):
        SpectraClassifier("cnn").fit(*blobs())


@pytest.mark.parametrize(
    "estimator",
    [
        SpectraPreprocessor("snv"),
        SpectraClassifier("lda", "none"),
        pytest.param(SpectraClassifier("plsda", "none"), marks=pytest.mark.slow),
    ],
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
