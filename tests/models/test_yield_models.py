from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn import metrics
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct
from sklearn.svm import SVR

from benchmarks.yield_cases import simulate
from cropcube_models.yields import anchored, blend, mixed, naive, regressions
from cropcube_models.yields.intervals import half_width
from cropcube_models.yields.panel import Imagery, Panel, Settings, summarise
from cropcube_models.yields.process import GRID, Hyperparameters, Points, correction, fit_processes
from cropcube_models.yields.scores import score, semivariogram
from cropcube_models.yields.study import NAMES, Study, forecast, predict


def panel_of(kind, zones=12, years=range(2015, 2021), **options):
    options = {"bands": ("red", "ndvi"), "steps": 8, "bins": 16} | options
    case = simulate(kind, zones, years, **options)
    store, shape = case.histograms, (zones, len(years))
    counts = store["histogram"].to_numpy()
    return Panel(
        np.array(years),
        case.yields["yield"].to_numpy().reshape(shape),
        np.arange(np.prod(shape)).reshape(shape),
        np.column_stack([store["lon"], store["lat"]]),
        Imagery(*summarise(counts.reshape(-1, *counts.shape[2:]))),
    )


def errors_of(study, name, years):
    found = []
    for year in years:
        seasons, observed = study.panel.examples([year])
        made = forecast(name, study.fit(name, year), seasons, 0.9)
        inside = (made.lower <= observed) & (observed <= made.upper)
        found.append((np.sqrt(np.mean((made.mean - observed) ** 2)), inside.mean()))
    return np.mean(found, axis=0)


@pytest.mark.parametrize("setting", [Hyperparameters(), *GRID[7::11]])
def test_the_gaussian_process_is_scikit_learns(setting):
    random = np.random.default_rng(0)
    zone, places = np.r_[np.arange(80) % 15, 15, 16, 3], random.random((17, 2))
    features, residuals = random.normal(size=(83, 6)), random.normal(size=80)
    [state] = fit_processes(
        Points(features[:80], zone[:80], places[zone[:80]]), residuals, 15, (setting,)
    )
    ours = correction(state, Points(features[80:], np.array([-1, -1, 3]), places[zone[80:]]))

    # One input holds both: the places too small to count in the dot product, and the features too
    # short for the radial kernel's lengths.
    lengths = [1e12] * 6 + [setting.length * 1e-8] * 2
    kernel = setting.prior * DotProduct(0) + setting.sigma**2 * RBF(lengths)
    inputs = np.column_stack([features, places[zone] * 1e-8])
    with np.errstate(divide="ignore"):
        peer = GaussianProcessRegressor(kernel, alpha=setting.noise**2, optimizer=None)
        theirs = peer.fit(inputs[:80], residuals).predict(inputs[80:])
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_without_places_a_zone_learns_only_from_itself():
    nowhere = Points(np.zeros((3, 1)), np.array([0, 0, 1]), np.full((3, 2), np.nan))
    [state] = fit_processes(nowhere, np.array([1.0, 3, -1]), 2, (Hyperparameters(noise=1),))
    asked = replace(nowhere, zone=np.array([0, 1, -1]))
    np.testing.assert_allclose(correction(state, asked), [4 / 3, -1 / 2, 0])


def test_the_mixed_model_maximises_the_marginal_likelihood(monkeypatch):
    monkeypatch.setattr(mixed, "_ROUNDS", 200)
    random = np.random.default_rng(1)
    x = random.normal(size=(15, 6, 3))
    target = x @ [0.5, -0.4, 0.2] + random.normal(size=(15, 1)) + random.normal(0, 0.4, (15, 6))
    target[random.random(target.shape) < 0.2] = np.nan
    fitted, seen = mixed.fit_mixed(target, [x], [np.ones((6, 6))]), np.isfinite(target)

    zone = np.nonzero(seen)[0]
    parts = [x[seen] @ x[seen].T, zone[:, None] == zone, np.eye(len(zone))]

    def deviance(logs):
        covariance = np.tensordot(np.exp(logs), parts, 1)
        return np.linalg.slogdet(covariance)[1] + target[seen] @ np.linalg.solve(
            covariance, target[seen]
        )

    best = np.exp(minimize(deviance, np.zeros(3)).x)
    found = [*fitted.group_variances, *fitted.kernel_variances, fitted.noise]
    np.testing.assert_allclose(found, best, rtol=1e-3)
    weights = np.linalg.solve(np.tensordot(best, parts, 1), target[seen])
    np.testing.assert_allclose(fitted.coefficients, best[0] * x[seen].T @ weights, atol=1e-4)


