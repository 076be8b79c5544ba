"""The accuracy of `cropcube predict` on a table that has labels."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.learning.left_out import is_learnt
from cropcube.reading.field_data import LABEL, YEAR, places_in
from cropcube.results.models import TableResult
from cropcube.tables.read import Table
from cropcube_models.accuracy import Accuracy, confusion
from cropcube_models.class_names import classes_of
from cropcube_models.errors import ModelError
from cropcube_models.spec import ModelSpec


def scored(
    result: TableResult, table: Table, mapped: NDArray[np.uint8], spec: ModelSpec, year: int | None
) -> TableResult:
    """Leaves out the rows that were learnt from. Unreadable labels cost only the accuracy."""
    if (column := table.find(*LABEL)) is None:
        return result
    try:
        reference = classes_of(table.text(column), spec.classes) * (mapped > 0)
    except ModelError as error:
        return replace(result, notes=[f"no accuracy from the column {column}: {error}".rstrip(".")])
    is_seen, is_placed = _seen(table, spec, year)
    names, notes = spec.classes.names, []
    matrix = confusion(reference * ~is_seen, mapped, len(names))
    if left_out := int(np.count_nonzero(reference * is_seen)):
        notes.append(
            f"{left_out:,} rows on training ground are left out; if they are of another year, give "
            "--year to train and to predict"
        )
    if unplaced := np.count_nonzero(reference * ~is_placed):
        notes.append(
            f"any of {unplaced:,} rows that were learnt from count too; to tell, both tables need "
            "lon and lat, and in China a datum column"
        )
    accuracy = Accuracy.from_confusion(matrix, names).to_json() if matrix.any() else None
    return replace(result, accuracy=accuracy, training_rows=left_out, notes=notes)


def _seen(
    table: Table, spec: ModelSpec, year: int | None
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether each row was learnt from, and whether that can be known."""
    count = len(table.frame)
    if any("crs" in entry for entry in spec.provenance.get("seen", ())):
        with suppress(InputError):
            places, is_placed = places_in(table, None, None)
            column = table.find(*YEAR)
            years = table.numbers([column])[:, 0] if column else np.full(count, np.nan)
            years = np.where(np.isnan(years), year or np.nan, years)
            return is_learnt(spec, places, years), is_placed
    return np.zeros(count, bool), np.zeros(count, bool)
