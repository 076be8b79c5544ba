"""Results of training and prediction."""

from dataclasses import dataclass
from pathlib import Path

from cropcube.results import Json


@dataclass(frozen=True)
class TrainResult:
    model: Path
    arch: str
    parameters: int
    bands: tuple[str, ...]
    periods: int
    classes: tuple[str, ...]
    pixels: dict[str, int]  # that were learnt from, by class
    validation: Json | None


@dataclass(frozen=True)
class PredictResult:
    map: Path
    confidence: Path | None
    shape: tuple[int, int]
    classes: tuple[str, ...]
    warnings: list[str]


@dataclass(frozen=True)
class TableResult:
    """`rows` counts the rows given each class. The `cloudy` ones have no clear period, and none."""

    table: Path
    rows: dict[str, int]
    cloudy: int
    warnings: list[str]
