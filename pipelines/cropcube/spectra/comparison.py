"""`cropcube spectra compare`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from cropcube.errors import InputError, as_input_error
from cropcube.progress import track
from cropcube.spectra.labelled import Labelled, labelled, names_of
from cropcube.spectra.reading.sources import Source, read
from cropcube.spectra.results import Compared
from cropcube_models.spectra import preprocess as preprocessing
from cropcube_models.spectra.axis import Ranges
from cropcube_models.spectra.methods import METHODS, settings_of
from cropcube_models.spectra.search import Search
from cropcube_models.spectra.splits import Mask, held_for_test


@as_input_error()
def compare(
    table: Source,
    label: str | None = None,
    *,
    methods: str | Sequence[str] = (*METHODS, "auto"),
    preprocess: str | Sequence[str] = tuple(preprocessing.PREPROCESSINGS),
    splits: int = 1,
    search: int = 0,
    group: str | None = None,
    average: str | int | None = None,
    drop: str | Ranges = "water",
    seed: int = 0,
    units: str = "auto",
    prefix: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Compared:
    """Each method's accuracy with each preprocessing, on stratified 70:30 splits.

    Settings are chosen inside the training part. The method "auto" is what `train` would choose.
    """
    methods, preprocess = names_of(methods), names_of(preprocess)
    if splits < 1 or not methods or not preprocess:
        raise InputError("there is nothing to compare; give a split, a method and a preprocessing")
    for name in preprocess:
        preprocessing.check_preprocessing(name)
    spectra = read(table, units=units, prefix=prefix, sheet=sheet, encoding=encoding)
    data = labelled(spectra, Path(table), label, group, average, drop)
    named = [
        name for name in methods if name != "auto" and settings_of(name, len(data.wavelengths))
    ]
    cells = list(product(named, preprocess)) + [("auto", "auto")] * ("auto" in methods)
    if not cells:
        raise InputError(f"{table} has too few bands for the CNN; choose another method")
    found, choices = defaultdict(list), []
    with track("Comparing") as update:
        for done, (split, (method, name)) in enumerate(product(range(splits), cells)):
            update(done, splits * len(cells), f"{method} on {name}")
            held = held_for_test(data.labels, data.groups, seed + split)
            accuracy, choice = _tested(data, held, method, name, search, seed)
            found[method, name].append(accuracy)
            choices += [choice] * (method == "auto")
        update(done + 1, done + 1, "")
    means = {cell: float(np.mean(accuracies)) for cell, accuracies in found.items()}
    by_method = {method: {name: means[method, name] for name in preprocess} for method in named}
    return Compared(data.summary, splits, by_method, means.get(("auto", "auto")), tuple(choices))


def _tested(
    data: Labelled, held: Mask, method: str, name: str, search: int, seed: int
) -> tuple[float, str]:
    seen, labels = np.unique(data.labels[~held], return_inverse=True)
    if len(seen) < 2:
        raise InputError("a split leaves one class to train on; give each class several groups")
    groups = None if data.groups is None else data.groups[~held]
    race = Search(data.values[~held], labels, data.nanometres, groups, seed)
    settings = [] if method == "auto" else settings_of(method, len(data.wavelengths), search, seed)
    if len(settings) != 1:
        best = race.choose(method, [name], search)
        method, name, settings = best.method, best.preprocessing, [best.setting]
    scorer = race.fit(method, name, settings[0])
    scores = scorer(preprocessing.preprocess(name, data.values[held], data.nanometres))
    return float(np.mean(seen[scores.argmax(axis=1)] == data.labels[held])), f"{method} on {name}"
