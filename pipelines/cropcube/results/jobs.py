"""Plans, runs and the state of jobs."""

from dataclasses import dataclass, field
from pathlib import Path

from cropcube.results import Json
from cropcube.results.experiment import ExperimentResult
from cropcube.results.histograms import HistogramResult
from cropcube.results.maps import MapResult, RotationResult
from cropcube.yields.job import YieldOutcome
from cropcube_catalog.paths import AnyPath


@dataclass(frozen=True)
class StepResult:
    """`total` and `computed` count tiles; a model counts as one."""

    step: str
    title: str
    path: AnyPath
    total: int
    computed: int
    empty_periods: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RunResult:
    """`accuracy` pools all the maps that have one. Only the publish step gives a catalog."""

    name: str
    description: str
    catalog: AnyPath | None
    report: AnyPath | None
    record: AnyPath
    steps: list[StepResult]
    maps: list[MapResult]
    accuracy: Json | None
    histograms: HistogramResult | None
    yields: YieldOutcome | None
    rotations: list[RotationResult] = field(default_factory=list)
    experiment: ExperimentResult | None = None


@dataclass(frozen=True, kw_only=True)
class DemoResult(RunResult):
    picture: Path
    simulated: bool = True


@dataclass(frozen=True)
class InitResult:
    job: Path


@dataclass(frozen=True)
class Gap:
    """A period in which `uncovered`, a share of the area, lies under no scene of a product."""

    product: str
    period: str
    uncovered: float


@dataclass(frozen=True)
class StackEstimate:
    """`read_bytes` assumes no cloud; `memory_bytes` is for one tile at a time."""

    step: str
    title: str
    crs: str
    shape: tuple[int, int]
    scenes: int
    passes: int
    tile_size: int
    tiles: int
    tiles_left: int
    read_bytes: int
    memory_bytes: int
    gaps: list[Gap]


@dataclass(frozen=True)
class PlanResult:
    name: str
    output: AnyPath
    stacks: list[StackEstimate]
    models: dict[str, list[str]]  # the sites and years that each is trained on
    maps: list[str]
    zones: int  # that get histograms
    warnings: list[str]


@dataclass(frozen=True)
class StepStatus:
    step: str
    title: str
    done: int
    failed: int
    left: int
    failures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class StatusResult:
    name: str
    complete: bool
    steps: list[StepStatus]
