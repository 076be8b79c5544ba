"""Spectra in a table: one to a row, one to a column, or one value to a row."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.spectra.reading.headers import band_families
from cropcube.spectra.reading.spectra import NoSampleError, Spectra
from cropcube.spectra.reading.spelling import plain
from cropcube.spectra.reading.units import COUNTS, nanometres
from cropcube.tables.read import Table
from cropcube_models.spectra.axis import Floats, ascending

_UNIT = r"[\W_]*(nm|[uµμ]m|microns?|(nano|micro)met(er|re)s?)?\W*"
_WAVELENGTH = re.compile(rf"(wave[ _]?lengths?|wave|wvl|wav|wl|lambda|λ|nm|波长){_UNIT}", re.I)
_VALUE = re.compile(
    r"(reflectance|refl?|rfl|values?|radiance|intensity|counts|dn|反射率)[\W_]*(pct|percent)?\W*",
    re.I,
)
# Radiance in watts is as small as reflectance, so only its name gives it away. "rad" may be a
# radish, except before a wavelength or as the suffix that ViewSpec gives a file.
_RAW = r"(ir)?radiance|dn|counts"
_RAW_BAND = re.compile(rf"({_RAW}|rad)[\W_]*\d", re.I)
_RAW_COLUMN = re.compile(rf"({_RAW})\W*|.*\.(rad|irr)", re.I)
_MOST_CELLS = 2**28


def spectra_of(table: Table, prefix: str | None = None) -> Spectra:
    """`prefix` picks the band columns where a table has several sets."""
    if table.frame.empty:
        raise NoSampleError(f"{table.path} has a header and no spectra; export it again")
    names = list(table.frame.columns)
    families = band_families(n for n in names if n.lower().startswith((prefix or "").lower()))
    axis = next(filter(_WAVELENGTH.fullmatch, names), None)
    if axis is None and (not families or len(families[0]) < 5):
        axis = table.find("band")
    if axis is None:
        return _wide(table, _bands(table, families, prefix))
    wavelengths = table.numbers([axis])[:, 0]
    if np.isnan(wavelengths).any():
        row = table.frame.index[np.isnan(wavelengths)][0]
        raise InputError(f"row {row} of {table.path} has no {axis}; fill it in or remove the row")
    names.remove(axis)
    named = list(filter(_VALUE.fullmatch, names))
    named = [name for name in named if name.casefold().startswith("refle")] or named
    # Reflectance, Reflectance (2) and so on are a spectrum each.
    is_alone = len(named) == 1 and not any(
        re.fullmatch(rf"{re.escape(named[0])}[\W_]*\d+\)?", name) for name in names
    )
    if is_alone or len(wavelengths) > 1.5 * len(np.unique(wavelengths)):
        value = named[0] if named else table.require("reflectance", "value")
        spectra = _long(table, wavelengths, value, [name for name in names if name != value])
        return replace(spectra, units=COUNTS) if _RAW_COLUMN.fullmatch(value) else spectra
    if not names:
        raise NoSampleError(f"{table.path} has wavelengths and no spectra; export it again")
    return by_column(wavelengths, table.numbers(names).T, names)


def by_column(wavelengths: Floats, values: Floats, names: list[str]) -> Spectra:
    """Spectra that each had a named column."""
    spectra = on_axis(wavelengths, values, pd.DataFrame({"name": names}))
    return replace(spectra, units=COUNTS) if any(map(_RAW_COLUMN.fullmatch, names)) else spectra


def on_axis(numbers: Floats, values: Floats, columns: pd.DataFrame) -> Spectra:
    """`numbers` are wavelengths in nm or µm, or band numbers, in any order."""
    wavelengths, is_numbered = nanometres(numbers)
    return Spectra(*ascending(wavelengths, values), columns, is_numbered=is_numbered)


def _texts(table: Table, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: table.text(name) for name in names}, range(len(table.frame)))


def _bands(table: Table, families: list[dict[str, float]], prefix: str | None) -> dict[str, float]:
    if not families:
        raise NoSampleError(
            f"{table.path} has no band columns; name them by wavelength, as in {prefix or ''}550, "
            "or give a column named wavelength"
        )
    bands, *others = families
    if others and len(others[0]) > max(10, len(bands) / 2) and prefix is None:
        raise InputError(
            f"{table.path} has two sets of bands, as in {next(iter(bands))} and "
            f"{next(iter(others[0]))}; pick one by its first letters with the prefix option"
        )
    # Overlapping detectors repeat a few wavelengths. Two dates, as d1_550 and d2_550, repeat all.
    if len(set(bands.values())) < 0.7 * len(bands):
        [(number, _)] = Counter(bands.values()).most_common(1)
        first, second, *_ = (name for name in bands if bands[name] == number)
        raise InputError(
            f"many columns of {table.path} end in the same number, as {first} and {second} do; "
            "name bands by wavelength, as in 550, or pick one set with the prefix option"
        )
    return bands


def _wide(table: Table, bands: dict[str, float]) -> Spectra:
    others = [name for name in table.frame.columns if name not in bands]
    values = np.ascontiguousarray(table.numbers(list(bands)))
    spectra = on_axis(np.array(list(bands.values())), values, _texts(table, others))
    return replace(spectra, units=COUNTS) if _RAW_BAND.match(next(iter(bands))) else spectra


def _long(table: Table, wavelengths: Floats, value: str, others: list[str]) -> Spectra:
    axis, first, channels = np.unique(wavelengths, return_index=True, return_inverse=True)
    rows = np.zeros(len(wavelengths), np.intp)
    keys = []
    for name in others:
        spelt, spellings = pd.factorize(table.text(name))
        meanings, distinct = pd.factorize(np.array([plain(text) for text in spellings]))
        codes = meanings[spelt]
        # A deviation or a band's width changes along a spectrum, so it cannot name one.
        changes = (
            len(distinct) > len(codes) / 3
            or (len(distinct) > 1 and (codes == codes[first][channels]).all())
            or len(distinct) > 20 * np.bincount(channels).max()
        )
        if not changes:
            keys.append(name)
            rows = pd.factorize(rows * len(distinct) + codes)[0]
    # Where whole spectra share all their names, each is a reading of its own.
    turns = pd.Series(rows).groupby(rows * len(axis) + channels).cumcount().to_numpy()
    if np.mean(turns > 0) > 0.1:
        rows = pd.factorize(rows * (turns.max() + 1) + turns)[0]
    if (cells := int(rows.max() + 1) * len(axis)) > min(_MOST_CELLS, 20 * len(rows)):
        raise InputError(
            f"the rows of {table.path} do not add up to spectra on shared wavelengths; keep only "
            f"the wavelength, {value} and the columns that name a spectrum"
        )
    if (is_stray := np.bincount(rows)[rows] < 3).any():
        raise InputError(
            f"row {table.frame.index[is_stray][0]} of {table.path} belongs to no spectrum; "
            f"check its {', '.join(keys) or 'wavelength'}"
        )
    places, values = rows * len(axis) + channels, table.numbers([value])[:, 0]
    with np.errstate(invalid="ignore"):
        means = np.bincount(places, values, cells) / np.bincount(places, minlength=cells)
    starts = np.unique(rows, return_index=True)[1]
    heads = Table(table.path, table.frame.iloc[starts])
    return on_axis(axis, means.reshape(-1, len(axis)), _texts(heads, keys))
