"""Carrying out the steps of a planned job, in their order, skipping what is already done."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

import numpy as np

from cropcube.engines.runner import Pool
from cropcube.engines.trainers import Trainers
from cropcube.errors import as_input_error
from cropcube.experiment import steps as experiment
from cropcube.histograms import steps as zonal
from cropcube.histograms.plan import HistogramPlan
from cropcube.learning.probing import check_scale, probe
from cropcube.progress import say
from cropcube.report.page import REPORT, write_report
from cropcube.results import Json
from cropcube.results.experiment import ExperimentResult
from cropcube.results.jobs import RunResult, StepResult
from cropcube.results.maps import MapResult, RotationResult
from cropcube.steps import assessing, finishing, modelling
from cropcube.steps.mapping import MapTask, Model, survey
from cropcube.steps.planning import JobPlan, SitePlan
from cropcube.steps.publishing import CATALOG, publish, withdraw
from cropcube.steps.record import RunRecord
from cropcube.steps.scenes import SceneList
from cropcube.steps.tiled import TiledOutput, fill
from cropcube.wording import some
from cropcube_catalog.paths import AnyPath, copy
from cropcube_models.accuracy import Accuracy
from cropcube_models.errors import ModelError
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE


@dataclass
class Run:
    """One method for each step, which leaves here what later ones need.

    `dask` and `ray` are cluster addresses.
    """

    plan: JobPlan
    counting: HistogramPlan | None
    record: RunRecord
    dask: str | None
    ray: str | None
    _used: Model | None = None
    _mapped: list[tuple[SitePlan, TiledOutput[MapTask], list[str]]] = field(default_factory=list)
    _maps: dict[AnyPath, MapResult] = field(default_factory=dict)
    _rotations: list[RotationResult] = field(default_factory=list)
    _tests: ExperimentResult | None = None
    _by_zone: zonal.Outcome = field(default_factory=zonal.Outcome)
    _is_published: bool = False

    @property
    def scene_lists(self) -> list[SceneList]:
        return self.plan.scene_lists + (self.counting.scene_lists if self.counting else [])

    def cube(self) -> Iterator[StepResult]:
        return self._stacks("cube")

    def composite(self) -> Iterator[StepResult]:
        return self._stacks("composite")

    def train(self) -> Iterator[StepResult]:
        for name in self.plan.job.models:
            training = modelling.training(self.plan, name)
            if needed := not training.is_done():
                training.run(
                    Trainers(
                        self.ray, self.plan.job.compute.trainers, self.plan.job.compute.gpu_share
                    )
                )
            training.keep_places()
            yield StepResult("train", name, training.folder, 1, int(needed))

    def map(self) -> Iterator[StepResult]:
        plan = self.plan
        assert plan.job.map and plan.map_model
        self._used = model = _keep_copy(Model.load(plan.map_model), plan.output)
        for site in plan.mapped_sites:
            output = site.plan_map(model, plan.job.map)
            warnings = self._survey(site, output, model)
            if output.tasks[0].alignment:  # the season is known now, and with it what it changes
                output = site.plan_map(model, plan.job.map)
            self._mapped.append((site, output, warnings))
        outputs = [output for _, output, _ in self._mapped]
        with withdraw(plan, outputs):
            computed = fill(outputs, self._start_ray, "map")
        for (site, output, _), done in zip(self._mapped, computed, strict=True):
            path, total = output.store.path, len(output.tasks)
            yield StepResult("map", site.unit.title, path, total, len(done))

    def assess(self) -> list[StepResult]:
        table, model = self.plan.job.map, self._used
        assert table and model
        for site, output, warnings in self._mapped:
            result = finishing.finish(site, output, model, table, self._start_dask, warnings)
            self._maps[site.unit.folder] = result
        units = [site.unit for site in self.plan.mapped_sites]
        self._rotations = assessing.rotations(units, table, self._start_dask)
        return []

    def experiment(self) -> Iterator[StepResult]:
        kept = experiment.saved(self.plan)
        self._tests = kept or experiment.run(self.plan, self._start_ray)
        yield StepResult("experiment", self.plan.job.name, self._tests.folder, 1, int(not kept))

    def histograms(self) -> list[StepResult]:
        assert self.counting
        self._by_zone = zonal.run(self.counting, self._start_dask)
        return self._by_zone.steps

    def publish(self) -> list[StepResult]:
        plan, used = self.plan, self._used
        models = {name: Model.load(plan.model_folder(name)) for name in plan.job.models}
        models |= {used.folder.name: used} if used else {}
        publish(plan, list(models.values()), used, self._maps, self._by_zone.items)
        self._is_published = True
        excluded = sorted({id for each in self.scene_lists for id in each.excluded})
        write_report(self.result(), plan.output, used.spec if used else None, excluded)
        return []

    def result(self) -> RunResult:
        job, output, maps = self.plan.job, self.plan.output, list(self._maps.values())
        return RunResult(
            job.name,
            job.description,
            output / CATALOG if self._is_published else None,
            output / REPORT if self._is_published else None,
            self.record.path,
            self.record.results,
            maps,
            _pooled(maps),
            self._by_zone.histograms,
            self._by_zone.yields,
            self._rotations,
            self._tests,
        )

    def _start_dask(self) -> AbstractContextManager[Pool]:
        from cropcube.engines.dask import dask_pool

        return dask_pool(self.dask, self.plan.job.compute.workers)

    def _start_ray(self) -> AbstractContextManager[Pool]:
        from cropcube.engines.ray import ray_pool

        return ray_pool(self.ray, self.plan.job.compute.actors, self.plan.job.compute.gpu_share)

    def _stacks(self, step: str) -> Iterator[StepResult]:
        stacks = [(site.unit, s) for site in self.plan.sites for s in site.stacks if s.step == step]
        outputs = [stack.output for _, stack in stacks]
        with withdraw(self.plan, outputs):
            computed = fill(outputs, self._start_dask, step)
        for (unit, stack), saw_ground in zip(stacks, computed, strict=True):
            output, empty, count = stack.output, stack.empty_periods, len(saw_ground)
            if count == len(output.tasks) and not any(saw_ground):
                say(f"{step} {unit.title}: no pixel is clear in any period, so it is empty")
            if empty:
                say(f"{step} {unit.title}: no scene for {some(empty, 3)}")
            yield StepResult(step, unit.title, output.store.path, len(output.tasks), count, empty)

    def _survey(self, site: SitePlan, output: TiledOutput[MapTask], model: Model) -> list[str]:
        pending, table = output.pending(), self.plan.job.map
        if table and not pending and (done := finishing.finished(site, output, table)):
            return done.warnings
        series = probe(output.tasks[0].image, site.unit.area.boundary)
        # A model from a user's rasters has learnt whatever scale they were taken to be on.
        if pending and model.spec.inputs.sensor is None:
            with as_input_error(f"{site.unit.title}: "):
                check_scale(series, model.spec.normalisation, guessed=False)
        return survey(output, series, site.unit.area, model.spec, self._start_dask)


def _keep_copy(model: Model, output: AnyPath) -> Model:
    """A model from elsewhere is copied in, for workers and so that the catalog is whole."""
    if model.folder.parent == output / "models":
        return model
    folder = output / "models" / f"{model.folder.name}-{model.fingerprint[:8]}"
    with suppress(ModelError, FileNotFoundError):
        if (kept := Model.load(folder)).fingerprint == model.fingerprint:
            return kept
    for name in (WEIGHTS_FILE, SPEC_FILE):
        copy(model.folder / name, folder / name)
    return Model.load(folder)


def _pooled(maps: list[MapResult]) -> Json | None:
    """A stratified sample's counts stand for unequal areas, so they do not add up."""
    found = [each.accuracy for each in maps if each.accuracy and each.reference != "sample"]
    if not found:
        return None
    matrix = np.sum([each["confusion"] for each in found], axis=0)
    return Accuracy.from_confusion(matrix, list(found[0]["classes"])).to_json()
