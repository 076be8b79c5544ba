"""`cropcube status`: what is done, failed and left, from the output folder alone."""

from datetime import date

from cropcube.errors import as_input_error
from cropcube.experiment import steps as experiment
from cropcube.histograms import steps as zonal
from cropcube.histograms.plan import HistogramPlan, plan_histograms
from cropcube.job.load import YearsGiven, load_job
from cropcube.results.jobs import StatusResult, StepStatus
from cropcube.space.grid import shape_of
from cropcube.space.masks import cut_into_tiles
from cropcube.steps.finishing import finished
from cropcube.steps.mapping import Model
from cropcube.steps.modelling import training
from cropcube.steps.planning import JobPlan, plan_job
from cropcube.steps.publishing import is_published
from cropcube.steps.scenes import SceneList
from cropcube.steps.tiled import TiledOutput, TileTask
from cropcube_catalog.paths import AnyPath
from cropcube_catalog.search.query import Query


@as_input_error()
def status(
    job: str | AnyPath, *, years: YearsGiven = (), output: str | AnyPath | None = None
) -> StatusResult:
    """A tile counts as done only if its inputs are still those that it was made from."""
    plan = plan_job(load_job(job, years=years, output=output), _saved)
    steps = step_statuses(plan, plan_histograms(plan, _saved))
    complete = not any(step.left or step.failed for step in steps) and is_published(plan)
    return StatusResult(plan.job.name, complete, steps)


def step_statuses(plan: JobPlan, counting: HistogramPlan | None) -> list[StepStatus]:
    steps = [
        _of_tiles(stack.step, site.unit.title, stack.output)
        for site in plan.sites
        for stack in site.stacks
    ]
    trained: dict[str, bool] = {}
    for name, table in plan.job.models.items():
        trained[name] = trained.get(str(table.base), True) and training(plan, name).is_done()
    steps += [_of_one("train", name, done) for name, done in trained.items()]
    if plan.job.map and plan.map_model:
        model = Model.load(plan.map_model) if trained.get(str(plan.job.map.model), True) else None
        for site in plan.mapped_sites:
            title, area = site.unit.title, site.unit.area
            output = model and site.plan_map(model, plan.job.map)
            if output:
                steps.append(_of_tiles("map", title, output))
            else:
                side = site.composite_output.store.layout.tile
                tiles = cut_into_tiles(area.boundary, shape_of(area.grid), side)
                steps.append(StepStatus("map", title, 0, 0, len(tiles)))
            steps.append(
                _of_one("assess", title, bool(output and finished(site, output, plan.job.map)))
            )
    if plan.job.experiment:
        done = all(trained.values()) and experiment.saved(plan) is not None
        steps.append(_of_one("experiment", plan.job.name, done))
    return steps + (list(zonal.status(counting, steps)) if counting else [])


def _saved(query: Query, folder: AnyPath) -> SceneList:
    return SceneList.saved(query, folder) or SceneList(query, [], date.min, folder)


def _of_one(step: str, title: str, done: bool) -> StepStatus:
    return StepStatus(step, title, int(done), 0, int(not done))


def _of_tiles(step: str, title: str, output: TiledOutput[TileTask]) -> StepStatus:
    pending, failures = output.pending(), output.store.working().failures()
    causes = [failures[task.tile.name] for task in pending if task.tile.name in failures]
    done, left = len(output.tasks) - len(pending), len(pending) - len(causes)
    return StepStatus(step, title, done, len(causes), left, sorted(set(causes)))
