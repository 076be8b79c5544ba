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
    validation: Json | None


@dataclass(frozen=True)
class PredictResult:
    map: Path
    confidence: Path | None
    shape: tuple[int, int]
    classes: tuple[str, ...]
