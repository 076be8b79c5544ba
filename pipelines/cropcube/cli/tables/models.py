"""Training and prediction."""

from cropcube.cli.tables import say, show, table
from cropcube.cli.tables.areas import accuracy_table, headline
from cropcube.results.models import PredictResult, TableResult, TrainResult


@show.register
def _train(result: TrainResult) -> None:
    if result.validation:
        say(f"Held-out blocks: {headline(result.validation)}")
        accuracy_table(result.validation)
    say(f"Labels: {', '.join(f'{count:,} {name}' for name, count in result.pixels.items())}")
    say(f"Inputs: {result.periods} period(s) of {', '.join(result.bands)}")
    say(f"Model:  {result.model} ({result.arch}, {result.parameters:,} weights)")


@show.register
def _predict(result: PredictResult) -> None:
    legend = ", ".join(f"{number} {name}" for number, name in enumerate(result.classes, 1))
    say(f"Map: {result.map} (0 no data, {legend})")
    if result.confidence:
        say(f"Confidence: {result.confidence}")
    _warn(result.warnings)


@show.register
def _rows(result: TableResult) -> None:
    table(["class", "rows"], [*result.rows.items(), ("no clear period", result.cloudy)])
    say(f"Table: {result.table}")
    _warn(result.warnings)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")
