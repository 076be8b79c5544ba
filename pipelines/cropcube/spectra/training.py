"""`cropcube spectra train`."""

from pathlib import Path

from cropcube.errors import as_input_error
from cropcube.progress import track
from cropcube.spectra.labelled import labelled
from cropcube.spectra.outputs import check_model_folder
from cropcube.spectra.reading.sources import Source, read
from cropcube.spectra.reading.units import level
from cropcube.spectra.results import Candidate, Trained
from cropcube.spectra.scoring import accuracy_of
from cropcube_catalog.paths import replace_folder, scratch
from cropcube_models.spectra.axis import Ranges
from cropcube_models.spectra.model import Envelope, SpectraModel
from cropcube_models.spectra.search import Search, Trial


@as_input_error()
def train(
    table: Source,
    label: str | None = None,
    *,
    out: Source,
    method: str = "auto",
    preprocess: str = "auto",
    search: int = 0,
    group: str | None = None,
    average: str | int | None = None,
    drop: str | Ranges = "water",
    seed: int = 0,
    units: str = "auto",
    prefix: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Trained:
    """Choose a classifier by cross-validation, train it on all spectra and write it to `out`.

    `table` is anything that `read` takes. `search` adds so many random CNNs to the candidates.
    """
    out = Path(out)
    check_model_folder(out)
    spectra = read(table, units=units, prefix=prefix, sheet=sheet, encoding=encoding)
    data = labelled(spectra, Path(table), label, group, average, drop)
    with track("Training") as update:
        race = Search(data.values, data.labels, data.nanometres, data.groups, seed, update)
        best = race.choose(method, [preprocess], search)
        scorer = race.fit(best.method, best.preprocessing, best.setting)
    model = SpectraModel(
        data.label, data.classes, best.method, best.preprocessing, best.setting, best.sharpness,
        data.wavelengths, spectra.is_numbered, data.dropped, spectra.units,
        level(data.wavelengths, data.values), scorer, Envelope.of(data.values, data.labels),
    )  # fmt: skip
    with scratch(out.resolve()) as folder:
        model.write(folder / "model")
        replace_folder(folder / "model", out.resolve())
    validation = accuracy_of(best.reference, best.predicted, data.classes)
    candidates = tuple(map(_candidate, race.trials))
    return Trained(out, data.summary, data.classes, _candidate(best), candidates, validation)


def _candidate(trial: Trial) -> Candidate:
    figures = trial.accuracy, trial.loss, len(trial.losses)
    return Candidate(trial.method, trial.preprocessing, dict(trial.setting), *figures)
