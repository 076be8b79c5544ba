"""`cropcube run`: the steps of a job, skipping what is already done."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import shapely

from cropcube.commands.status import step_statuses
from cropcube.errors import InputError, as_input_error
from cropcube.experiment import steps as experiment
from cropcube.histograms import steps as zonal
from cropcube.histograms.plan import HistogramPlan, plan_histograms
from cropcube.job.load import YearsGiven, load_job
from cropcube.learning.seasons import SEASON
from cropcube.report.page import REPORT
from cropcube.results.jobs import RunResult
from cropcube.steps import assessing, finishing, order
from cropcube.steps.checking import check
from cropcube.steps.planning import JobPlan, plan_job
from cropcube.steps.publishing import CATALOG, check_shared, publishing
from cropcube.steps.record import RunRecord
from cropcube.steps.running import Run
from cropcube.steps.scenes import SceneList, warn_of_idle_excludes
from cropcube.stopping import stoppable
from cropcube.store.output import Owner, claim
from cropcube_catalog.hrefs import without_secrets
from cropcube_catalog.paths import AnyPath
from cropcube_catalog.search.query import Query


@stoppable()
@as_input_error()
def run(
    job: str | AnyPath,
    *,
    dask: str | None = None,
    ray: str | None = None,
    refresh: bool = False,
    years: YearsGiven = (),
    output: str | AnyPath | None = None,
    steps: str | Iterable[str] = (),
) -> RunResult:
    """Run or resume a job file.

    `dask` and `ray` are cluster addresses; without one, an engine starts here when a step needs it.
    `refresh` searches the catalogs again. `years` and `output` take the place of the file's.
    `steps` runs only those, whose inputs must be finished. Raises InputError, PartlyFailedError if
    some tiles failed, or CropcubeError. Finished tiles are kept in every case.
    """
    tables = load_job(job, years=years, output=output)
    asked = order.chosen(tables, steps)
    search = partial(SceneList.find, refresh=refresh)
    plan = plan_job(tables, search if refresh or asked & {"cube", "composite"} else _as_searched)
    check(plan)
    check_shared(plan)
    if counting := plan_histograms(plan, search if "histograms" in asked else _as_searched):
        zonal.check(counting)

    needed = order.with_earlier(tables, asked)
    names = [name for name in order.STEPS if name in needed]
    options = {"steps": [name for name in names if name in asked], "refresh": refresh}
    options["years"] = sorted({site.unit.year for site in plan.sites})
    options |= {"dask": dask and without_secrets(dask), "ray": ray and without_secrets(ray)}
    bounds = shapely.total_bounds([site.unit.area.lonlat for site in plan.sites]).tolist()
    with claim(plan.output, _result_paths(plan, counting), Owner(tables.name, bounds)):
        _require_finished(plan, counting, needed - asked)
        with (
            publishing(plan.output, to_the_end="publish" in asked),
            RunRecord(plan.output, tables.name, options) as record,
        ):
            running = Run(plan, counting, record, dask, ray)
            warn_of_idle_excludes(running.scene_lists)
            for scene_list in running.scene_lists:
                scene_list.save()
            for name in names:
                with record.step(name) as results:
                    results += getattr(running, name)()
            return running.result()


def _as_searched(query: Query, folder: AnyPath) -> SceneList:
    """A later step keeps to the scenes of the earlier ones, even while the season goes on."""
    saved = SceneList.saved(query, folder)
    return replace(saved, frozen=True) if saved else SceneList.search(query, folder)


def _require_finished(plan: JobPlan, counting: HistogramPlan | None, steps: set[str]) -> None:
    for each in step_statuses(plan, counting) if steps else ():
        name = "histograms" if each.step == "yield" else each.step
        if name in steps and (each.left or each.failed):
            raise InputError(f"{each.step} of {each.title} is unfinished; run --step {name} first")


def _result_paths(plan: JobPlan, counting: HistogramPlan | None) -> Iterator[AnyPath]:
    yield from (
        plan.output / name for name in (CATALOG, REPORT, "stac", "previews", experiment.FOLDER)
    )
    yield from (plan.output / "models" / name for name in plan.job.models)
    for site in plan.sites:
        stores = [f"{s}.zarr{end}" for s in ("cube", "composite", "map") for end in ("", ".new")]
        names = (*stores, "previews", SEASON, *finishing.NAMES)
        yield from (site.unit.folder / name for name in names)
        yield from (site.unit.folder.parent / name for name in assessing.ROTATION)
    yield from zonal.result_paths(counting) if counting else ()
