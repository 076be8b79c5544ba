"""ASD FieldSpec binaries, versions 1 to 8.

From version 2 a file holds the target's counts even when its header says "reflectance", and
reflectance is their ratio to the white reference that follows them.
"""

import struct
from pathlib import Path

import numpy as np

from cropcube.errors import InputError
from cropcube.spectra.reading.scan import Scan

_HEADER = 484  # bytes
_KINDS = ("raw counts", "reflectance", "radiance", "unitless values", "irradiance")
_DTYPES = ("<f4", "<i4", "<f8")


def read_asd(path: Path) -> Scan:
    data = path.read_bytes()
    if data[:3] != b"ASD" and not (data[:2] == b"as" and data[2:3].isdigit()):
        raise InputError(f"{path} is not an ASD spectrum; export it from ViewSpec as text")
    try:
        kind, first, step, number_format, channels = struct.unpack_from("<B4xffB4xH", data, 186)
        dtype = np.dtype(_DTYPES[number_format])
        target = np.frombuffer(data, dtype, channels, _HEADER).astype(np.float64)
        if not (channels and 0 < first < 1e5 and 0 < step < 1e3):
            raise ValueError
        reference, end = None, _HEADER + channels * dtype.itemsize
        if data[:3] != b"ASD":
            # A flag, two dates, then the length of a description.
            is_taken, length = struct.unpack_from("<h16xH", data, end)
            if is_taken:
                reference = np.frombuffer(data, dtype, channels, end + 20 + length).astype(float)
    except (struct.error, ValueError, IndexError):
        raise InputError(f"{path} is cut short or damaged; copy it again") from None
    wavelengths = first + step * np.arange(channels, dtype=np.float64)
    if kind == 1 and data[:3] == b"ASD":
        return Scan(wavelengths, reflectance=target)
    holds = _KINDS[kind] if kind in (0, 2, 3, 4) else _KINDS[0]
    return Scan(wavelengths, target, reference, holds=holds)
