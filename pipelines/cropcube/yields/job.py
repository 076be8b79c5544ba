"""The [yield] table of a job file, and the step that it asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from cropcube.job.values import Location, Table, Words, Years, listed, lower


class YieldTable(Table):
    # Files, or patterns such as "nass/soybean_*.csv".
    table: Annotated[tuple[Location, ...], Field(min_length=1), BeforeValidator(listed)]
    encoding: str = "utf-8"
    sheet: str | None = None
    unit: str | None = None  # where the table does not say
    target: Annotated[Literal["yield", "production"], BeforeValidator(lower)] = "yield"
    plausible: tuple[float, float] | None = None
    test_years: Years | None = None  # the last three that have yields
    models: Words | None = None  # to compare; "paper" is the ablation and the five baselines
    model: str = "blend"  # to forecast with
    network: Annotated[Literal["narrow", "published"], BeforeValidator(lower)] = "narrow"
    steps: Annotated[int, Field(ge=1)] | None = None
    seed: int = 0
    until: str | None = None  # the forecast date, as "07-31"
    lead_times: bool = False
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9


@dataclass(frozen=True)
class Score:
    """Means over the test years. `mre` and `coverage` are fractions."""

    rmse: float
    mae: float
    mre: float | None
    r2: float | None
    bias: float
    coverage: float | None


@dataclass(frozen=True)
class ZoneForecast:
    zone: str
    name: str | None
    year: int
    predicted: float
    lower: float | None
    upper: float | None
    observed: float | None
    hectares: float | None
    production: float | None


@dataclass(frozen=True)
class YieldOutcome:
    """What the step made. Every path lies in its folder.

    `tables` has "forecasts" and "evaluation" as CSV, and "zones" as GeoParquet where there are
    outlines. `figures` are PNG files by caption. `forecasts` covers the test years, each predicted
    from earlier ones, and the later years that have no yields.
    """

    model: Path
    tables: dict[str, Path]
    figures: dict[str, Path]
    target: str
    unit: str | None
    production_unit: str | None
    level: float
    default: str
    test_years: tuple[int, ...]
    scores: dict[str, Score]
    forecasts: tuple[ZoneForecast, ...]
    warnings: tuple[str, ...]


def check(
    table: YieldTable, zones: Sequence[str], names: Sequence[str] | None = None
) -> tuple[str, ...]:
    """Warnings about the yield table. Raises InputError if it cannot serve these zones."""
    raise NotImplementedError


def is_done(table: YieldTable, histograms: Path, zones: Path | None, folder: Path) -> bool:
    raise NotImplementedError


def run_yield(
    table: YieldTable, histograms: Path, zones: Path | None, folder: Path
) -> YieldOutcome:
    """Evaluate, train and forecast into `folder`, unless it holds the results of these inputs."""
    raise NotImplementedError
