"""What the yield commands and the yield step return."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from cropcube_catalog.paths import AnyPath
from cropcube_models.yields.scores import Score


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
    production: float | None  # the yield times the mapped area


@dataclass(frozen=True)
class LeadTime:
    steps: int
    date: str | None  # MM-DD
    days_left: int | None  # until the last step ends
    rmse: float
    coverage: float | None


@dataclass(frozen=True)
class Omission:
    """A figure that was left out, or that was kept but looks wrong."""

    zone: str
    year: int
    value: float
    reason: str
    kept: bool


@dataclass(frozen=True)
class Audit:
    """What did not fit between the table and the imagery."""

    unmatched: tuple[str, ...]  # zones of the table that the imagery lacks
    without_figures: tuple[str, ...]
    without_pixels: tuple[str, ...]
    implausible: tuple[Omission, ...]


@dataclass(frozen=True)
class YieldEvaluation:
    """`forecasts` and `lead_times` are the default model's."""

    default: str
    models: dict[str, Score]
    skipped: dict[str, str]
    target: str
    unit: str | None
    production_unit: str | None
    network: str
    level: float
    until: str | None
    simulated: bool
    test_years: tuple[int, ...]
    scored: int  # zone-years
    new_zones: int  # those scored apart, in `rmse_new_zones`
    weights: dict[str, dict[str, float]]  # of the blend, by test year
    lead_times: tuple[LeadTime, ...]
    audit: Audit
    warnings: tuple[str, ...]
    tables: dict[str, Path]
    figures: dict[str, Path]
    forecasts: tuple[ZoneForecast, ...]


@dataclass(frozen=True)
class YieldTraining:
    folder: Path
    model: str
    network: str | None
    unit: str | None
    years: tuple[int, ...]
    samples: int
    weights: dict[str, float]
    audit: Audit
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class YieldPrediction:
    output: Path | None
    model: str
    unit: str | None
    production_unit: str | None
    level: float
    warnings: tuple[str, ...]
    forecasts: tuple[ZoneForecast, ...]


@dataclass(frozen=True)
class YieldOutcome:
    """What the job's step made. Every path lies in its folder.

    `tables` has "forecasts" and "evaluation" as CSV, and "zones" as GeoParquet where there are
    outlines. `figures` are PNG files by caption. `forecasts` covers the test years, each predicted
    from earlier ones, and the later years that have no yields.
    """

    __pydantic_config__: ClassVar = {"arbitrary_types_allowed": True}  # for a BucketPath

    model: AnyPath
    tables: Mapping[str, AnyPath]
    figures: Mapping[str, AnyPath]
    target: str
    unit: str | None
    production_unit: str | None
    network: str
    level: float
    default: str
    test_years: tuple[int, ...]
    scores: dict[str, Score]
    forecasts: tuple[ZoneForecast, ...]
    warnings: tuple[str, ...]
