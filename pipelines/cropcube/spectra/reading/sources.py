"""A file or a folder to spectra."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.spectra.reading import exports
from cropcube.spectra.reading.asd import read_asd
from cropcube.spectra.reading.envi import read_envi
from cropcube.spectra.reading.layouts import spectra_of
from cropcube.spectra.reading.spectra import NoSampleError, Spectra
from cropcube.spectra.reading.units import COUNTS, check_units, check_wavelengths, settled
from cropcube.tables import SUFFIXES
from cropcube.tables.formats import check_size
from cropcube.tables.read import read_table
from cropcube_models.spectra.axis import WATER, Floats, is_too_coarse, outside, resample

Source = str | Path

_SCANS = {".asd": read_asd, ".sig": exports.read_svc, ".sed": exports.read_sed}
_KNOWN = {*_SCANS, ".sli", *SUFFIXES}
_COUNTER = r"(?i)[-_. ]?\d{1,5}(\.asd.*|\.sig|\.sed)?$|\.\d{3}$"  # ends the name of a reading
_WHITE = 0.03  # a panel measured against itself is this close to 1


def read(
    source: Source,
    *,
    units: str = "auto",
    prefix: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Spectra:
    """Read a table, an instrument's file, or every such file under a folder. Raises InputError.

    A folder's spectra get the columns `file`, `folder` (the first below it), `subfolder` (the
    whole path) and `sample` (the file without its counter).
    """
    check_units(units)
    root = Path(source)
    if not root.exists():
        raise InputError(f"{root} does not exist; check the path")
    if not root.is_dir():
        spectra = _file(root, units, prefix, sheet, encoding)
        if _suffix(root) in _SCANS:
            return _placed(spectra, PurePosixPath(root.name))
        is_by_name = list(spectra.columns) == ["name"]
        return _placed(spectra, None) if is_by_name else spectra
    parts, passed = {}, []
    for path in files_under(root):
        try:
            spectra = _file(path, units, prefix, sheet, encoding)
        except NoSampleError:
            passed.append(path.name)
        else:
            parts[path] = _placed(spectra, PurePosixPath(path.relative_to(root).as_posix()))
    if not parts:
        raise InputError(f"{root} holds no spectra in files that end in {' '.join(sorted(_KNOWN))}")
    spectra = _joined(parts)
    listed = ", ".join(passed[:5]) + (", ..." if passed[5:] else "")
    note = f"{len(passed)} file(s) with a white reference or no spectra are left out: {listed}"
    return spectra.noting(note) if passed else spectra


def files_under(root: Path) -> list[Path]:
    """In the order of a file manager, where 9 comes before 10."""
    paths = (
        path
        for path in root.rglob("*")
        if _suffix(path) in _KNOWN
        and not any(part.startswith((".", "~$")) for part in path.relative_to(root).parts)
        and path.is_file()
    )
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _suffix(path: Path) -> str:
    """Older ASD software numbers its files .000, .001 and so on."""
    return ".asd" if re.fullmatch(r"\.\d{3}", path.suffix) else path.suffix.lower()


def _file(path: Path, units: str, prefix: str | None, sheet: str | None, encoding: str) -> Spectra:
    check_size(path, path.stat().st_size)
    with path.open("rb") as file:
        is_viewspec = exports.VIEWSPEC_MARK in file.read(200)
    if reader := _SCANS.get(_suffix(path)):
        spectra = reader(path).spectra(path, units)
    elif _suffix(path) in (".sli", ".hdr"):
        spectra = read_envi(path)
    elif is_viewspec:
        spectra = exports.read_viewspec(path)
    else:
        spectra = spectra_of(read_table(path, encoding=encoding, sheet=sheet, repeats=True), prefix)
    check_wavelengths(spectra, path)
    spectra = settled(spectra, units, path)
    values = spectra.values[:, outside(spectra.wavelengths, WATER)]
    if len(values) == 1 and np.sum(np.abs(values - 1) < _WHITE) > 0.8 * values.size:
        raise NoSampleError(f"{path} is flat at 100%, so it is a white reference; leave it out")
    return spectra


def _placed(spectra: Spectra, path: PurePosixPath | None) -> Spectra:
    """Add the columns that names give. A table's own columns go first."""
    columns, place = spectra.columns, {}
    if path is not None:
        parents = path.parts[:-1]
        place = {"file": str(path), "folder": "".join(parents[:1]), "subfolder": "/".join(parents)}
    own = "" if path is None else path.name if path.suffix[1:].isdigit() else path.stem
    names = columns["name"] if "name" in columns else [own] * len(columns)
    start = f"{place['subfolder']}/" if place.get("subfolder") else ""
    samples = [start + (re.sub(_COUNTER, "", name, count=1) or name) for name in names]
    added = {
        name: cells for name, cells in {**place, "sample": samples}.items() if name not in columns
    }
    return replace(spectra, columns=columns.assign(**added))


def _joined(parts: dict[Path, Spectra]) -> Spectra:
    """On the wavelengths that most files have."""
    kinds = {(part.units == COUNTS, part.is_numbered): path for path, part in parts.items()}
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise InputError(
            f"{first} and {second} cannot be used together, since only one has reflectance by "
            "wavelength; export both as that"
        )
    axes = Counter(part.wavelengths.tobytes() for part in parts.values())
    wavelengths: Floats = np.frombuffer(axes.most_common(1)[0][0]).copy()
    for path, part in parts.items():
        if is_too_coarse(part.wavelengths, wavelengths):
            raise InputError(f"{path} has much broader bands than the other files; move it out")
    listed = list(parts.values())
    values = [
        part.values
        if np.array_equal(part.wavelengths, wavelengths)
        else resample(part.values, part.wavelengths, wavelengths)
        for part in listed
    ]
    notes = list(dict.fromkeys(note for part in listed for note in part.notes))
    if len(axes) > 1:
        notes.append("Files on other wavelengths are resampled to those of the majority.")
    is_uniform = len({part.units for part in listed}) == 1
    return Spectra(
        wavelengths,
        np.vstack(values),
        pd.concat([part.columns for part in listed], ignore_index=True).fillna(""),
        listed[0].units if is_uniform else "fraction",
        not is_uniform or all(part.is_stated for part in listed),
        listed[0].is_numbered,
        tuple(notes),
    )
