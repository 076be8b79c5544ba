"""The text files of spectrometers: a header in the maker's own style, then columns of numbers."""

import re
import warnings
from pathlib import Path

import numpy as np

from cropcube.errors import InputError
from cropcube.spectra.reading.layouts import by_column
from cropcube.spectra.reading.scan import Scan
from cropcube.spectra.reading.spectra import Spectra
from cropcube_models.spectra.axis import Floats

VIEWSPEC_MARK = b"Text conversion of header file"


def read_svc(path: Path) -> Scan:
    """Spectra Vista .sig: wavelength, reference, target and percent."""
    _, body = _split(path, r"^data=.*\n", "a Spectra Vista")
    wavelengths, reference, target, percent = _columns(path, body, 4)
    return Scan(wavelengths, target, reference, percent / 100)


def read_sed(path: Path) -> Scan:
    """Spectral Evolution .sed, whose columns depend on the instrument's settings."""
    header, body = _split(path, r"^Data:\s*\n(.*)\n", "a Spectral Evolution")
    names = [name.strip().casefold() for name in header[1].strip().split("\t")]
    columns = dict(zip(names, _columns(path, body, len(names)), strict=True))

    def column(pattern: str) -> Floats | None:
        return next((values for name, values in columns.items() if re.search(pattern, name)), None)

    percent, wavelengths = column(r"^(reflect|tgt\./ref).*%"), column("^wvl")
    stated = re.search(r"^Channels:\s*(\d+)", header.string, re.MULTILINE)
    if wavelengths is None or (stated and int(stated[1]) != len(wavelengths)):
        raise InputError(f"{path} is cut short or damaged; copy it again")
    fractions = column(r"^reflect.*1[.,]0") if percent is None else percent / 100
    return Scan(wavelengths, column(r"\(target\)"), column(r"\(ref\.\)"), fractions)


def read_viewspec(path: Path) -> Spectra:
    """A ViewSpec export with its header block, which does not say what the numbers are."""
    header, body = _split(path, r"^Wavelength([\t;, ])(.*)\n", "a ViewSpec")
    names = [name.strip() for name in header[2].split(header[1]) if name.strip()]
    columns = _columns(path, body.replace(header[1], " "), 1 + len(names))
    return by_column(columns[0], columns[1:], names)


def _split(path: Path, marker: str, kind: str) -> tuple[re.Match[str], str]:
    # Comments come in any code page, and only ASCII matters here.
    text = path.read_text("utf-8", errors="replace")
    if not (match := re.search(marker, text, re.MULTILINE | re.IGNORECASE)):
        raise InputError(f"{path} is not {kind} file, or ends before its data; copy it again")
    return match, text[match.end() :]


def _columns(path: Path, body: str, count: int) -> Floats:
    try:
        with warnings.catch_warnings(action="ignore"):  # of an empty file
            columns = np.loadtxt(body.replace(",", ".").splitlines(), ndmin=2).T
        if len(columns) != count or columns.shape[1] < 3 or not (columns[0] > 0).all():
            raise ValueError
    except ValueError:
        raise InputError(
            f"the data in {path} are not {count} full columns of numbers; export it again"
        ) from None
    return columns
