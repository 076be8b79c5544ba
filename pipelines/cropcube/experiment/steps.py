"""A job's [experiment] table: its checks, its run and its tables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict

import numpy as np

from cropcube.engines.results import StartPool
from cropcube.errors import InputError, as_input_error
from cropcube.experiment.testing import Tested, picture_window, test_site
from cropcube.progress import track
from cropcube.results import Json
from cropcube.results.experiment import FOREST, ExperimentResult, Score, SeasonEffect
from cropcube.steps import modelling
from cropcube.steps.labels import why_no_labels
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan, SitePlan
from cropcube.store import formats
from cropcube.store.files import fingerprint
from cropcube.store.models import model_at
from cropcube_catalog.paths import AnyPath, names_under
from cropcube_models.accuracy import Accuracy, confusion
from cropcube_models.inputs import match_inputs

FOLDER, _RECORD, _KEPT = "experiment", "experiment.json", "tested"
_ALGORITHM = 1
_FOREST_PIXELS = 5000  # of each class
_PICTURE = 256


def check(plan: JobPlan) -> None:
    """Raise InputError before any work is done."""
    table, sites = plan.job.experiment, plan.tested_sites
    if table is None:
        return
    with as_input_error("[experiment]: "):
        schemes = [modelling.classes_of(plan, name) for name in table.models]
        if len({scheme.names for scheme in schemes}) > 1:
            raise InputError("its models have different classes; test those that have the same")
        for name in table.models:
            modelling.check_inputs(modelling.inputs_of(plan, name), sites)
        labelled = [found for site in sites if (found := modelling.labels_for(site, schemes[0]))]
        if not labelled:
            raise InputError(f"no site has labels to test on: {why_no_labels(sites[0].unit)}")
        for labels in labelled:
            labels.check()
        for name in (*table.seasons, *table.seasons.values()):
            if name not in {site.unit.site for site in sites}:
                raise InputError(f"seasons names {name}, which is not among the sites tested")


def saved(plan: JobPlan) -> ExperimentResult | None:
    """The result, if it is that of the job as it stands. The models must have been trained."""
    folder = plan.output / FOLDER
    record = formats.EXPERIMENT.made_from(folder / _RECORD, _fingerprint(plan, _models(plan)))
    if record is None or not all(
        (folder / n).exists() for n in (*record["tables"], *record["figures"])
    ):
        return None
    scores = [Score(**each) for each in record["scores"]]
    seasons = [SeasonEffect(**each) for each in record["seasons"]]
    return ExperimentResult(
        folder, scores, seasons, record["tables"], record["figures"], record["notes"]
    )


def run(plan: JobPlan, start_ray: StartPool) -> ExperimentResult:
    from cropcube.experiment import figures
    from cropcube_models.forest import Forest
    from cropcube_models.training.sample import draw_sample

    table, models, folder = plan.job.experiment, _models(plan), plan.output / FOLDER
    assert table
    (folder / _RECORD).unlink(missing_ok=True)
    tested, notes = _test_sites(plan, models, start_ray)
    reference = str(table.forest)
    spec, column = models[reference].spec, list(models).index(reference)
    training, names = modelling.training(plan, reference), spec.classes.names
    with track(FOREST):
        base = model_at(training.base) if training.base else None
        base = model_at(training.base) if training.base else None
        settings = training.settings.suited(spec.inputs, base)
        points = draw_sample(training.sources, spec.inputs, spec.classes, settings).points(0)
        points = points.stratified(_FOREST_PIXELS)
        forest = Forest(points.series, points.labels)
        scores, histograms = [], {"training": (points.series, points.labels)}
        for site, found in tested:
            series = found.series[..., list(match_inputs(spec.inputs, site.image.inputs))]
            labels = found.labels * ~found.seen[:, column]
            matrices = [*found.matrices, confusion(labels, forest.predict(series), len(names))]
            for name, matrix in zip([*models, FOREST], matrices, strict=True):
                accuracy = (
                    Accuracy.from_confusion(matrix, names).to_json() if matrix.any() else None
                )
                scores.append(Score(name, site.unit.site or "", site.unit.year, accuracy))
            if not any(title.startswith(f"{site.unit.site} ") for title in histograms):
                histograms[site.unit.title] = series, found.labels

    seasons = list(_season_effects(scores, table.seasons))
    captions = {
        "accuracy.png": "Overall accuracy of each model on each site and year",
        "loss.png": "Training loss",
        "bands.png": f"Reflectance by class, in the training data of {reference} and at each site",
        "activations.png": f"The last layer of {reference}: the channel that marks each class most",
    }
    result = ExperimentResult(
        folder, scores, seasons, _write_tables(folder, scores, seasons), captions, notes
    )
    shown = [(site, found) for site, found in tested if site.unit.title in histograms]
    images = {
        site.unit.title: site.image.select(match_inputs(spec.inputs, site.image.inputs)).read(
            picture_window(site, found, _PICTURE)
        )
        for site, found in shown
    }
    figures.accuracy(folder / "accuracy.png", result)
    figures.loss(folder / "loss.png", {name: model.spec for name, model in models.items()})
    figures.bands(folder / "bands.png", histograms, spec)
    figures.activations(folder / "activations.png", images, models[reference])
    record = {key: value for key, value in asdict(result).items() if key != "folder"}
    formats.EXPERIMENT.write(
        folder / _RECORD, {"fingerprint": _fingerprint(plan, models), **record}
    )
    return result


def _models(plan: JobPlan) -> dict[str, Model]:
    assert plan.job.experiment
    return {name: Model.load(plan.model_folder(name)) for name in plan.job.experiment.models}


def _of_site(site: SitePlan, models: Mapping[str, Model]) -> str:
    labels, marks = site.labels and site.labels.identity, [m.fingerprint for m in models.values()]
    ground = site.composite_output.fingerprint, site.unit.area.boundary.wkb_hex
    return fingerprint(_ALGORITHM, site.unit.title, ground, labels, marks)


def _fingerprint(plan: JobPlan, models: Mapping[str, Model]) -> str:
    return fingerprint(plan.job.experiment, [_of_site(site, models) for site in plan.tested_sites])


def _test_sites(
    plan: JobPlan, models: Mapping[str, Model], start_ray: StartPool
) -> tuple[list[tuple[SitePlan, Tested]], list[str]]:
    """Each site's result is kept as it comes, so that a run resumes there."""
    folder, scheme = plan.output / FOLDER / _KEPT, next(iter(models.values())).spec.classes
    tested, notes, pool, wanted = [], [], None, set()
    with ExitStack() as stack:
        for site in plan.tested_sites:
            path = folder / f"{_of_site(site, models)}.npz"
            wanted.add(path)
            labels = modelling.labels_for(site, scheme)
            if labels and not path.exists():
                pool = pool or stack.enter_context(start_ray())
                if found := test_site(site, labels, list(models.values()), pool):
                    found.save(path)
            if path.exists():
                tested.append((site, Tested.load(path)))
            else:
                cause = "no labelled pixel has imagery" if labels else why_no_labels(site.unit)
                notes.append(f"{site.unit.title} is not measured: {cause}")
    for path in {folder / name for name in names_under(folder) if name.endswith(".npz")} - wanted:
        path.unlink()
    if not tested:
        raise InputError(f"[experiment]: there is nothing to test on; {notes[0]}")
    return tested, notes


