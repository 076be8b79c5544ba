"""`cropcube spectra bands`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from cropcube.errors import InputError, as_input_error
from cropcube.progress import track
from cropcube.spectra.labelled import Labelled, labelled, names_of
from cropcube.spectra.outputs import check_plot, check_table
from cropcube.spectra.reading.sources import Source, read
from cropcube.spectra.results import Selected, SensorAccuracy, StableBand
from cropcube.spectra.sensors import SensorBand, sensor_bands
from cropcube.tables.write import write_table
from cropcube_models.spectra.axis import Ranges
from cropcube_models.spectra.bands import Band, select_bands
from cropcube_models.spectra.preprocess import PUBLISHED, check_preprocessing
from cropcube_models.spectra.search import Search
from cropcube_models.spectra.stability import PERMUTATIONS, SUBSAMPLES

Sensors = dict[str, list[SensorBand]]

_COLUMNS = ("preprocessing", "start", "end", "centre", "score", "feature")


@as_input_error()
def bands(
    table: Source,
    label: str | None = None,
    *,
    preprocess: str | Sequence[str] = PUBLISHED,
    out: Source | None = None,
    plot: Source | None = None,
    sensors: bool = True,
    published: bool = False,
    subsamples: int = SUBSAMPLES,
    permutations: int = PERMUTATIONS,
    group: str | None = None,
    average: str | int | None = None,
    drop: str | Ranges = "water",
    seed: int = 0,
    units: str = "auto",
    prefix: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> Selected:
    """The stable bands under each preprocessing, and the accuracy left to each satellite sensor.

    `out` takes the bands as a table, and `plot` the figure.
    """
    path, preprocess = Path(table), names_of(preprocess)
    out, plot = (None if name is None else Path(name) for name in (out, plot))
    if out:
        check_table(out, path, overwrite, *_COLUMNS)
    if plot:
        check_plot(plot, path, overwrite)
    for name in preprocess or [""]:
        check_preprocessing(name)
    known = sensor_bands() if sensors else {}
    spectra = read(path, units=units, prefix=prefix, sheet=sheet, encoding=encoding)
    if spectra.is_numbered:
        raise InputError(f"the bands of {path} are numbered; name each by its wavelength")
    data = labelled(spectra, path, label, group, average, drop)
    found = {}
    with track("Selecting bands") as update:
        for done, name in enumerate(preprocess):
            update(done, len(preprocess), name)
            found[name] = select_bands(
                data.values, data.labels, data.wavelengths, name, groups=data.groups,
                published=published, subsamples=subsamples, permutations=permutations, seed=seed,
            )  # fmt: skip
        update(len(preprocess), len(preprocess), "")
    stable = tuple(_placed(name, band, known) for name in found for band in found[name].bands)
    accuracies = _sensor_accuracies(data, known, seed) if sensors else ()
    if out:
        rows = [
            asdict(band) | {sensor: " ".join(names) for sensor, names in band.sensors.items()}
            for band in stable
        ]
        write_table(out, pd.DataFrame(rows, columns=[*_COLUMNS, *known]))
    if plot:
        from cropcube.spectra.figure import draw

        draw(plot, data, found)
    thresholds = {name: selection.threshold for name, selection in found.items()}
    chance = {name: selection.chance for name, selection in found.items()}
    return Selected(data.summary, stable, thresholds, chance, accuracies, out, plot)


def _placed(preprocessing: str, band: Band, sensors: Sensors) -> StableBand:
    covering = {
        sensor: [each.name for each in listed if each.overlaps(band.start, band.end)]
        for sensor, listed in sensors.items()
    }
    return StableBand(preprocessing, **asdict(band), sensors=covering)


def _sensor_accuracies(data: Labelled, sensors: Sensors, seed: int) -> tuple[SensorAccuracy, ...]:
    """The whole spectrum first. All go through the same folds."""
    with track("Reducing to sensors") as update:
        best = Search(
            data.values, data.labels, data.wavelengths, data.groups, seed, update
        ).choose()
        results = [SensorAccuracy("whole spectrum", (), (), best.method, best.accuracy)]
        for sensor, listed in sensors.items():
            weights = {band.name: band.weights(data.wavelengths) for band in listed}
            used = {name: column for name, column in weights.items() if column is not None}
            missing = tuple(name for name in weights if name not in used)
            if not used:
                results.append(SensorAccuracy(sensor, (), missing, None, None))
                continue
            reduced = data.values @ np.column_stack(list(used.values()))
            race = Search(reduced, data.labels, None, data.groups, seed, update)
            best = race.choose(preprocessings=["none", "log"])
            results.append(SensorAccuracy(sensor, tuple(used), missing, best.method, best.accuracy))
    return tuple(results)
