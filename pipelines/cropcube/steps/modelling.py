"""A job's [models.NAME] tables as trainings, and whether the models fit the sites."""

from collections.abc import Sequence
from dataclasses import replace

from cropcube.errors import InputError, as_input_error
from cropcube.learning.seasons import is_wanted
from cropcube.learning.sources import sources_of
from cropcube.learning.training import RasterTraining
from cropcube.reading.labels import Labels
from cropcube.steps.labels import check_years, why_no_labels
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan, SitePlan
from cropcube_catalog.paths import path_of
from cropcube_models.classes import ClassScheme
from cropcube_models.inputs import Inputs, match_inputs
from cropcube_models.spec import ModelSpec
from cropcube_models.training.settings import TrainSettings

_SETTINGS = {
    "arch",
    "preset",
    "steps",
    "seed",
    "batch",
    "patch",
    "learning_rate",
    "augment",
    "weights",
}


def training(plan: JobPlan, name: str) -> RasterTraining:
    table, sources = plan.job.models[name], []
    scheme, inputs = classes_of(plan, name), inputs_of(plan, name)
    for site in plan.trained_sites(name):
        if labels := labels_for(site, scheme):
            image = site.image.select(match_inputs(inputs, site.image.inputs))
            identity, unit = site.composite_output.fingerprint, site.unit
            sources += sources_of(image, labels, unit.area, unit.year, identity)
    base = plan.model_folder(table.base) if table.base else None
    folder, settings = plan.model_folder(name), _settings(plan, name)
    return RasterTraining(folder, settings, base, sources, exact_places=table.exact_places)


def labels_for(site: SitePlan, scheme: ClassScheme) -> Labels | None:
    """A site's labels in a model's classes; None if it has none, or names other classes."""
    labels, table = site.labels, site.unit.labels
    if not (labels and labels.files and table):
        return None
    if "classes" not in table.model_fields_set:
        return replace(labels, scheme=scheme)
    return labels if labels.scheme.names == scheme.names else None


def inputs_of(plan: JobPlan, model: str) -> Inputs:
    """Those of one of the job's models, trained or not, or of a model folder."""
    if model not in plan.job.models:
        return _spec_of(model).inputs
    base = plan.job.models[model].base
    return inputs_of(plan, base) if base else plan.trained_sites(model)[0].image.inputs


def classes_of(plan: JobPlan, model: str) -> ClassScheme:
    """The first that its sites name, or else those of its base or the default."""
    if model not in plan.job.models:
        return _spec_of(model).classes
    found = [(site.unit.labels, site.labels) for site in plan.trained_sites(model)]
    named = [labels for table, labels in found if table and "classes" in table.model_fields_set]
    if not named and (base := plan.job.models[model].base):
        return classes_of(plan, base)
    first = (named or [labels for _, labels in found])[0]
    if first is None:
        raise InputError("the job has no [labels] to train on")
    return first.scheme


def check(plan: JobPlan) -> None:
    """Raise InputError for whatever would stop training or mapping later."""
    check_years((site.unit, site.labels) for site in plan.sites if site.labels)
    for name in plan.job.models:
        sites = plan.trained_sites(name)
        with as_input_error(f"[models.{name}]: "):
            for site in sites:
                if not (site.labels and site.labels.files):
                    raise InputError(f"{site.unit.title} has no labels: {why_no_labels(site.unit)}")
            _settings(plan, name)  # refuses an unknown network
            scheme = classes_of(plan, name)
            for labels in (labels_for(site, scheme) for site in sites):
                if labels is None:
                    raise InputError("its sites have different classes; give them the same")
                labels.check()
        check_inputs(inputs_of(plan, name), sites)
    if (table := plan.job.map) and table.model:
        check_inputs(inputs_of(plan, table.model), plan.mapped_sites)
        for site in plan.mapped_sites:
            site.mask(table)
        if table.model not in plan.job.models:
            is_wanted(table.align, _spec_of(table.model))


def check_inputs(model: Inputs, sites: Sequence[SitePlan]) -> None:
    for site in sites:
        with as_input_error(f"{site.unit.title}: "):
            match_inputs(model, site.image.inputs)


def _spec_of(folder: str) -> ModelSpec:
    return Model.load(path_of(folder)).spec


def _settings(plan: JobPlan, name: str) -> TrainSettings:
    settings = TrainSettings(**plan.job.models[name].model_dump(include=_SETTINGS))
    return settings.for_years(len({site.unit.year for site in plan.trained_sites(name)}))