@given(st.lists(st.integers(0, 40), min_size=2, max_size=12).filter(any), st.floats(0.01, 50))
def test_statistics_are_those_of_the_pixels_at_any_scale(counts, factor):
    statistics, shares = summarise(np.array([counts, [0] * len(counts)]) * factor)
    pixels = np.repeat(np.arange(len(counts)) + 0.5, counts)
    np.testing.assert_allclose(statistics[0, :2], [pixels.mean(), pixels.std()], atol=0.01)
    below = np.r_[0, np.cumsum(counts)] / sum(counts)
    reached = np.interp(statistics[0, 2:] + pixels.mean(), np.arange(len(below)), below)
    np.testing.assert_allclose(reached, [0.1, 0.5, 0.9], atol=1e-3)
    assert np.isnan(statistics[1]).all() and np.isnan(shares[1]).all()


def test_naive_rules_by_hand():
    figures = np.array([[1, 2, np.nan, 4], [5, 7, np.nan, np.nan], [np.nan] * 4])
    ages = np.arange(-4, 0)
    np.testing.assert_allclose(naive.last_year(figures, ages), [4, 7, np.nan])
    np.testing.assert_allclose(naive.zone_mean(figures, ages), [7 / 3, 6, np.nan])
    np.testing.assert_allclose(naive.zone_trend(figures, ages), [5, 6, np.nan])


@pytest.mark.parametrize(
    ("name", "peer"), [("anomaly-trees", ExtraTreesRegressor), ("anomaly-svr", SVR), ("svr", SVR)]
)
def test_stored_arrays_predict_as_scikit_learn_does(name, peer, monkeypatch):
    fitted, fit = [], peer.fit
    monkeypatch.setattr(peer, "fit", lambda self, x, y: fitted.append(self) or fit(self, x, y))
    panel = panel_of("weather")
    state, (seasons, _) = Study(panel, Settings())._fitted(name, 2020), panel.examples([2020])
    if name == "svr":
        expected = fitted[-1].predict(regressions.series(state, seasons).reshape(12, -1))
    else:
        described = anchored.describe(state, seasons)
        x = (
            anchored._points(described)
            if peer is SVR
            else anchored._columns(state, seasons, described)
        )
        expected = fitted[-1].predict(x) + anchored._expected(state, seasons)
    centre, unit, _ = state["target_scale"]
    np.testing.assert_allclose(predict(name, state, seasons).mean, centre + unit * expected, 1e-5)


def test_no_model_sees_the_test_year_or_a_later_one():
    panel = panel_of("weather", years=range(2016, 2021))
    target, rows = panel.target.copy(), panel.rows.copy()
    target[:, -2:], rows[:, -2:] = 999, 0
    seasons, _ = panel.examples([2019])
    studies = [
        Study(p, Settings(steps=2)) for p in (panel, replace(panel, target=target, rows=rows))
    ]
    for name in NAMES:
        honest, spoiled = (forecast(name, s.fit(name, 2019), seasons, 0.9) for s in studies)
        assert np.isfinite(honest.upper).all(), name
        np.testing.assert_array_equal(honest.mean, spoiled.mean, name)
        np.testing.assert_array_equal(honest.upper, spoiled.upper, name)


def test_the_blend_is_safe_on_a_smooth_series():
    study = Study(panel_of("smooth", 30, range(2010, 2021), seed=7), Settings())
    (ours, coverage), (last, _) = (
        errors_of(study, n, range(2017, 2021)) for n in ("blend", "last-year")
    )
    assert ours < 1.05 * last
    assert 0.8 < coverage < 0.99


def test_the_blend_is_useful_where_weather_drives_the_yield():
    study = Study(panel_of("weather", 30, range(2010, 2021), seed=7), Settings())
    names = "blend", "last-year", "zone-mean", "zone-trend"
    (ours, coverage), *others = (errors_of(study, name, range(2017, 2021)) for name in names)
    assert ours < 0.85 * min(rmse for rmse, _ in others)
    assert 0.8 < coverage < 0.99


