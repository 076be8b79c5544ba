"""`cropcube run`: every step of a job, skipping what is already done."""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import numpy as np

from cropcube.engines.runner import Pool
from cropcube.engines.trainers import Trainers
from cropcube.errors import as_input_error
from cropcube.experiment import steps as experiment
from cropcube.histograms import steps as zonal
from cropcube.histograms.plan import plan_histograms
from cropcube.job.load import load_job
from cropcube.job.schema import MapTable
from cropcube.learning.probing import check_scale, probe
from cropcube.learning.seasons import SEASON
from cropcube.progress import say
from cropcube.report.page import write_report
from cropcube.results import Json
from cropcube.results.jobs import RunResult, StepResult
from cropcube.results.maps import MapResult
from cropcube.steps import assessing, finishing, modelling, outlining
from cropcube.steps.checking import check
from cropcube.steps.mapping import MapTask, Model, survey
from cropcube.steps.planning import JobPlan, SitePlan, plan_job
from cropcube.steps.publishing import CATALOG, check_shared, publish, withdraw
from cropcube.steps.scenes import SceneList
from cropcube.steps.tiled import StartPool, TiledOutput, fill
from cropcube.store.output import claim
from cropcube_catalog.paths import replace_folder, scratch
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
    check(plan)
    check_shared(plan)
    if counting := plan_histograms(plan, find):
        zonal.check(counting)
    tables, compute = plan.job, plan.job.compute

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
        steps += [_train(plan, name, Trainers(ray, compute.trainers)) for name in tables.models]
        models = {name: Model.load(plan.model_folder(name)) for name in tables.models}
        used, maps, tests = None, {}, None
        if tables.map and plan.map_model:
            used = _keep_copy(Model.load(plan.map_model), plan.output)
            models[used.folder.name] = used
            for step, folder, mapped in _maps(plan, tables.map, used, start_ray, start_dask):
                steps.append(step)
                maps[folder] = mapped
        rotations = assessing.rotations([site.unit for site in plan.mapped_sites], start_dask)
        if tables.experiment:
            kept = experiment.saved(plan)
            tests = kept or experiment.run(plan, start_ray)
            steps.append(StepResult("experiment", tables.name, tests.folder, 1, int(not kept)))
        by_zone = zonal.run(counting, start_dask) if counting else zonal.Outcome()
        publish(plan, list(models.values()), used, maps, by_zone.items)
        result = RunResult(
            tables.name,
            tables.description,
            plan.output / CATALOG,
            plan.output / REPORT,
            steps + by_zone.steps,
            list(maps.values()),
            _pooled(list(maps.values())),
            by_zone.histograms,
            by_zone.yields,
            rotations,
            tests,
        )
        excluded = sorted({id for each in scene_lists for id in each.query.exclude})
        write_report(result, used.spec if used else None, excluded)
        return result


def _stacks(plan: JobPlan, step: str, start_dask: StartPool) -> Iterator[StepResult]:
    stacks = [(site.unit, s) for site in plan.sites for s in site.stacks if s.step == step]
    outputs = [stack.output for _, stack in stacks]
    with withdraw(plan, outputs):
        computed = fill(outputs, start_dask, step)
    for (unit, stack), saw_ground in zip(stacks, computed, strict=True):
        output, empty, count = stack.output, stack.empty_periods, len(saw_ground)
        if count == len(output.tasks) and not any(saw_ground):
            say(f"{step} {unit.title}: no pixel is clear in any period, so it is empty")
        if empty:
            shown = ", ".join(empty[:3]) + (f" and {len(empty) - 3} more" if empty[3:] else "")
            say(f"{step} {unit.title}: no scene for {shown}")
        yield StepResult(step, unit.title, output.store.path, len(output.tasks), count, empty)


def _train(plan: JobPlan, name: str, trainers: Trainers) -> StepResult:
    training = modelling.training(plan, name)
    needed = not training.is_done()
    if needed:
        training.run(trainers)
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
    surveys = [
        _survey(site, output, model, start_dask)
        for site, output in zip(sites, outputs, strict=True)
    ]
    with withdraw(plan, outputs):
        computed = fill(outputs, start_ray, "map")
    for site, output, done, warnings in zip(sites, outputs, computed, surveys, strict=True):
        step = StepResult("map", site.unit.title, output.store.path, len(output.tasks), len(done))
        result = finishing.finish(site, output, model, start_dask, warnings)
        yield step, site.unit.folder, outlining.outlined(result, table, model.spec.arch)


def _survey(
    site: SitePlan, output: TiledOutput[MapTask], model: Model, start_dask: StartPool
) -> list[str]:
    pending = output.pending()
    if not pending and (done := finishing.finished(site, output)):
        return done.warnings
    series = probe(output.tasks[0].image, site.unit.area.boundary)
    # A model from a user's rasters has learnt whatever scale they were taken to be on.
    if pending and model.spec.inputs.sensor is None:
        with as_input_error(f"{site.unit.title}: "):
            check_scale(series, model.spec.normalisation, guessed=False)
    return survey(output, series, site.unit.area, model.spec, start_dask)


def _pooled(maps: list[MapResult]) -> Json | None:
    """A stratified sample's counts stand for unequal areas, so they do not add up."""
    found = [each.accuracy for each in maps if each.accuracy and each.reference != "sample"]
    if not found:
        return None
    matrix = np.sum([each["confusion"] for each in found], axis=0)
    return Accuracy.from_confusion(matrix, list(found[0]["classes"])).to_json()


def _result_paths(plan: JobPlan) -> Iterator[Path]:
    yield from (
        plan.output / name for name in (CATALOG, REPORT, "stac", "previews", experiment.FOLDER)
    )
    yield from (plan.output / "models" / name for name in plan.job.models)
    for site in plan.sites:
        names = ("cube.zarr", "composite.zarr", "map.zarr", "previews", SEASON, *finishing.FILES)
        yield from (site.unit.folder / name for name in (*names, *outlining.FILES))
        yield from (site.unit.folder.parent / name for name in assessing.ROTATION)