def _season_effects(scores: Sequence[Score], pairs: Mapping[str, str]) -> Iterator[SeasonEffect]:
    overall = {(s.model, s.site, s.year): s.accuracy["overall"] for s in scores if s.accuracy}
    for (model, site, year), after in overall.items():
        if site in pairs and (before := overall.get((model, pairs[site], year))) is not None:
            yield SeasonEffect(model, year, pairs[site], site, before, after)


def _write_tables(
    folder: AnyPath, scores: Sequence[Score], seasons: Sequence[SeasonEffect]
) -> list[str]:
    import pandas as pd

    from cropcube.tables.write import write_table

    def row(score: Score) -> Json:
        found = score.accuracy or {"classes": {}}
        cells = {name: found.get(name, np.nan) for name in ("pixels", "overall", "kappa")}
        for name, figures in found["classes"].items():
            cells |= {f"{name} {key}": value for key, value in figures.items()}
        return {"model": score.model, "site": score.site, "year": score.year, **cells}

    frames = {"accuracy.csv": pd.DataFrame(map(row, scores))}
    (folder / "seasons.csv").unlink(missing_ok=True)
    if seasons:
        frames["seasons.csv"] = pd.DataFrame(map(asdict, seasons))
    for name, frame in frames.items():
        write_table(folder / name, frame)
    return list(frames)
