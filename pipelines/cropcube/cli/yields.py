"""`cropcube yield`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import cropcube.yields
from cropcube.cli.options import Encoding, Json, emit
from cropcube.yields.options import parse_range

app = Typer(
    help="Forecast yields by zone from histograms or regional means.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_SOURCE = "A Zarr store of histograms, or a table or folder of tables of regional means."
Histograms = Annotated[list[Path], Argument(metavar="HISTOGRAMS", help=_SOURCE)]
Yields = Annotated[
    list[Path],
    Option(
        help="A table of zone, year and yield, or a NASS export. Repeat it, or quote a pattern."
    ),
]
Target = Annotated[Literal["yield", "production"], Option(help="What to forecast.")]
Column = Annotated[str | None, Option(help="The column of figures, or NASS's data item.")]
Unit = Annotated[str | None, Option(help="Such as t/ha, bu/acre or kg/mu, if the table has none.")]
Plausible = Annotated[str | None, Option(help="Leave out figures outside a range, such as 0,15.")]
Sheet = Annotated[str | None, Option(help="The sheet of a spreadsheet.")]
Start = Annotated[str | None, Option(help="Regional means from this MM-DD on count for next year.")]
Until = Annotated[str | None, Option(help="Use only what exists by this MM-DD, or so many steps.")]
Network = Annotated[
    Literal["narrow", "published"], Option(help="The published networks take hours on a CPU.")
]
Steps = Annotated[int | None, Option(help="Training steps of the networks.")]
Level = Annotated[float, Option(help="The probability of the prediction intervals.")]


@app.command()
def evaluate(
    histograms: Histograms,
    yields: Yields,
    test_years: Annotated[
        str | None, Option(help="Such as 2018-2022. Default: the last three.")
    ] = None,
    models: Annotated[
        str | None,
        Option(
            help="Run only these beside the blend and the naive ones: names, paper or ablation."
        ),
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for tables and figures.")] = None,
    until: Until = None,
    lead_times: Annotated[bool, Option("--lead-times", help="Add the error by date.")] = False,
    level: Level = 0.9,
    target: Target = "yield",
    column: Column = None,
    unit: Unit = None,
    plausible: Plausible = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    season_start: Start = None,
    network: Network = "narrow",
    steps: Steps = None,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Forecast each test year from the years before it, and compare the models."""
    result = cropcube.yields.evaluate(
        histograms, yields, test_years, models=models, out=out, until=until, level=level,
        lead_times=lead_times, target=target, column=column, unit=unit, encoding=encoding,
        plausible=parse_range(plausible), sheet=sheet, season_start=season_start,
        network=network, steps=steps, seed=seed,
    )  # fmt: skip
    emit(result, as_json, "yields")


@app.command()
def train(
    histograms: Histograms,
    yields: Yields,
    out: Annotated[Path, Option(help="The model folder to write.")],
    model: Annotated[str, Option(help="Any model that evaluate lists.")] = "blend",
    last_year: Annotated[int | None, Option(help="Train on no later year.")] = None,
    until: Until = None,
    target: Target = "yield",
    column: Column = None,
    unit: Unit = None,
    plausible: Plausible = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    season_start: Start = None,
    network: Network = "narrow",
    steps: Steps = None,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Train a yield model."""
    result = cropcube.yields.train(
        histograms, yields, out, model=model, last_year=last_year, until=until, target=target,
        column=column, unit=unit, plausible=parse_range(plausible), encoding=encoding,
        sheet=sheet, season_start=season_start, network=network, steps=steps, seed=seed,
    )  # fmt: skip
    emit(result, as_json, "yields")


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A folder that `yield train` wrote.")],
    histograms: Annotated[Path, Argument(help=_SOURCE)],
    output: Annotated[Path | None, Argument(help="A CSV, xlsx or Parquet file to write.")] = None,
    years: Annotated[str | None, Option(help="Default: the years after the model's.")] = None,
    level: Level = 0.9,
    encoding: Encoding = "utf-8",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that holds no forecasts.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Forecast with a trained model."""
    result = cropcube.yields.predict(
        model, histograms, output, years=years, level=level, encoding=encoding, overwrite=overwrite
    )
    emit(result, as_json, "yields")
