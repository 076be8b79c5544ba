"""Every yield model by name, each fitted only on the years before the one that it forecasts."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from cropcube_models.errors import ModelError
from cropcube_models.yields import anchored, blend, departure, naive, regressions
from cropcube_models.yields.intervals import half_width
from cropcube_models.yields.panel import (
    Array,
    Panel,
    Prediction,
    Seasons,
    Settings,
    State,
    of_zones,
)

_T = TypeVar("_T")

DEFAULT = "blend"
NAIVE = ("last-year", "zone-mean", "zone-trend")
BASELINES = ("lasso", "ridge", "svr", "dnn", "lstm")
ABLATION = ("cnn", "cnn-s", "cnn-s-gpr")
NEURAL = ("dnn", "lstm", *ABLATION)
NAMES = tuple(dict.fromkeys((DEFAULT, *NAIVE, *blend.MEMBERS, *BASELINES, *ABLATION)))
_ANCHORED = ("anomaly-ridge", "anomaly-trees", "anomaly-svr")
GROUPS = {"all": NAMES, "naive": NAIVE, "paper": BASELINES + ABLATION, "ablation": ABLATION}


@dataclass(frozen=True)
class Forecast:
    """The bounds are NaN where too few earlier forecasts exist to measure the error."""

    mean: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class _Method:
    fit: Callable[[Any, Settings], State]  # on a panel, or on its anchored problem
    predict: Callable[[State, Seasons], Prediction]


def _method(name: str) -> _Method:
    if name in NEURAL:
        from cropcube_models.yields import neural

        return _Method(partial(neural.fit, name), partial(neural.predict, name))
    if name in BASELINES:
        return _Method(partial(regressions.fit, name), regressions.predict)
    if name in NAIVE:
        rule = (naive.last_year, naive.zone_mean, naive.zone_trend)[NAIVE.index(name)]
        return _Method(partial(naive.fit, rule), partial(naive.predict, rule))
    return {
        "departure": _Method(partial(departure.fit, True), departure.predict),
        "history": _Method(partial(departure.fit, False), departure.predict),
        "anomaly-ridge": _Method(anchored.fit_ridge, anchored.predict_ridge),
        "anomaly-svr": _Method(anchored.fit_svr, anchored.predict_svr),
        "anomaly-trees": _Method(anchored.fit_trees, anchored.predict_trees),
    }[name]


def expand(names: Iterable[str]) -> tuple[str, ...]:
    """Models from their names and those of groups, in the usual order. Raises ModelError."""
    asked = {each for name in names for each in GROUPS.get(name, (name,))}
    if unknown := sorted(asked - set(NAMES)):
        raise ModelError(
            f"There is no yield model {unknown[0]!r}; choose from {', '.join((*NAMES, *GROUPS))}."
        )
    return tuple(name for name in NAMES if name in asked)


def obstacle(name: str, panel: Panel) -> str | None:
    """Why this model cannot be fitted on the panel, if it cannot."""
    if name in ABLATION and panel.imagery.shares is None:
        return "needs histograms, not regional means"
    if name in (*NAIVE, "history"):
        return None if np.isfinite(panel.target).any() else "needs an earlier year with figures"
    least = 2 if name in GROUPS["paper"] else 1
    if (
        not np.isfinite(panel.target).any()
        or len(panel.recent(departure.YEARS).labelled_years) < least
    ):
        return f"needs {least} earlier year(s) with both imagery and figures"
    return None


def predict(name: str, state: State, seasons: Seasons) -> Prediction:
    if name == DEFAULT:
        members = [predict(member, _part(state, member), seasons) for member in blend.MEMBERS]
        return blend.combine(state["weights"], members, of_zones(state["known"], seasons.zone, 0))
    if name == "cnn-s-gpr":
        from cropcube_models.yields import gpr

        return gpr.predict(state, seasons)
    return _method(name).predict(state, seasons)


def forecast(name: str, state: State, seasons: Seasons, level: float) -> Forecast:
    prediction = predict(name, state, seasons)
    margin = half_width(state["errors"], level) * prediction.spread
    mean = np.maximum(prediction.mean, 0)
    return Forecast(mean, np.maximum(mean - margin, 0), mean + margin)


class Study:
    """Fits on one panel. Forecasts of earlier years are kept, since they judge later fits."""

    def __init__(self, panel: Panel, settings: Settings) -> None:
        self.panel, self.settings = panel, settings
        self._hindcasts: dict[tuple[str, int], Prediction] = {}
        self._latest: dict[str, tuple[int, State]] = {}
        self._problem = lru_cache(1)(lambda year: anchored.anchor(panel.before(year), settings))

    def fit(self, name: str, year: int) -> State:
        """The model as it could have been fitted at the start of `year`. Raises ModelError."""
        panel = self.panel.before(year)
        if reason := obstacle(name, panel):
            raise ModelError(f"The model {name} {reason}; choose another model or later years.")
        if name == DEFAULT:
            return self._blend(year)
        if name == "cnn-s-gpr":
            from cropcube_models.yields import gpr

            return gpr.fit(self._fitted("cnn-s", year), panel)
        if name in blend.MEMBERS and name not in NAIVE:
            errors = [np.empty(0)]
            for earlier in self._validation_years(year, name):
                hindcast = self._hindcast(name, earlier)
                errors.append((self.panel.examples([earlier])[1] - hindcast.mean) / hindcast.spread)
            return self._fitted(name, year) | {"errors": np.concatenate(errors)}
        return self._fitted(name, year)

    def _fitted(self, name: str, year: int) -> State:
        if name not in self._latest or self._latest[name][0] != year:
            data = self._problem(year) if name in _ANCHORED else self.panel.before(year)
            self._latest[name] = year, _method(name).fit(data, self.settings)
        return self._latest[name][1]

    def _members(self, work: Callable[[str, int], _T], year: int) -> list[_T]:
        """`work` for each member of the blend: the anchored ones in one thread, the rest here."""

        def some(are_anchored: bool) -> dict[str, _T]:
            return {n: work(n, year) for n in blend.MEMBERS if (n in _ANCHORED) == are_anchored}

        # The matrices are too small for BLAS to gain by threads of its own.
        with threadpool_limits(1), ThreadPoolExecutor(1) as thread:
            beside = thread.submit(some, True)
            found = some(False) | beside.result()
        return [found[name] for name in blend.MEMBERS]

    def _hindcast(self, name: str, year: int) -> Prediction:
        if (name, year) not in self._hindcasts:
            seasons, _ = self.panel.examples([year])
            self._hindcasts[name, year] = predict(name, self._fitted(name, year), seasons)
        return self._hindcasts[name, year]

    def _validation_years(self, year: int, name: str) -> list[int]:
        years = self.panel.before(year).labelled_years
        usable = [each for each in years if not obstacle(name, self.panel.before(each))]
        # Fits on one or two years say little of a fit on many, so they are a last resort.
        return usable[min(2, max(len(usable) - 2, 0)) :][-naive.VALIDATION_YEARS :]

    def _blend(self, year: int) -> State:
        trials, errors = [], {}
        for earlier in self._validation_years(year, DEFAULT):
            seasons, observed = self.panel.examples([earlier])
            members = self._members(self._hindcast, earlier)
            known = self.panel.before(earlier).has_history[seasons.zone]
            trials.append((earlier, members, known, observed))
            if known.any():
                # Totals are judged in proportion, or the largest zone would decide alone.
                unit = members[0].spread if self.settings.production else 1
                errors[earlier] = np.stack([(observed - m.mean) / unit for m in members], 1)[known]
        # A year's error is measured under weights that were chosen without it.
        scores = [np.empty(0)]
        for earlier, members, known, observed in trials:
            others = blend.choose_weights([e for when, e in errors.items() if when != earlier])
            blended = blend.combine(others, members, known)
            scores.append((observed - blended.mean) / blended.spread)
        state = {
            "weights": blend.choose_weights(list(errors.values())),
            "known": self.panel.before(year).has_history,
            "errors": np.concatenate(scores),
        }
        for name, fitted in zip(blend.MEMBERS, self._members(self._fitted, year), strict=True):
            state |= {f"{name}/{key}": value for key, value in fitted.items()}
        return state


def _part(state: State, member: str) -> State:
    prefix = f"{member}/"
    return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}
