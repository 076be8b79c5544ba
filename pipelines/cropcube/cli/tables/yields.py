"""Yield evaluations and forecasts."""

from collections.abc import Iterable, Mapping, Sequence

from cropcube.cli.tables import say, show, table
from cropcube.yields.results import YieldEvaluation, YieldPrediction, YieldTraining, ZoneForecast
from cropcube_models.yields.scores import Score
from cropcube_models.yields.study import NEURAL

_ROWS = 40


def _share(value: float | None) -> str | None:
    return None if value is None else f"{value:.1%}"


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Note: {warning}")


def _weights(weights: dict[str, float]) -> str:
    return ", ".join(f"{name} {weight:.0%}" for name, weight in weights.items() if weight >= 0.005)


def _forecasts(forecasts: Sequence[ZoneForecast], level: float, unit: str | None) -> None:
    headers = ["Zone", "Year", "Predicted", f"{level:.0%} from", "to", f"Production ({unit})"]
    rows = [
        [
            f"{f.zone} {f.name or ''}",
            str(f.year),
            f.predicted,
            f.lower,
            f.upper,
            f.production and round(f.production),
        ]
        for f in forecasts
    ]
    width = len(headers) - (unit is None)
    table(headers[:width], (row[:width] for row in rows))


def show_scores(scores: Mapping[str, Score], default: str, network: str, level: float) -> None:
    apart = scores[default].rmse_new_zones
    rows = [
        [
            name + f" ({network})" * (name in NEURAL) + " (default)" * (name == default),
            *(s.rmse, s.bias, _share(s.mre), s.r2, _share(s.coverage), s.rmse_all),
        ]
        for name, s in sorted(scores.items(), key=lambda item: item[1].rmse)
    ]
    headers = ["Model", "RMSE", "Bias", "MRE", "R2", f"In {level:.0%} interval", "RMSE, all zones"]
    width = len(headers) - (apart is None)
    table(headers[:width], (row[:width] for row in rows))
    if apart is not None:
        say(
            "Every column but the last leaves out the zones with no earlier figure. "
            f"On those alone, {default} has an RMSE of {apart:.3f}."
        )


@show.register
def _evaluate(result: YieldEvaluation) -> None:
    unit = f" in {result.unit}" if result.unit else ""
    until = f", with data until {result.until}" if result.until else ""
    new = f" (and {result.new_zones:,} with no earlier figure)" if result.new_zones else ""
    say(
        f"{result.target.capitalize()}{unit}: {result.scored:,} zone-years{new} of "
        f"{', '.join(map(str, result.test_years))}, each from earlier years{until}"
        + " (simulated data)"
        * result.simulated
    )
    show_scores(result.models, result.default, result.network, result.level)
    if result.lead_times:
        table(
            ["Steps", "Date", "Days left", "RMSE", "In interval"],
            ([t.steps, t.date, t.days_left, t.rmse, _share(t.coverage)] for t in result.lead_times),
        )
    for year, weights in list(result.weights.items())[-1:]:
        say(f"Blend for {year}: {_weights(weights)}")
    for reason in dict.fromkeys(result.skipped.values()):
        names = ", ".join(name for name, why in result.skipped.items() if why == reason)
        say(f"Not run: {names} (each {reason})")
    _warn(result.warnings)
    if result.tables:
        say(f"Tables and figures: {result.tables['forecasts'].parent}")


@show.register
def _train(result: YieldTraining) -> None:
    _warn(result.warnings)
    detail = _weights(result.weights) or result.network
    say(f"Data:  {result.samples:,} zone-years, figures of {result.years[0]} to {result.years[-1]}")
    say(f"Model: {result.folder} ({result.model}{f': {detail}' if detail else ''})")


@show.register
def _predict(result: YieldPrediction) -> None:
    say(f"Forecasts by {result.model}" + (f", in {result.unit}" if result.unit else ""))
    if not result.output or len(result.forecasts) <= _ROWS:
        _forecasts(result.forecasts, result.level, result.production_unit)
    _warn(result.warnings)
    if result.output:
        say(f"{len(result.forecasts):,} forecasts: {result.output}")
