"""Counting one tile: a single pass over its files serves every zone in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from shapely.geometry.base import BaseGeometry

from cropcube.histograms.bins import Bins, Counts, zone_runs
from cropcube.histograms.masks import STATES, CropMask
from cropcube.histograms.parts import Part, Tally
from cropcube.job.periods import Period
from cropcube.reading.kernels import Keys
from cropcube.reducers.gaps import fill_gaps
from cropcube.reducers.table import Reducer
from cropcube.space.ground import Ground
from cropcube.space.masks import burn
from cropcube.space.windows import Window
from cropcube.steps.observations import STACK_BYTES, Observations

ALGORITHM = 2  # raise it when the same inputs would give other counts, or another file
FILL_PIXELS = 512**2  # whose whole series is held at once: one block of MODIS's files


def padded(steps: Sequence[Period], more: int) -> tuple[Period, ...]:
    """The steps, with `more` on either side, from which gaps at the season's ends are filled."""
    length = steps[0].end - steps[0].start + timedelta(1)
    shifts = (length * number for number in range(-more, len(steps) + more))
    return tuple(Period(steps[0].start + shift, steps[0].end + shift) for shift in shifts)


@dataclass(frozen=True)
class Series:
    """One product's bands. Gaps of up to `fill` steps are interpolated, pixel by pixel."""

    source: Observations
    bins: Mapping[str, Bins]  # by band
    fill: int

    def count(
        self, tile: Window, zones: NDArray[np.int32], steps: Sequence[Period], counts: Counts
    ) -> None:
        """Add the pixels of `zones`, a raster of numbers from 1, to (zone, band, step, bin + 2)."""
        order, runs = list(self.bins), {}
        layers = self._filled if self.fill else self._observed
        for part, band, step, keys in layers(tile, zones > 0, steps):
            if part not in runs:
                runs[part] = zone_runs(zones[part.within(tile)])
            self.bins[band].add(keys, runs[part], counts[:, order.index(band), step])

    def _observed(
        self, tile: Window, wanted: NDArray[np.bool_], steps: Sequence[Period]
    ) -> Iterator[tuple[Window, str, int, Keys]]:
        groups = [(band,) for band in self.bins]
        for part, step, (band,), stack in self.source.stacks(tile, wanted, steps, groups):
            if stack.shape[1] > 1:
                stack = Reducer()(stack, {band: self.bins[band].band})[0]
            yield part, band, step, stack.ravel()

    def _filled(
        self, tile: Window, wanted: NDArray[np.bool_], steps: Sequence[Period]
    ) -> Iterator[tuple[Window, str, int, Keys]]:
        wider = padded(steps, self.fill)
        days = np.arange(len(wider), dtype=np.float64)
        for piece in tile.split(min(FILL_PIXELS, STACK_BYTES / (2 * len(wider) * len(self.bins)))):
            held = {band: np.zeros((len(wider), *piece.shape), np.uint16) for band in self.bins}
            for part, band, step, keys in self._observed(piece, wanted[piece.within(tile)], wider):
                held[band][step][part.within(piece)] = keys.reshape(part.shape)
            flags = np.empty((len(wider), piece.size), np.uint8)
            for band, values in held.items():
                series = values.reshape(flags.shape)
                fill_gaps(series, 0, days, self.fill, flags)
                for step in range(len(steps)):
                    yield piece, band, step, series[self.fill + step]


@dataclass(frozen=True)
class CountTask:
    part: Part
    grid: GeoBox
    zones: Mapping[str, BaseGeometry]
    mask: CropMask | None
    series: Sequence[Series]
    steps: Sequence[Period]

    def __call__(self) -> None:
        tile, bins = self.part.tile, [each for s in self.series for each in s.bins.values()]
        tally = Tally.zeros(len(self.zones), len(bins), len(self.steps), bins[0].count)
        zones, size = burn(list(self.zones.values()), tile), len(self.zones) + 1
        if self.mask:
            shares, states = self.mask.read(tile, zones > 0)
            for state in STATES:
                tally.states[:, state] = np.bincount(zones[states == state], minlength=size)[1:]
            # The crop's whole area, also in pixels that hold too little of it to be counted.
            hectares = shares * np.matmul(*Ground.of(self.grid, tile).over(tile))
            tally.hectares[:] = np.bincount(zones.ravel(), hectares.ravel(), size)[1:]
            zones *= shares >= self.mask.least_share
        tally.pixels[:] = np.bincount(zones.ravel(), minlength=size)[1:]
        first = 0
        for series in self.series if tally.pixels.any() else ():
            series.count(tile, zones, self.steps, tally.counts[:, first:])
            first += len(series.bins)
        self.part.write(tally)
