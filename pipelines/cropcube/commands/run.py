"""`cropcube run`: every step of a job, skipping what is already done."""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import numpy as np

from cropcube.engines.runner import Pool
from cropcube.errors import as_input_error
from cropcube.histograms import steps as zonal
from cropcube.histograms.plan import plan_histograms
from cropcube.job.load import load_job
from cropcube.job.schema import MapTable
from cropcube.progress import say
from cropcube.report.page import write_report
from cropcube.results.jobs import RunResult, StepResult
from cropcube.results.maps import MapResult
from cropcube.steps import finishing
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan, plan_job
from cropcube.steps.publishing import CATALOG, publish
from cropcube.learning.scaling import check_scale, probe
from cropcube.steps.scenes import SceneList
from cropcube.steps.tiled import StartPool, fill
from cropcube.store.files import replace_folder, scratch
from cropcube.store.output import claim
from cropcube_models.accuracy import Accuracy
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE

REPORT = "report.html"


@as_input_error()
def run(
    job: str | Path, *, dask: str | None = None, ray: str | None = None, refresh: bool = False
) -> RunResult:
    """Run or resume a job file.

    `dask` and `ray` are cluster addresses; without one, an engine starts here when a step needs it.
    `refresh` searches the catalogs again. Raises InputError, or CropcubeError if tiles failed for
    another reason. Finished tiles are kept either way.
    """
    find = partial(SceneList.find, refresh=refresh)
    plan = plan_job(load_job(job), find)
    plan.check()
    if counting := plan_histograms(plan, find):
        zonal.check(counting)
    compute = plan.job.compute

    def start_dask() -> AbstractContextManager[Pool]:
        from cropcube.engines.dask import dask_pool

        return dask_pool(dask, compute.workers)

    def start_ray() -> AbstractContextManager[Pool]:
        from cropcube.engines.ray import ray_pool

        return ray_pool(ray, compute.actors)

    scene_lists = plan.scene_lists + (counting.scene_lists if counting else [])
    paths = [*_result_paths(plan), *(zonal.result_paths(counting) if counting else ())]
    with claim(plan.output, paths):
        for scene_list in scene_lists:
            scene_list.save()
        steps = [*_stacks(plan, "cube", start_dask), *_stacks(plan, "composite", start_dask)]
        steps += [_train(plan, name) for name in plan.job.models]
        models = {name: Model.load(plan.output / "models" / name) for name in plan.job.models}
        used, maps = None, {}
        if plan.job.map and plan.map_model:
            used = _keep_copy(Model.load(plan.map_model), plan.output)
            models[used.folder.name] = used
            for step, folder, result in _maps(plan, plan.job.map, used, start_ray, start_dask):
                steps.append(step)
                maps[folder] = result
        by_zone = zonal.run(counting, start_dask) if counting else zonal.Outcome()
        publish(plan, list(models.values()), used, maps, by_zone.items)
        return _report(plan, steps, used, list(maps.values()), by_zone, scene_lists)


def _stacks(plan: JobPlan, step: str, start_dask: StartPool) -> Iterator[StepResult]:
    stacks = [(site.unit, s) for site in plan.sites for s in site.stacks if s.step == step]
    computed = fill([stack.output for _, stack in stacks], start_dask, step)
    for (unit, stack), saw_ground in zip(stacks, computed, strict=True):
        output, empty, count = stack.output, stack.empty_periods, len(saw_ground)
        if count == len(output.tasks) and not any(saw_ground):
            say(f"{step} {unit.title}: no pixel is clear in any period, so it is empty")
        if empty:
            shown = ", ".join(empty[:3]) + (f" and {len(empty) - 3} more" if empty[3:] else "")
            say(f"{step} {unit.title}: no scene for {shown}")
        yield StepResult(step, unit.title, output.store.path, len(output.tasks), count, empty)


def _train(plan: JobPlan, name: str) -> StepResult:
    training = plan.training(name)
    needed = not training.is_done()
    if needed:
        training.run()
    return StepResult("train", name, training.folder, 1, int(needed))


def _keep_copy(model: Model, output: Path) -> Model:
    """A model from elsewhere is copied in, so that the catalog is whole wherever it is moved."""
    if model.folder.parent == output / "models":
        return model
    folder = output / "models" / f"{model.folder.name}-{model.fingerprint[:8]}"
    names = (SPEC_FILE, WEIGHTS_FILE)
    if filecmp.cmpfiles(model.folder, folder, names, shallow=False)[0] != list(names):
        with scratch(folder) as work:
            (work / "model").mkdir()
            for name in names:
                shutil.copyfile(model.folder / name, work / "model" / name)
            replace_folder(work / "model", folder)
    return Model.load(folder)


def _maps(
    plan: JobPlan, table: MapTable, model: Model, start_ray: StartPool, start_dask: StartPool
) -> Iterator[tuple[StepResult, Path, MapResult]]:
    sites = plan.mapped_sites
    outputs = [site.plan_map(model, table) for site in sites]
    for site, output in zip(sites, outputs, strict=True):
        # A model from a user's rasters has learnt whatever scale they were taken to be on.
        if model.spec.inputs.sensor is None and (pending := output.pending()):
            found = probe(pending[0].image, [task.tile for task in output.tasks])
            with as_input_error(f"{site.unit.title}: "):
                check_scale(found, model.spec.normalisation, guessed=False)
    computed = fill(outputs, start_ray, "map")
    for site, output, done in zip(sites, outputs, computed, strict=True):
        step = StepResult("map", site.unit.title, output.store.path, len(output.tasks), len(done))
        yield step, site.unit.folder, finishing.finish(site, output, model, start_dask)


def _report(
    plan: JobPlan,
    steps: list[StepResult],
    model: Model | None,
    maps: list[MapResult],
    by_zone: zonal.Outcome,
    scene_lists: list[SceneList],
) -> RunResult:
    pooled = None
    if model and (matrices := [each.accuracy["confusion"] for each in maps if each.accuracy]):
        pooled = Accuracy.from_confusion(
            np.sum(matrices, axis=0), model.spec.classes.names
        ).to_json()
    job, output = plan.job, plan.output
    result = RunResult(
        job.name,
        job.description,
        output / CATALOG,
        output / REPORT,
        steps + by_zone.steps,
        maps,
        pooled,
        by_zone.histograms,
        by_zone.yields,
    )
    excluded = sorted({id for each in scene_lists for id in each.query.exclude})
    write_report(result, model.spec if model else None, excluded)
    return result


def _result_paths(plan: JobPlan) -> Iterator[Path]:
    yield from (plan.output / name for name in (CATALOG, REPORT, "stac"))
    yield from (plan.output / "models" / name for name in plan.job.models)
    for site in plan.sites:
        names = ("cube.zarr", "composite.zarr", "map.zarr", *finishing.FILES)
        yield from (site.unit.folder / name for name in names)
