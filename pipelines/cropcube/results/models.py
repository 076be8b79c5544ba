"""Results of training and prediction."""

from dataclasses import dataclass, field
from pathlib import Path

from cropcube.results import Json
from cropcube_catalog.paths import AnyPath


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
    """`rows` counts the rows given each class. The `cloudy` ones have no clear period, and none.

    `accuracy` is against the table's labels, if it has any, less the `training_rows`.
    """

    table: Path
    rows: dict[str, int]
    cloudy: int
    warnings: list[str]
    accuracy: Json | None = None
    training_rows: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FolderResult:
    folder: Path
    maps: list[PredictResult]


@dataclass(frozen=True)
class OutlinedClass:
    polygons: int
    pixels: int
    hectares: float | None  # None if the map has no CRS


@dataclass(frozen=True)
class PolygonsResult:
    path: AnyPath
    classes: dict[str, OutlinedClass]


@dataclass(frozen=True)
class Compared:
    """`iou` and `recall` are of the first class. The speed leaves out reading and writing."""

    arch: str
    pretrained: bool
    steps: int
    iou: float
    mean_iou: float
    recall: float
    overall: float
    megabytes: float
    megapixels_a_second: float


@dataclass(frozen=True)
class CompareResult:
    folder: Path
    target: str  # the first class
    scored_on: str
    networks: list[Compared]
    notes: list[str]
