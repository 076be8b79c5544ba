"""`cropcube train --samples`: a per-pixel model from tables of labelled points."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cropcube.errors import InputError, as_input_error
from cropcube.learning.seen import seen_at
from cropcube.learning.training import SampleTraining
from cropcube.progress import say
from cropcube.reading.field_data import LABEL, YEAR, Shapes, places_in
from cropcube.reading.field_options import FieldOptions
from cropcube.reading.samples import Samples
from cropcube.tables.read import Table
from cropcube_models.class_names import classes_of
from cropcube_models.classes import ClassScheme
from cropcube_models.label_scheme import scheme_of_labels
from cropcube_models.spec import read_spec
from cropcube_models.training.points import Points
from cropcube_models.training.settings import TrainSettings


def sample_training(
    tables: Sequence[Samples],
    folder: Path,
    scheme: ClassScheme | None,
    settings: TrainSettings,
    base: Path | None,
    fields: FieldOptions,
    year: int | None,
    exact_places: bool,
) -> SampleTraining:
    """With no `scheme`, the classes are the labels found."""
    if settings.arch not in (None, "pixel", "temporal") or settings.preset:
        raise InputError(
            "samples have no neighbours, so they train the pixel network; name no other"
        )
    inputs = read_spec(base).inputs if base else tables[0].inputs
    names = [fields.label] if fields.label else LABEL
    labels = [each.table.text(each.table.require(*names)) for each in tables]
    scheme = scheme or scheme_of_labels(np.concatenate(labels))
    sets, found = [], []
    for each, texts in zip(tables, labels, strict=True):
        with as_input_error(f"{each.table.path}: "):
            classes = classes_of(texts, scheme)
        sets.append(Points(each.series(inputs), classes))
        if not len(sets[-1].usable()):
            raise InputError(f"no row of {each.table.path} has both a label and a clear period")
        found += _places(each.table, classes > 0, fields, year)
    places = [entry for each in found for entry in seen_at(*each, exact=True)]
    cells = (entry for each in found for entry in seen_at(*each, exact=False))
    seen = places if exact_places else list(cells)
    return SampleTraining(
        folder, settings, base, sets, inputs, scheme, seen, places, exact_places=exact_places
    )


def _places(
    table: Table, is_learnt: NDArray[np.bool_], fields: FieldOptions, year: int | None
) -> list[tuple[Shapes, int | None]]:
    """Where the labelled rows are, by year. A row's own year comes before `year`."""
    places, is_placed = places_in(table, fields.crs, fields.datum)
    if unplaced := np.count_nonzero(is_learnt & ~is_placed):
        say(
            f"{table.path.name}: {unplaced:,} labelled rows have no lon and lat, nor x and y with "
            "--crs, so `assess` cannot leave them out"
        )
    years = table.text(column) if (column := table.find(*YEAR)) else np.full(len(places), "")
    return [
        (places[is_learnt & is_placed & (years == text)], int(text) if text.isdecimal() else year)
        for text in np.unique(years).tolist()
    ]
