"""The histograms step of a job, and the yield step that follows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cropcube.engines.results import StartPool, raise_failures
from cropcube.engines.runner import Failure, run_tasks
from cropcube.errors import InputError, as_input_error
from cropcube.histograms import parts, store
from cropcube.histograms.items import items_of
from cropcube.histograms.plan import HistogramPlan
from cropcube.job.histograms import OWN_MAP
from cropcube.progress import say
from cropcube.results import Json
from cropcube.results.histograms import HistogramResult
from cropcube.results.jobs import StepResult, StepStatus
from cropcube.yields import job as yields
from cropcube.yields.job import YieldOutcome
from cropcube_catalog.paths import AnyPath

_STEP = "histograms"


@dataclass(frozen=True)
class Outcome:
    steps: list[StepResult] = field(default_factory=list)
    histograms: HistogramResult | None = None
    yields: YieldOutcome | None = None
    items: list[Json] = field(default_factory=list)


def check(plan: HistogramPlan) -> tuple[str, ...]:
    """Raise InputError for whatever would stop either step. Returns the yield table's warnings."""
    plan.check()
    with as_input_error("[yield]: "):
        return yields.check(plan.job.yields, plan.zones, plan.names) if plan.job.yields else ()


def result_paths(plan: HistogramPlan) -> Iterator[AnyPath]:
    yield from (plan.path, plan.zones_path, plan.path.with_name(store.SUMMARY), plan.yield_folder)
    yield from (season.unit.folder / parts.FOLDER for season in plan.seasons)


def run(plan: HistogramPlan, start_pool: StartPool) -> Outcome:
    tasks = [season.tasks() for season in plan.seasons]
    result = store.finished(plan, tasks)
    pending = [[] if result else store.pending(each) for each in tasks]
    if result is None:
        _count(pending, sum(map(len, tasks)), start_pool)
        result = store.write_store(plan, tasks)
        parts.keep_only([task.part for each in tasks for task in each])
    steps = [
        StepResult(_STEP, season.unit.title, plan.path, len(each), len(left), season.empty_periods)
        for season, each, left in zip(plan.seasons, tasks, pending, strict=True)
    ]
    forecast = None
    if table := plan.job.yields:
        for year, zones in result.empty_zones.items():
            say(f"histograms {year}: {len(zones)} of {result.zones} zones have no pixel to count")
        inputs = (table, plan.path, plan.zones_path, plan.yield_folder)
        with as_input_error("[yield]: "):
            needed, forecast = not yields.is_done(*inputs), yields.run_yield(*inputs)
        steps.append(StepResult("yield", table.target, plan.yield_folder, 1, int(needed)))
    return Outcome(steps, result, forecast, items_of(plan, result, forecast))


def _count(pending: store.Tasks, total: int, start_pool: StartPool) -> None:
    """A tile that fails does not stop the others; an error with the causes follows at the end."""
    tasks, failures = [task for each in pending for task in each], []
    done: list[parts.Part] = []
    tasks.sort(key=lambda task: -task.part.tile.size)  # so that the cores finish together
    if tasks:
        with start_pool() as pool:
            for task, result in run_tasks(pool, tasks, _STEP):
                if isinstance(result, Failure):
                    task.part.record_failure(result.message)
                    failures.append(result)
                else:
                    done.append(task.part)
                    if len(done) == 1:
                        _check_arrived(done)
    _check_arrived(done)
    raise_failures(failures, total, "histogram")


def _check_arrived(done: Sequence[parts.Part]) -> None:
    """A worker with a disk or an endpoint of its own writes its counts where nobody reads them."""
    if lost := parts.absent(done):
        raise InputError(
            f"a worker counted a tile, but its counts are not in {lost.pop().folder}; give an "
            "output that all machines reach, such as s3://BUCKET/FOLDER, and run again"
        )


def status(plan: HistogramPlan, earlier: list[StepStatus]) -> Iterator[StepStatus]:
    """`earlier` are the job's other steps: counts under a map that is to be redone are not done."""
    tasks = [season.tasks() for season in plan.seasons]
    on_map = plan.table.mask is not None and plan.table.mask.source == OWN_MAP
    stale = on_map and any(step.step == "assess" and step.left for step in earlier)
    stored = not stale and store.finished(plan, tasks) is not None
    for season, each in zip(plan.seasons, tasks, strict=True):
        left = [] if stored else each if stale else store.pending(each)
        causes = parts.failures([task.part for task in left])
        counts = len(each) - len(left), len(causes), len(left) - len(causes)
        yield StepStatus(_STEP, season.unit.title, *counts, sorted(set(causes)))
    yield StepStatus(_STEP, "store", int(stored), 0, int(not stored))
    if table := plan.job.yields:
        done = stored and yields.is_done(table, plan.path, plan.zones_path, plan.yield_folder)
        yield StepStatus("yield", table.target, int(done), 0, int(not done))