def test_zones_without_history_get_a_forecast_with_a_wider_interval():
    panel = panel_of("weather", 40)
    panel.target[:8, :-1] = np.nan
    seasons, observed = panel.examples([2020])
    made = forecast("blend", Study(panel, Settings()).fit("blend", 2020), seasons, 0.9)
    average = np.nanmean(panel.target[:, :-1])
    assert np.abs(made.mean - observed)[:8].mean() < np.abs(average - observed)[:8].mean()
    assert (made.upper - made.lower)[:8].min() > (made.upper - made.lower)[8:].max()


def test_one_absurd_figure_does_not_choose_the_weights():
    errors = np.random.default_rng(0).normal(size=(200, len(blend.MEMBERS))) * 5
    errors[:, -1] /= 5
    errors[0] = 1000
    errors[0, -1] = 1100
    weights = blend.choose_weights([errors])
    assert weights.sum() == pytest.approx(1) and weights[-1] > 0.7


@pytest.mark.parametrize("count", [4, 19, 200])
def test_intervals_cover_what_they_promise(count):
    draws = np.random.default_rng(0).normal(size=(1500, count + 1))
    inside = [abs(row[0]) <= half_width(row[1:], 0.9) for row in draws]
    assert np.mean(inside) == pytest.approx(0.9, abs=0.025)


def test_scores_are_means_over_years_and_set_new_zones_apart():
    years, observed = np.array([1, 1, 1, 2, 2, 2, 2]), np.array([2, 4, 6, 1, 3, 5, np.nan])
    mean, is_new = np.array([3, 4, 4, 1, 2, 9, 1.0]), np.arange(7) == 5
    found = score(years, observed, is_new, mean, mean - 1, mean + 1)
    for ours, theirs in (
        (found.rmse, metrics.root_mean_squared_error),
        (found.r2, metrics.r2_score),
        (found.mre, metrics.mean_absolute_percentage_error),
    ):
        yearly = [theirs(observed[rows], mean[rows]) for rows in (slice(3), slice(3, 5))]
        assert ours == pytest.approx(np.mean(yearly))
    assert (found.rmse_new_zones, found.coverage) == (4, pytest.approx(5 / 6))
    assert found.rmse_all == pytest.approx((np.sqrt(5 / 3) + np.sqrt(17 / 3)) / 2)


def test_semivariogram_by_hand():
    places = np.array([[0, 0], [1, 0], [3, 0.0]])
    distances, halves = semivariogram(np.zeros(3), places, np.array([0, 1, 5.0]))
    np.testing.assert_allclose(distances, 111.195 * np.array([1, 2, 3]), 1e-4)
    np.testing.assert_allclose(halves, [0.5, 8, 12.5])


def test_the_published_network_has_the_papers_layers():
    import torch

    from cropcube_models.yields.networks import build
    from cropcube_models.yields.presets import PRESETS

    with torch.device("meta"):
        network = build("cnn-s", (13, 26, 32), PRESETS["published"])
    shapes = [tuple(weights.shape) for weights in network.parameters() if weights.ndim > 1]
    assert [shape[0] for shape in shapes] == [128, 256, 256, 512, 512, 512, 32, 512, 2048, 1]
    assert shapes[0] == (128, 13, 3, 3) and shapes[-2] == (2048, 512 * 4 * 4)


@pytest.mark.slow
def test_the_published_network_trains():
    study = Study(panel_of("shape"), Settings("published", steps=3))
    assert len(study.fit("cnn-s-gpr", 2020)["shift"]) == 2048
    assert np.isfinite(errors_of(study, "cnn-s-gpr", [2020])).all()


@pytest.mark.slow
def test_the_full_model_finds_the_shape_and_place_that_means_miss():
    study = Study(panel_of("shape", 60, range(2010, 2020)), Settings(steps=300))
    ridge, cnn, full = (errors_of(study, n, [2019])[0] for n in ("ridge", "cnn-s", "cnn-s-gpr"))
    assert full < min(cnn, ridge)
