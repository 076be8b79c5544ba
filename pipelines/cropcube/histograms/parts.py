"""Each tile's counts in a file. They add up, and a tile is done when its file is there."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.histograms.bins import Counts
from cropcube.histograms.masks import STATES
from cropcube.space.windows import Window
from cropcube_catalog.paths import AnyPath, for_each, names_under, replacing, write_bytes

FOLDER = "histogram-counts"
_NAME = re.compile(r"\d+_\d+\.\w+\.(npz|failed)")
_AT_ONCE = 16
_BLOSC = Blosc("lz4", 5, Blosc.BITSHUFFLE)


@dataclass(frozen=True)
class Tally:
    """By zone: `counts` as (zone, band, step, bin + 2), counted `pixels`, and the crop's area."""

    counts: Counts
    pixels: NDArray[np.int64]
    hectares: NDArray[np.float64]
    states: NDArray[np.int64]  # (zone, state): all its pixels, by what the mask has there

    @classmethod
    def zeros(cls, zones: int, bands: int, steps: int, bins: int) -> "Tally":
        counts = np.zeros((zones, bands, steps, bins + 2), np.uint32)
        states = np.zeros((zones, len(STATES)), np.int64)
        return cls(counts, np.zeros(zones, np.int64), np.zeros(zones), states)

    def add(self, rows: Sequence[int], other: "Tally", its_rows: Sequence[int]) -> None:
        for row, its in zip(rows, its_rows, strict=True):
            self.counts[row] += other.counts[its]
        self.pixels[rows] += other.pixels[its_rows]
        self.hectares[rows] += other.hectares[its_rows]
        self.states[rows] += other.states[its_rows]


@dataclass(frozen=True)
class Part:
    """The file is named after its tile and the fingerprint of its inputs and format."""

    folder: AnyPath
    tile: Window
    fingerprint: str

    @property
    def path(self) -> AnyPath:
        return self.folder / f"{self.tile.name}.{self.fingerprint}.npz"

    @property
    def failure(self) -> AnyPath:
        return self.path.with_suffix(".failed")

    def record_failure(self, message: str) -> None:
        with suppress(OSError):  # the storage may be what failed
            write_bytes(self.failure, message.encode())

    def write(self, tally: Tally) -> None:
        packed, shape = np.frombuffer(_BLOSC.encode(tally.counts), np.uint8), tally.counts.shape
        with replacing(self.path) as file:
            np.savez(
                file, packed=packed, shape=shape, pixels=tally.pixels, hectares=tally.hectares,
                states=tally.states,
            )  # fmt: skip

    def parsed(self, content: bytes) -> Tally:
        try:
            with np.load(io.BytesIO(content)) as saved:
                counts = np.empty(saved["shape"], np.uint32)
                _BLOSC.decode(saved["packed"], out=counts)
                return Tally(counts, saved["pixels"], saved["hectares"], saved["states"])
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.path} is damaged ({error}); delete it and run again") from None


def read(parts: Sequence[Part]) -> Iterator[Tally]:
    """A few are fetched at once, and one is unpacked at a time."""
    for first in range(0, len(parts), _AT_ONCE):
        some = parts[first : first + _AT_ONCE]
        contents = for_each(some[0].folder, lambda part: part.path.read_bytes(), some)
        yield from map(Part.parsed, some, contents)


def absent(parts: Collection[Part]) -> set[Part]:
    there = _files(parts)
    return {part for part in parts if part.path not in there}


def failures(parts: Collection[Part]) -> list[str]:
    there = _files(parts)
    return [part.failure.read_text("utf-8") for part in parts if part.failure in there]


def keep_only(parts: Collection[Part]) -> None:
    """Erase the counts and failures of inputs that have since changed."""
    for path in _files(parts) - {part.path for part in parts}:
        path.unlink()


def _files(parts: Collection[Part]) -> set[AnyPath]:
    """Ours in the parts' folders, with one listing for each."""
    folders = {part.folder for part in parts}
    return {each / name for each in folders for name in names_under(each) if _NAME.fullmatch(name)}
