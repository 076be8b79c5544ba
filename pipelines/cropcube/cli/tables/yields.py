"""Yield evaluations and forecasts."""

from collections.abc import Iterable, Sequence

from cropcube.cli.tables import say, show, table
from cropcube.yields.results import YieldEvaluation, YieldPrediction, YieldTraining, ZoneForecast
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


@show.register
def _evaluate(result: YieldEvaluation) -> None:
    unit = f" in {result.unit}" if result.unit else ""
    until = f", with data until {result.until}" if result.until else ""
    say(
        f"{result.target.capitalize()}{unit}: {result.scored:,} zone-years of "
        f"{', '.join(map(str, result.test_years))}, each from earlier years{until}"
        + " (simulated data)"
        * result.simulated
    )
    notes = dict.fromkeys(NEURAL, f" ({result.network})") | {result.default: " (default)"}
    table(
        ["Model", "RMSE", "Bias", "MRE", "R2", f"In {result.level:.0%} interval"],
        (
            [name + notes.get(name, ""), s.rmse, s.bias, _share(s.mre), s.r2, _share(s.coverage)]
            for name, s in sorted(result.models.items(), key=lambda item: item[1].rmse)
        ),
    )
    if result.new_zones:
        error = result.models[result.default].rmse_new_zones
        say(f"Scored apart: {result.new_zones} zone(s) with no earlier figure, RMSE {error:.3f}")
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
