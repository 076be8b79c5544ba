"""Spectra with classes, ready to learn from."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.spectra.reading.readings import averaged
from cropcube.spectra.reading.spectra import Spectra
from cropcube.spectra.reading.spelling import plain
from cropcube.spectra.results import Summary, summary_of
from cropcube.tables.read import Table
from cropcube_models.spectra.axis import WATER, Floats, Ranges, outside, resample
from cropcube_models.spectra.scorer import Labels
from cropcube_models.spectra.splits import Groups

MOST_CLASSES = 200
_UNLABELLED = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL")
_SAMPLE_COLUMNS = ("plant", "plant_id", "sample", "sample_id")
_MOST_READINGS = 30  # of one sample; a name that more share is that of a day or a site
_MOST_MISSING = 0.1  # of the spectra, beyond which a band is given up to keep them


@dataclass(frozen=True, eq=False)
class Labelled:
    values: Floats  # no NaN, and no dropped range
    wavelengths: Floats
    labels: Labels
    label: str
    classes: tuple[str, ...]
    groups: Groups
    dropped: tuple[tuple[float, float], ...]
    summary: Summary

    @property
    def nanometres(self) -> Floats | None:
        return None if self.summary.is_numbered else self.wavelengths


def names_of(given: str | Sequence[str]) -> list[str]:
    """From a list, or text with commas."""
    names = given.split(",") if isinstance(given, str) else given
    return list(dict.fromkeys(name.strip() for name in names))


def ranges_of(drop: str | Ranges) -> tuple[tuple[float, float], ...]:
    """From pairs, or text such as "water,350-400" or "none"."""
    if not isinstance(drop, str):
        return tuple((float(low), float(high)) for low, high in drop)
    ranges: list[tuple[float, float]] = []
    for part in drop.lower().replace(" ", "").split(","):
        ends = re.fullmatch(r"(\d+\.?\d*)-(\d+\.?\d*)(nm)?", part)
        if ends and float(ends[1]) <= float(ends[2]):
            ranges.append((float(ends[1]), float(ends[2])))
        elif part == "water":
            ranges += WATER
        elif part != "none":
            raise InputError(f"cannot drop {part!r}; give water, none or ranges in nm, as 350-400")
    return tuple(ranges)


def labelled(
    spectra: Spectra,
    path: Path,
    label: str | None,
    group: str | None,
    average: str | int | None,
    drop: str | Ranges,
) -> Labelled:
    """Without a `label`, a folder's first level gives the classes. Raises InputError."""
    if label is None and not path.is_dir():
        listed = ", ".join(spectra.columns.columns[:20]) or "none but bands"
        raise InputError(f"name the label column of {path}; it has {listed}")
    label = Table(path, spectra.columns).require(label or "folder")
    spectra = averaged(spectra, average, path, label, group)
    table, notes = Table(path, spectra.columns), []
    names = table.text(label)
    is_named = ~np.isin(names, _UNLABELLED)
    if not is_named.any():
        raise InputError(
            f"no spectrum of {path} has a {label}; fill in that column, or give each class a folder"
        )
    if not is_named.all():
        notes.append(f"{np.sum(~is_named):,} spectra without a {label} are left out.")

    dropped = tuple(ends for ends in ranges_of(drop) if not (spectra.is_numbered and ends in WATER))
    kept = outside(spectra.wavelengths, dropped)
    wavelengths, values = spectra.wavelengths[kept], spectra.values[is_named][:, kept]
    is_filled = np.isfinite(values).any(axis=0)
    if is_filled.sum() < 3:
        raise InputError(f"fewer than 3 bands of {path} have values and are not dropped; drop less")
    values = resample(values, wavelengths, wavelengths[is_filled])
    is_missing = np.isnan(values)
    is_usual = is_missing[~is_missing.all(axis=1)].mean(axis=0) <= _MOST_MISSING
    is_whole = ~is_missing[:, is_usual].any(axis=1)
    if is_usual.sum() < 3 or not is_whole.any():
        raise InputError(f"the spectra of {path} have no bands in common; fill in the empty cells")
    if lost := len(wavelengths) - is_usual.sum():
        notes.append(f"{lost:,} bands that many spectra lack are left out.")
    if not is_whole.all():
        notes.append(f"{np.sum(~is_whole):,} spectra with missing bands are left out.")
    wavelengths, values = wavelengths[is_filled][is_usual], values[is_whole][:, is_usual]

    rows = np.flatnonzero(is_named)[is_whole]
    classes, labels = np.unique(_one_spelling(names[rows], notes), return_inverse=True)
    if not 2 <= len(classes) <= min(MOST_CLASSES, len(labels) // 2):
        raise InputError(
            f"{label} has {len(classes):,} class(es) in the {len(labels):,} spectra of {path}; "
            f"name a column of 2 to {MOST_CLASSES} classes with several spectra in each"
        )
    groups = None
    if group is None:
        groups = _repeats(table, rows, labels, notes)
    elif group != "none":
        groups = _groups(table, group, rows, labels)
    summary = summary_of(spectra, len(labels), wavelengths, notes)
    titles = tuple(classes.tolist())
    return Labelled(values, wavelengths, labels, label, titles, groups, dropped, summary)


def _groups(table: Table, column: str, rows: Labels, labels: Labels) -> NDArray[np.str_]:
    groups = table.text(table.require(column))[rows]
    if (is_empty := groups == "").any():
        raise InputError(
            f"spectrum {rows[is_empty.argmax()] + 1} of {table.path} has no {column}; fill it in"
        )
    if _groups_by_class(groups, labels).max() < 2:
        raise InputError(
            f"each class of {table.path} has one {column}, so none can be tested on another; "
            "group by a column that has several values in a class"
        )
    return groups


def _repeats(table: Table, rows: Labels, labels: Labels, notes: list[str]) -> Groups:
    """The plants or samples, if a column names them and they were read more than once."""
    for column in filter(None, map(table.find, _SAMPLE_COLUMNS)):
        names = table.text(column)[rows]
        groups = np.where(names == "", -1 - rows, np.unique(names, return_inverse=True)[1])
        counts = _groups_by_class(groups, labels)
        if np.median(counts) >= 2 and counts.sum() < len(rows) <= _MOST_READINGS * counts.sum():
            notes.append(
                f"Spectra of one {column} stay on one side of every split; "
                "set the group to none if they are independent."
            )
            return groups
    return None


def _groups_by_class(groups: NDArray[Any], labels: Labels) -> Labels:
    return np.array([len(np.unique(groups[labels == n])) for n in range(labels.max() + 1)])


def _one_spelling(names: NDArray[np.str_], notes: list[str]) -> NDArray[np.str_]:
    usual: dict[str, str] = {}
    spelt = {}
    for name, _ in Counter(names.tolist()).most_common():
        spelt[name] = usual.setdefault(plain(name), name)
        if spelt[name] != name:
            notes.append(f"The class {name!r} is counted as {spelt[name]!r}.")
    return np.array([spelt[name] for name in names.tolist()])
