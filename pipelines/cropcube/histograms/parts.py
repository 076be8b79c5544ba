"""Each tile's counts on disk. They add up, and a tile is done when its file is there."""

import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.histograms.bins import Counts
from cropcube.histograms.masks import STATES
from cropcube.space.windows import Window
from cropcube_catalog.paths import replacing, write_bytes

FOLDER = "histogram-counts"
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

    folder: Path
    tile: Window
    fingerprint: str

    @property
    def path(self) -> Path:
        return self.folder / f"{self.tile.name}.{self.fingerprint}.npz"

    @property
    def failure(self) -> str | None:
        path = self.path.with_suffix(".failed")
        return path.read_text(encoding="utf-8") if path.exists() else None

    def record_failure(self, message: str) -> None:
        write_bytes(self.path.with_suffix(".failed"), message.encode())

    def write(self, tally: Tally) -> None:
        packed, shape = np.frombuffer(_BLOSC.encode(tally.counts), np.uint8), tally.counts.shape
        with replacing(self.path) as file:
            np.savez(
                file, packed=packed, shape=shape, pixels=tally.pixels, hectares=tally.hectares,
                states=tally.states,
            )  # fmt: skip

    def read(self) -> Tally:
        try:
            with np.load(self.path) as saved:
                counts = np.empty(saved["shape"], np.uint32)
                _BLOSC.decode(saved["packed"], out=counts)
                return Tally(counts, saved["pixels"], saved["hectares"], saved["states"])
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.path} is damaged ({error}); delete it and run again") from None


def keep_only(folder: Path, parts: Collection[Part]) -> None:
    """Erase the counts and failures of inputs that have since changed."""
    wanted = {part.path for part in parts}
    for path in [*folder.glob("[0-9]*_*.npz"), *folder.glob("[0-9]*_*.failed")]:
        if path not in wanted:
            path.unlink()
