"""`cropcube predict` on a table: the same table, with a class for each row."""

from pathlib import Path

import numpy as np

from cropcube.commands.score_samples import scored
from cropcube.errors import InputError, as_input_error
from cropcube.learning import seasons
from cropcube.learning.probing import check_scale
from cropcube.reading.samples import Samples
from cropcube.results.models import TableResult
from cropcube.steps.mapping import Model
from cropcube.store.models import model_at
from cropcube.tables import TEXT
from cropcube.tables.read import read_table
from cropcube.tables.write import check_suffix, write_table
from cropcube_models.domain import season_of
from cropcube_models.inference.samples import predict_samples

PREDICTED, CONFIDENCE = "predicted", "predicted_confidence"
_PROBED = 100_000


def check_table_target(target: Path, overwrite: bool) -> None:
    check_suffix(target)
    if target.exists() and target.stat().st_size and not overwrite:
        try:
            is_ours = read_table(target).find(CONFIDENCE)
        except InputError:
            is_ours = None
        if not is_ours:
            raise InputError(f"{target} exists and holds no predictions; add --overwrite")


def predict_table(
    model: Model, samples: Samples, target: Path, align: str, year: int | None
) -> TableResult:
    """A row with no clear period gets no class. An aligned table is taken to have one season."""
    spec, table = model.spec, samples.table
    if table.find(PREDICTED) and not table.find(CONFIDENCE):
        raise InputError(f"{table.path} has a column {PREDICTED} of its own; rename it")
    series = samples.series(spec.inputs)
    probed = series[:: len(series) // _PROBED + 1]
    with as_input_error(f"{table.path}: "):
        check_scale(probed, spec.normalisation, guessed=False)
    positions, warnings = None, []
    if seasons.is_wanted(align, spec):
        found = season_of(probed, spec.inputs)
        positions = seasons.positions(spec, found, align) if found else None
        warnings = [] if found else [seasons.NO_SEASON]
    if spec.domain:
        warnings += spec.domain.departures(probed, spec.inputs, aligned=positions is not None)
    result = predict_samples(model_at(model.folder), series, positions)
    names = np.array([None, *spec.classes.names], object)
    frame = table.frame if target.suffix.lower() in TEXT else table.typed()
    write_table(
        target, frame.assign(**{PREDICTED: names[result.classes], CONFIDENCE: result.confidence})
    )
    counts = np.bincount(result.classes, minlength=len(names)).tolist()
    rows = dict(zip(spec.classes.names, counts[1:], strict=True))
    return scored(TableResult(target, rows, counts[0], warnings), table, result.classes, spec, year)
