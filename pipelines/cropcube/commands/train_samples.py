"""`cropcube train --samples`: a per-pixel model from tables of labelled points."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from cropcube.errors import InputError, as_input_error
from cropcube.learning.seen import seen_at
from cropcube.learning.training import SampleTraining
from cropcube.reading.field_data import LABEL, read_field_data
from cropcube.reading.field_options import FieldOptions
from cropcube.reading.samples import Samples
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
) -> SampleTraining:
    """With no `scheme`, the classes are the labels found."""
    if settings.arch not in (None, "pixel", "temporal") or settings.preset:
        raise InputError(
            "samples have no neighbours, so they train the pixel network; name no other"
        )
    inputs = read_spec(base).inputs if base else tables[0].inputs
    tables = [each.matched(inputs) for each in tables]
    names = [fields.label] if fields.label else LABEL
    labels = [each.table.text(each.table.require(*names)) for each in tables]
    scheme = scheme or scheme_of_labels(np.concatenate(labels))
    sets, seen = [], []
    for each, texts in zip(tables, labels, strict=True):
        with as_input_error(f"{each.table.path}: "):
            sets.append(Points(each.series, classes_of(texts, scheme)))
        if not len(sets[-1].usable()):
            raise InputError(f"no row of {each.table.path} has both a label and a clear period")
        if fields.crs or each.table.find("lon", "longitude", "lng", "经度"):
            seen += seen_at(read_field_data(each.table.path, **asdict(fields)).geometries, year)
    return SampleTraining(folder, settings, base, sets, inputs, scheme, seen)
