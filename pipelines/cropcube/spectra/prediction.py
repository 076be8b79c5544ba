"""`cropcube spectra predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cropcube.errors import InputError, as_input_error
from cropcube.spectra.outputs import check_table
from cropcube.spectra.reading.readings import averaged
from cropcube.spectra.reading.sources import Source, read
from cropcube.spectra.reading.spectra import Spectra
from cropcube.spectra.reading.spelling import plain
from cropcube.spectra.reading.units import COUNTS, FULL_SCALE, describe, level
from cropcube.spectra.results import Predicted, summary_of
from cropcube.spectra.scoring import accuracy_of
from cropcube.tables.read import Table
from cropcube.tables.write import write_table
from cropcube_models.spectra.axis import is_too_coarse, resample, segments, spacing
from cropcube_models.spectra.model import SpectraModel
from cropcube_models.spectra.scorer import Labels

_COLUMNS = ("predicted", "confidence", "unusual")
_LIKE = 4  # times brighter or darker than the training spectra


@as_input_error()
def predict(
    model: Source,
    input: Source,
    output: Source,
    *,
    average: str | int | None = None,
    units: str = "auto",
    prefix: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> Predicted:
    """Write the input's other columns, then `predicted`, `confidence` and `unusual`, in its order.

    A spectrum that lacks some of the model's wavelengths keeps its row, with those cells empty.
    """
    path, output = Path(input), Path(output)
    check_table(output, path, overwrite, *_COLUMNS)
    trained = SpectraModel.read(Path(model))
    given = read(path, units=units, prefix=prefix, sheet=sheet, encoding=encoding)
    given = averaged(given, average, path, trained.label)
    spectra = _in_units(_on_wavelengths(given, trained, path), trained, path)

    is_whole = np.asarray(np.isfinite(spectra.values).all(axis=1) & spectra.values.any(axis=1))
    values = spectra.values[is_whole]
    probabilities = trained.probabilities(values)
    best, is_unusual = probabilities.argmax(axis=1), trained.envelope.excludes(values)
    found = np.array(trained.classes)[best], probabilities.max(axis=1).round(4), is_unusual
    known = spectra.columns.rename(columns={name: f"{name} (input)" for name in _COLUMNS})
    if known.columns.empty:
        known["spectrum"] = np.arange(1, len(known) + 1)
    added = pd.DataFrame(dict(zip(_COLUMNS, found, strict=True)), known.index[is_whole])
    write_table(output, known.join(added.astype({"unusual": "boolean"})))

    if lacking := np.sum(~is_whole):
        spectra = spectra.noting(f"{lacking:,} spectra lack bands, so they have no prediction.")
    counts = np.bincount(best, minlength=len(trained.classes)).tolist()
    return Predicted(
        output,
        summary_of(spectra, len(is_whole), given.wavelengths),
        dict(zip(trained.classes, counts, strict=True)),
        int(is_unusual.sum()),
        _against_labels(Table(path, known[is_whole]), best, trained),
    )


def _on_wavelengths(spectra: Spectra, model: SpectraModel, path: Path) -> Spectra:
    wanted, given = model.wavelengths, spectra.wavelengths
    is_exact = np.isin(wanted, given).all()
    if spectra.is_numbered != model.is_numbered or (model.is_numbered and not is_exact):
        unit = ("nm", "by band number")
        raise InputError(
            f"{path} runs from {given[0]:g} to {given[-1]:g} {unit[spectra.is_numbered]} and the "
            f"model from {wanted[0]:g} to {wanted[-1]:g} {unit[model.is_numbered]}; "
            "name the bands as in training"
        )
    if is_too_coarse(given, wanted):
        raise InputError(
            f"{path} has a band every {spacing(given):.3g} nm, too coarse for a model with one "
            f"every {spacing(wanted):.3g} nm; train on spectra of that instrument"
        )
    values = resample(spectra.values, given, wanted)
    is_missing = np.isnan(values)
    if (is_missing.any(axis=1) | ~values.any(axis=1)).all():
        lacking = wanted[is_missing[is_missing.sum(axis=1).argmin()]]
        runs = segments(lacking, spacing(wanted)) if len(lacking) else []
        listed = ",".join(f"{lacking[run][0]:g}-{lacking[run][-1]:g}" for run in runs[:6])
        raise InputError(
            f"{path} does not cover the model's {listed} nm; train again and drop water,{listed}"
        )
    spectra = replace(spectra, wavelengths=wanted, values=values)
    if spacing(given) > 3 * spacing(wanted):
        return spectra.noting(
            "Resampled to the model's finer wavelengths, which costs accuracy: it is better to "
            "train on spectra of this instrument."
        )
    return spectra if is_exact else spectra.noting("Resampled to the model's wavelengths.")


def _in_units(spectra: Spectra, model: SpectraModel, path: Path) -> Spectra:
    ratio = level(spectra.wavelengths, spectra.values) / model.level
    # Units are guessed by size, so a few dim rows of the training table could be guessed otherwise.
    as_trained = FULL_SCALE[spectra.units] / FULL_SCALE[model.units]
    if not spectra.is_stated and 1 / _LIKE < ratio * as_trained < _LIKE:
        return replace(spectra, values=spectra.values * as_trained, units=model.units)
    if (spectra.units == COUNTS) != (model.units == COUNTS):
        raise InputError(
            f"{path} holds {describe(spectra.units)}, but the model was trained on "
            f"{describe(model.units)}; convert it, or name its units if this is a wrong guess"
        )
    if not spectra.is_stated and not 1 / _LIKE < ratio < _LIKE:
        raise InputError(
            f"read as {spectra.units}, {path} is {ratio:.2g} times as bright as the training "
            f"spectra; check its scale, and name its units: {', '.join(FULL_SCALE)}"
        )
    return spectra


def _against_labels(table: Table, best: Labels, model: SpectraModel) -> dict[str, Any] | None:
    if (column := table.find(model.label)) is None:
        return None
    numbers = {plain(name): n for n, name in enumerate(model.classes)}
    reference = np.array([numbers.get(plain(name), -1) for name in table.text(column).tolist()])
    return accuracy_of(reference, best, model.classes) if (reference >= 0).any() else None
