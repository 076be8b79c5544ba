"""Forward evaluation: every test year is forecast by models that saw only the years before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cropcube import progress
from cropcube.yields.inputs import Inputs
from cropcube.yields.observations import month_day
from cropcube.yields.results import LeadTime
from cropcube_models.yields.blend import MEMBERS
from cropcube_models.yields.panel import Array, State
from cropcube_models.yields.scores import Score, score
from cropcube_models.yields.study import DEFAULT, Forecast, Study, forecast

_LEAD_TIMES = 6


@dataclass(frozen=True)
class Trials:
    """Arrays have a row for each zone with imagery in each test year, year by year."""

    zone: Array
    year: Array
    observed: Array
    is_new: Array  # the zone had no earlier figure, where others that are tested had
    forecasts: dict[str, Forecast]
    weights: dict[str, dict[str, float]]
    curves: dict[str, Array]  # (check, 3): step, training and validation loss, in the last year

    def score(self, name: str) -> Score:
        found = self.forecasts[name]
        return score(self.year, self.observed, self.is_new, found.mean, found.lower, found.upper)

    def of_year(self, name: str, year: int) -> Forecast:
        found, rows = self.forecasts[name], self.year == year
        return Forecast(found.mean[rows], found.lower[rows], found.upper[rows])


def run_trials(
    study: Study, names: Sequence[str], years: Sequence[int], level: float, label: str
) -> Trials:
    panel, parts, weights, curves = study.panel, [], {}, {}
    bounds: dict[str, list[Array]] = {name: [] for name in names}
    with progress.track(label) as update:
        for done, year in enumerate(years):
            where = (panel.rows >= 0) & (panel.years == year)
            seasons = panel.seasons(where)
            observed, is_new = panel.target[where], ~panel.before(year).has_history[seasons.zone]
            is_new &= not is_new[np.isfinite(observed)].all()
            parts.append((seasons.zone, seasons.year, observed, is_new))
            for index, name in enumerate(names):
                update(done * len(names) + index, len(years) * len(names), f"{name} for {year}")
                state = study.fit(name, year)
                found = forecast(name, state, seasons, level)
                bounds[name].append(np.stack([found.mean, found.lower, found.upper]))
                if name == DEFAULT:
                    weights[str(year)] = weights_of(state)
                if "curve" in state and name != "cnn-s-gpr":
                    curves[name] = state["curve"]
        update(len(years) * len(names), len(years) * len(names), "fits")
    zone, year_, observed, is_new = (np.concatenate(each) for each in zip(*parts, strict=True))
    forecasts = {name: Forecast(*np.concatenate(bounds[name], axis=1)) for name in names}
    return Trials(zone, year_, observed, is_new, forecasts, weights, curves)


def weights_of(state: State) -> dict[str, float]:
    return dict(zip(MEMBERS, state["weights"].round(4).tolist(), strict=True))


def lead_times(inputs: Inputs, name: str, years: list[int], level: float) -> list[LeadTime]:
    """The error after each sixth of the season, refitted on that much of the earlier seasons."""
    seen, found = inputs.observations, []
    reach = max(seen.reach(year) for year in years)
    for steps in sorted({-(-reach * n // _LEAD_TIMES) for n in range(1, _LEAD_TIMES + 1)}):
        if not (seen.known(steps).any() and seen.has_mask(steps)):
            continue
        label = f"Forecasts after {steps} steps"
        result = run_trials(inputs.study(steps), [name], years, level, label).score(name)
        date, left = None, None
        if seen.ends is not None:
            day = int(seen.ends[steps - 1])
            date, left = month_day(day), int(seen.ends[reach - 1]) - day
        found.append(LeadTime(steps, date, left, result.rmse, result.coverage))
    return found
