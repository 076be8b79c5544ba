"""Fixed bins in physical units, and the loop that counts pixels into them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled
from cropcube.errors import InputError
from cropcube.reading.kernels import Keys
from cropcube.reading.keys import bias
from cropcube_catalog.products.profile import Band

# Wide enough for cropland anywhere, bare or green, so that no range comes from the data.
_RANGES = {
    **dict.fromkeys(("blue", "green", "red"), (-0.01, 0.47)),
    **dict.fromkeys(("nir", "nir2", "swir1", "swir2"), (-0.01, 0.79)),
    **dict.fromkeys(("ndvi", "evi"), (-0.2, 1.0)),
    "lst_day": (260.0, 340.0),
    "lst_night": (245.0, 309.0),
    "lai": (0.0, 8.0),
    "fpar": (0.0, 1.0),
}

Counts = NDArray[np.uint32]


@dataclass(frozen=True)
class Bins:
    """`count` equal bins. As in `numpy.histogram`, only the last one holds its upper edge."""

    band: Band
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, name: str, band: Band, count: int, ends: tuple[float, float] | None) -> "Bins":
        ends = ends or _RANGES.get(name)
        if ends is None and band.valid:
            ends = (
                band.valid[0] * band.scale + band.offset,
                band.valid[1] * band.scale + band.offset,
            )
        if ends is None:
            raise InputError(f"{name} has no usual range; add ranges = {{ {name} = [LOW, HIGH] }}")
        return cls(band, *ends, count)

    @property
    def edges(self) -> NDArray[np.float64]:
        return np.linspace(self.low, self.high, self.count + 1)

    def add(self, keys: Keys, runs: NDArray[np.uint32], counts: Counts) -> None:
        """Add flat keys to (zone, bin + 2): the bins, then outside them, then missing."""
        add = _add_in_lanes if len(keys) > 16 * counts.size else _add
        add(keys, _bin_of_key(self), runs, counts)


@lru_cache(maxsize=256)
def _bin_of_key(bins: Bins) -> NDArray[np.uint8]:
    values = (np.arange(2**16) - bias(bins.band)) * bins.band.scale + bins.band.offset
    table = np.searchsorted(bins.edges[1:-1], values, side="right").astype(np.uint8)
    table[(values < bins.low) | (values > bins.high)] = bins.count
    table[0] = bins.count + 1
    return table


def zone_runs(zones: NDArray[np.int32]) -> NDArray[np.uint32]:
    """The runs of a raster of zone numbers (0 is none), as rows of zone from 0, start and stop."""
    flat = zones.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    runs = np.column_stack([flat[starts] - 1, starts, np.append(starts[1:], flat.size)])
    return runs[runs[:, 0] >= 0].astype(np.uint32)


@compiled
def _add(keys: Keys, table: NDArray[np.uint8], runs: NDArray[np.uint32], counts: Counts) -> None:
    for run in range(len(runs)):
        row, part = counts[runs[run, 0]], keys[runs[run, 1] : runs[run, 2]]
        for at in range(len(part)):
            row[table[part[at]]] += np.uint32(1)


@compiled
def _add_in_lanes(
    keys: Keys, table: NDArray[np.uint8], runs: NDArray[np.uint32], counts: Counts
) -> None:
    """Twice as fast for large zones: neighbours share a bin, and would queue for one counter."""
    lanes = np.zeros((len(counts), 4, counts.shape[1]), np.uint32)
    for run in range(len(runs)):
        own, part = lanes[runs[run, 0]], keys[runs[run, 1] : runs[run, 2]]
        for four in range(len(part) // 4):
            for lane in range(4):
                own[lane, table[part[np.uint64(4 * four + lane)]]] += np.uint32(1)
        for at in range(len(part) // 4 * 4, len(part)):
            own[0, table[part[at]]] += np.uint32(1)
    for zone in range(len(counts)):
        for lane in range(4):
            for number in range(counts.shape[1]):
                counts[zone, number] += lanes[zone, lane, number]
