"""The [yield] table of a job file, and the step that it asks for."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter

from cropcube.errors import InputError, as_input_error
from cropcube.job.values import Location, Table, Words, Years, listed, lower
from cropcube.store.files import fingerprint, read_record, stamp, write_json
from cropcube.yields.options import Options, expand_paths, some
from cropcube.yields.results import YieldOutcome, ZoneForecast
from cropcube_models.yields.scores import Score

__all__ = ["Score", "YieldOutcome", "YieldTable", "ZoneForecast", "check", "is_done", "run_yield"]

_ALGORITHM = 2
_RECORD = "outcome.json"


class YieldTable(Table):
    # Files, or patterns such as "nass/soybean_*.csv".
    table: Annotated[tuple[Location, ...], Field(min_length=1), BeforeValidator(listed)]
    encoding: str = "utf-8"
    sheet: str | None = None
    column: str | None = None  # of the figures, or NASS's data item
    unit: str | None = None  # where the table does not say
    target: Annotated[Literal["yield", "production"], BeforeValidator(lower)] = "yield"
    plausible: tuple[float, float] | None = None
    test_years: Years | None = None  # the last three that have yields
    models: Words | None = None  # to compare; "paper" is the ablation and the five baselines
    model: str = "blend"  # to forecast with
    network: Annotated[Literal["narrow", "published"], BeforeValidator(lower)] = "narrow"
    steps: Annotated[int, Field(ge=1)] | None = None
    seed: int = 0
    until: str | int | None = None  # the forecast date, as "07-31", or a number of steps
    lead_times: bool = False
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9

    @property
    def options(self) -> Options:
        shared = {field.name for field in fields(Options)}
        return Options(**{name: value for name, value in self if name in shared})


def check(
    table: YieldTable, zones: Sequence[str], names: Sequence[str] | None = None
) -> tuple[str, ...]:
    """Warnings about the yield table. Raises InputError if it cannot serve these zones."""
    from cropcube.yields.evaluation import model_names
    from cropcube.yields.matching import match
    from cropcube.yields.observations import day_of_year
    from cropcube.yields.statistics import read_statistics
    from cropcube.yields.training import model_named

    with as_input_error("[yield] "):
        model_names(table.models or (), model_named(table.model))
        if table.until is not None and not str(table.until).isdecimal():
            day_of_year(str(table.until))
        statistics = read_statistics(expand_paths(table.table), table.options)
        matched = match(statistics, zones, names, table.options)
        years = matched.years[np.isfinite(matched.values).any(axis=0)].tolist()
        if not set(years[1:]) & set(table.test_years or years):
            raise InputError(
                f"the table has figures for {some(years[::-1])}; give test years among them, "
                "with at least one year before"
            )
    return tuple(matched.warnings)


def is_done(table: YieldTable, histograms: Path, zones: Path | None, folder: Path) -> bool:
    return _finished(folder, _fingerprint(table, histograms, zones)) is not None


def run_yield(
    table: YieldTable, histograms: Path, zones: Path | None, folder: Path
) -> YieldOutcome:
    """Evaluate, train and forecast into `folder`, unless it holds the results of these inputs."""
    expected = _fingerprint(table, histograms, zones)
    if outcome := _finished(folder, expected):
        return outcome
    from cropcube.yields.step import make

    (folder / _RECORD).unlink(missing_ok=True)
    outcome = make(table, histograms, zones, folder)
    portable = _moved(outcome, lambda path: path.relative_to(folder))
    record = TypeAdapter(YieldOutcome).dump_python(portable, mode="json")
    write_json(folder / _RECORD, {"fingerprint": expected, "outcome": record})
    return outcome


def _fingerprint(table: YieldTable, histograms: Path, zones: Path | None) -> str:
    """Files count by name, size and time within their folders, so that a job can be moved."""
    with as_input_error("[yield] "):
        sources = [*expand_paths(table.table), histograms, *filter(None, [zones])]
    stamps = [
        (file.relative_to(source).as_posix(), *stamp(str(file))[1:])
        for source in sources
        for file in (source, *sorted(source.rglob("*")))
        if file.is_file()
    ]
    return fingerprint(_ALGORITHM, table.model_dump(exclude={"table"}), stamps)


def _finished(folder: Path, expected: str) -> YieldOutcome | None:
    if (record := read_record(folder / _RECORD, expected)) is None:
        return None
    outcome = _moved(TypeAdapter(YieldOutcome).validate_python(record["outcome"]), folder.joinpath)
    paths = outcome.model, *outcome.tables.values(), *outcome.figures.values()
    return outcome if all(path.exists() for path in paths) else None


def _moved(outcome: YieldOutcome, move: Callable[[Path], Path]) -> YieldOutcome:
    return replace(
        outcome,
        model=move(outcome.model),
        tables={name: move(path) for name, path in outcome.tables.items()},
        figures={caption: move(path) for caption, path in outcome.figures.items()},
    )
