"""Training and prediction."""

from cropcube.cli.tables import say, show, table
from cropcube.cli.tables.areas import accuracy_table, headline
from cropcube.results.models import (
    CompareResult,
    FolderResult,
    PolygonsResult,
    PredictResult,
    TableResult,
    TrainResult,
)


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
    if result.accuracy:
        say(f"Against its labels: {headline(result.accuracy)}")
        accuracy_table(result.accuracy)
    for note in result.notes:
        say(f"Note: {note}.")
    say(f"Table: {result.table}")
    _warn(result.warnings)


@show.register
def _folder(result: FolderResult) -> None:
    legend = ", ".join(f"{n} {name}" for n, name in enumerate(result.maps[0].classes, 1))
    say(f"Maps: {len(result.maps):,} in {result.folder} (0 no data, {legend})")
    _warn([f"{each.map.name}: {warning}" for each in result.maps for warning in each.warnings])


@show.register
def _polygons(result: PolygonsResult) -> None:
    rows = ([name, c.polygons, c.pixels, c.hectares] for name, c in result.classes.items())
    table(["class", "polygons", "pixels", "hectares"], rows)
    say(f"Polygons: {result.path}")


@show.register
def _compare(result: CompareResult) -> None:
    say(f"On {result.scored_on}, after {result.networks[0].steps:,} steps each:")
    table(
        ["network", "IoU", "mean IoU", "recall", "overall", "MB", "Mpx/s"],
        (
            [n.arch, n.iou, n.mean_iou, n.recall, n.overall, n.megabytes, n.megapixels_a_second]
            for n in result.networks
        ),
    )
    say(f"IoU and recall are of '{result.target}'. Models: {result.folder}")
    _warn(result.notes)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")
