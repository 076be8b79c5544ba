import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from cropcube_models.errors import ModelError
from cropcube_models.spectra.estimators import BandSelector
from cropcube_models.spectra.lasso import weight_lengths
from tests.leaves import FIELD, PLANTED, leaves

SHORT = np.arange(1200.0, 1600.0)


def selected(values, labels, wavelengths=FIELD, groups=None, **options):
    return BandSelector(wavelengths=wavelengths, **options).fit(values, labels, groups).selection_


def test_two_class_weights_are_those_of_scikit_learns_elastic_net():
    random = np.random.default_rng(0)
    values = scale(random.normal(size=(200, 80)) + random.normal(size=(200, 1)))
    labels = (values[:, :40] @ random.normal(size=40) > 0).astype(int)
    rows, penalty, ridge = np.arange(200).reshape(2, 100), 0.04, 0.05
    found = weight_lengths(values.T.astype(np.float32), labels, rows, penalty, ridge)
    # With two classes a feature's weights are (-w/2, w/2), of length |w| / sqrt(2).
    first, second = penalty / np.sqrt(2), ridge / 2
    for part, lengths in zip(rows, found, strict=True):
        peer = LogisticRegression(
            solver="saga", C=1 / (100 * (first + second)), l1_ratio=first / (first + second),
            tol=1e-8, max_iter=5000,
        ).fit(values[part], labels[part])  # fmt: skip
        assert np.count_nonzero(peer.coef_) > 24  # more than one working set
        assert lengths == pytest.approx(np.abs(peer.coef_[0]) / np.sqrt(2), abs=0.01)


@pytest.mark.parametrize(
    "preprocessing",
    ["none", *(pytest.param(name, marks=pytest.mark.slow) for name in ("savgol", "deriv2", "snv"))],
)
def test_planted_dips_are_found_within_8_nm_and_nothing_else(preprocessing):
    bands = selected(*leaves(240, 6), preprocess=preprocessing).bands
    distances = np.abs(np.array([band.centre for band in bands])[:, None] - PLANTED)
    assert distances.min(axis=0).max() <= 8
    assert distances.min(axis=1).max() <= 24
    assert bands[0].feature == "green peak"


def test_a_band_never_spans_a_dropped_range():
    values, labels = leaves(120, 2, wavelengths=SHORT, dips=(1346, 1454))
    selector = clone(BandSelector(wavelengths=SHORT)).fit(values, labels)
    before, after = selector.selection_.bands
    assert (before.end, after.start) == (1349, 1451)
    assert {1346, 1454} <= set(SHORT[selector.get_support()])
    assert selector.transform(values).shape[1] < 50


def test_dips_are_found_on_a_coarser_instrument():
    wavelengths = np.arange(500.0, 1000.0, 5)
    bands = selected(*leaves(120, 2, wavelengths=wavelengths, dips=(560, 905)), wavelengths).bands
    assert [band.centre for band in bands] == pytest.approx([560, 905], abs=8)


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_has_no_stable_band(seed):
    noise = np.random.default_rng(seed).normal(0.3, 0.02, (120, len(SHORT)))
    selection = selected(noise, np.arange(120) % 3, SHORT, random_state=seed)
    assert selection.bands == ()
    assert selection.threshold >= selection.chance > 0


def test_repeated_readings_of_noise_are_stable_unless_grouped():
    plants = np.arange(240) // 8
    noise = np.random.default_rng(0).normal(0.3, 0.02, (30, len(SHORT)))[plants]
    assert selected(noise, plants % 2, SHORT).bands
    assert not selected(noise, plants % 2, SHORT, plants).bands


def test_the_published_rule_keeps_ten_positions_at_most():
    dips = (1220, 1260, 1300, 1480, 1520, 1560)
    values, labels = leaves(180, 6, wavelengths=SHORT, dips=dips, depth=0.05)
    bands = selected(values, labels, SHORT, published=True).bands
    assert sum(band.end - band.start + 1 for band in bands) == 80
    assert all(np.abs(band.centre - np.array(dips)).min() < 12 for band in bands)


def test_broad_bands_and_few_spectra_are_refused():
    wavelengths = np.array([480.0, 560, 655, 865, 1610, 2200])
    with pytest.raises(ModelError, match="steps of at most 25 nm"):
        selected(*leaves(40, 2, wavelengths=wavelengths), wavelengths)
    with pytest.raises(ModelError, match="needs 20 spectra"):
        selected(*leaves(10, 2))
