"""Where the observations of a composite or cube come from: scenes, or a stored cube."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.job.periods import Period
from cropcube.reading.kernels import Keys
from cropcube.reading.keys import to_keys
from cropcube.reading.resampling import Reader
from cropcube.reading.sampler import passes_of
from cropcube.space.windows import Window
from cropcube.steps.footprints import scenes_by_tile
from cropcube.steps.tiled import TiledOutput, TileTask
from cropcube.store.files import disk_stamp, fingerprint
from cropcube.store.tiles import TileStore
from cropcube_catalog.hrefs import is_url
from cropcube_catalog.products.profile import Product
from cropcube_catalog.scenes import Scene

STACK_BYTES = 200 * 2**20

Groups = Sequence[Sequence[str]]
Regions = Mapping[Window, BaseGeometry]


@dataclass(frozen=True)
class FromScenes:
    reader: Reader
    scenes: tuple[Scene, ...]

    @property
    def product(self) -> Product:
        return self.reader.product

    def by_tile(self, regions: Regions) -> Iterator[tuple["FromScenes", object]]:
        """For each tile, the part of this source that it needs, and what identifies that part."""
        marks = [_mark(scene) for scene in self.scenes]
        bare = [replace(scene, footprint={}, source=None) for scene in self.scenes]
        settings = fingerprint(self.product.model_dump(), self.reader.resampling)
        for numbers in scenes_by_tile(self.scenes, self.reader.grid, regions):
            own = FromScenes(self.reader, tuple([bare[number] for number in numbers]))
            yield own, (settings, "".join([marks[number] for number in numbers]))

    def stacks(
        self,
        tile: Window,
        wanted: NDArray[np.bool_] | None,
        periods: Sequence[Period],
        groups: Groups,
    ) -> Iterator[tuple[Window, int, Sequence[str], Keys]]:
        """Parts of the tile that fit in memory, each with a period's number, bands and stack."""
        passes = [passes_of(s for s in self.scenes if s.day in period) for period in periods]
        filled = [number for number, found in enumerate(passes) if found]
        layers = max(map(len, passes)) * max(map(len, groups))
        for part in tile.split(self.reader.most_pixels(layers, STACK_BYTES)):
            mask = None if wanted is None else wanted[part.within(tile)]
            if mask is None or mask.any():
                stacks = self.reader.stacks(part, [passes[n] for n in filled], groups, mask)
                for number in filled:
                    for group in groups:
                        yield part, number, group, next(stacks)


def _mark(scene: Scene) -> str:
    files = [
        (name, asset.href if is_url(asset.href) else disk_stamp(asset.href), asset.shift)
        for name, asset in sorted(scene.assets.items())
    ]
    return fingerprint(scene.id, scene.day.isoformat(), scene.overpass, scene.rank, files)


@dataclass(frozen=True)
class FromCube:
    """Each slot of the cube is one observation."""

    store: TileStore
    product: Product
    variables: Mapping[str, str]  # by band
    slots: Sequence[Sequence[int]]  # by period
    filled: str | None  # the variable that flags values which were not observed
    plan: TiledOutput[TileTask] | None  # stays with the driver

    def by_tile(self, regions: Regions) -> Iterator[tuple["FromCube", object]]:
        for tile in regions:
            yield replace(self, plan=None), (self.slots, self.plan and self.plan.under(tile))

    def stacks(
        self,
        tile: Window,
        wanted: NDArray[np.bool_] | None,
        periods: Sequence[Period],
        groups: Groups,
    ) -> Iterator[tuple[Window, int, Sequence[str], Keys]]:
        slots = self.store.layout.periods
        for part in tile.split(STACK_BYTES / (4 * len(slots) * max(map(len, groups)))):
            filled = self.store.read([self.filled], part)[0] > 0 if self.filled else None
            for group in groups:
                keys = np.empty((len(group), len(slots), *part.shape), np.uint16)
                for target, band in zip(keys, group, strict=True):
                    values = self.store.read([self.variables[band]], part)[0]
                    target[...] = to_keys(values, self.product.bands[band])
                if filled is not None:
                    keys[:, filled] = 0
                for number, rows in enumerate(self.slots):
                    if rows:
                        stack = keys.take(rows, axis=1).reshape(len(group), len(rows), -1)
                        yield part, number, group, stack


Observations = FromScenes | FromCube
