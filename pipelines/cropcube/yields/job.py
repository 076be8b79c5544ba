"""The [yield] table of a job file, and the step that it asks for."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter

from cropcube.errors import InputError, as_input_error
from cropcube.job.values import Location, Table, Words, Years, lower
from cropcube.store import formats
from cropcube.store.files import fingerprint
from cropcube.wording import some
from cropcube.yields.options import Options, expand_paths
from cropcube.yields.results import YieldOutcome, ZoneForecast
from cropcube_catalog.paths import (
    AnyPath,
    copy,
    fetched,
    files_under,
    for_each,
    names_under,
    remove,
    scratch,
    version_of,
)
from cropcube_catalog.products.profile import listed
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


def is_done(table: YieldTable, histograms: AnyPath, zones: AnyPath | None, folder: AnyPath) -> bool:
    return _finished(folder, _fingerprint(table, histograms, zones)) is not None


def run_yield(
    table: YieldTable, histograms: AnyPath, zones: AnyPath | None, folder: AnyPath
) -> YieldOutcome:
    """Evaluate, train and forecast into `folder`, unless it holds the results of these inputs."""
    expected = _fingerprint(table, histograms, zones)
    if outcome := _finished(folder, expected):
        return outcome
    from cropcube.yields.step import make
    from cropcube_models.versions import refuse_newer
    from cropcube_models.yields.folder import FORMAT_VERSION, SPEC_FILE

    if (spec := folder / "model" / SPEC_FILE).is_file():
        refuse_newer(fetched(spec), FORMAT_VERSION)
    (folder / _RECORD).unlink(missing_ok=True)
    with scratch(folder) as work:
        made = folder if isinstance(folder, Path) else work
        outcome = make(table, fetched(histograms), fetched(zones) if zones else None, made)
        if made != folder:
            _upload(made, folder)
    portable = _moved(outcome, lambda path: Path(path.relative_to(made)))
    record = TypeAdapter(YieldOutcome).dump_python(portable, mode="json")
    formats.YIELDS.write(folder / _RECORD, {"fingerprint": expected, "outcome": record})
    return _moved(portable, lambda path: folder / str(path))


def _upload(made: Path, folder: AnyPath) -> None:
    """Like the step on a disk, it replaces earlier results and leaves any other file."""
    from cropcube.yields.figures import FIGURES
    from cropcube.yields.outputs import TABLES

    names = names_under(made)
    for name in ("model", *{*TABLES.values(), *FIGURES}.difference(names)):
        remove(folder / name)
    for_each(folder, lambda name: copy(made / name, folder / name), names)


def _fingerprint(table: YieldTable, histograms: AnyPath, zones: AnyPath | None) -> str:
    """Files count by name, size and time within their folders, so that a job can be moved."""
    with as_input_error("[yield] "):
        sources = [*expand_paths(table.table), histograms, *filter(None, [zones])]
    stamps = [version_of(source) or files_under(source) for source in sources]
    return fingerprint(_ALGORITHM, table.model_dump(exclude={"table"}), stamps)


def _finished(folder: AnyPath, expected: str) -> YieldOutcome | None:
    if (record := formats.YIELDS.made_from(folder / _RECORD, expected)) is None:
        return None
    portable = TypeAdapter(YieldOutcome).validate_python(record["outcome"])
    outcome = _moved(portable, lambda path: folder / str(path))
    paths = outcome.model, *outcome.tables.values(), *outcome.figures.values()
    return outcome if all(path.exists() for path in paths) else None


def _moved(outcome: YieldOutcome, move: Callable[[AnyPath], AnyPath]) -> YieldOutcome:
    return replace(
        outcome,
        model=move(outcome.model),
        tables={name: move(path) for name, path in outcome.tables.items()},
        figures={caption: move(path) for caption, path in outcome.figures.items()},
    )
