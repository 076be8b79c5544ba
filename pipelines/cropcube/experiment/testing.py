"""Running several models over the labelled ground of one site and year."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.engines.mapper import Mapper
from cropcube.engines.results import results_of
from cropcube.engines.runner import Pool
from cropcube.learning.seen import trained_on
from cropcube.reading.images import Image
from cropcube.reading.labels import Labels
from cropcube.space.grid import shape_of
from cropcube.space.masks import cut_into_tiles, mask_of, outline, polygons_of
from cropcube.space.windows import Window
from cropcube.steps.mapping import Model, classify, with_context
from cropcube.steps.planning import SitePlan
from cropcube_catalog.paths import AnyPath, replacing
from cropcube_models.accuracy import confusion
from cropcube_models.inputs import match_inputs

SAMPLE = 20_000  # labelled pixels of a site and year that the forest and the histograms get
_TILE = 512


@dataclass(frozen=True, eq=False)
class Tested:
    """Each model's confusion matrix, and a uniform sample of the labelled pixels.

    The sample is those with the smallest random `keys`, so that samples of tiles can be joined.
    `seen` is (pixel, model): whether the model was trained on it.
    """

    matrices: NDArray[np.int64]
    keys: NDArray[np.float64]
    series: NDArray[np.float32]
    labels: NDArray[np.uint8]
    seen: NDArray[np.bool_]
    busiest: NDArray[np.int64]  # the labelled pixels, top and left of the tile with the most

    def joined(self, other: "Tested") -> "Tested":
        kept = np.argsort(np.concatenate([self.keys, other.keys]))[:SAMPLE]
        names = ("keys", "series", "labels", "seen")
        sample = (np.concatenate([getattr(self, n), getattr(other, n)])[kept] for n in names)
        busiest = max(self.busiest, other.busiest, key=tuple)
        return Tested(self.matrices + other.matrices, *sample, busiest)  # type: ignore[call-arg]

    def save(self, path: AnyPath) -> None:
        with replacing(path) as file:
            np.savez(file, **vars(self))

    @classmethod
    def load(cls, path: AnyPath) -> "Tested":
        with np.load(io.BytesIO(path.read_bytes())) as arrays:
            return cls(**arrays)


@dataclass(frozen=True)
class _Task:
    tile: Window
    piece: BaseGeometry | None
    image: Image
    labels: Labels
    models: Sequence[tuple[AnyPath, BaseGeometry]]  # each with the ground that it was trained on

    def __call__(self, mapper: Mapper) -> Tested | None:
        reference = self.labels.read(self.tile) * mask_of(self.piece, self.tile)
        if not reference.any():
            return None
        pixels = self.image.read(self.tile)
        reference *= pixels.valid().any(axis=0)
        matrices, seen = [], [mask_of(ground, self.tile) for _, ground in self.models]
        for (folder, _), known in zip(self.models, seen, strict=True):
            predictor = mapper.predictor(folder, "auto")
            image = self.image.select(match_inputs(predictor.spec.inputs, self.image.inputs))
            context, core = with_context(image, self.tile, predictor.spec, None)
            found, _ = classify(mapper, predictor, context, core)
            matrices.append(confusion(reference * ~known, found, len(self.labels.scheme.names)))
        places = np.flatnonzero(reference)
        keys = np.random.default_rng([self.tile.top, self.tile.left]).random(len(places))
        kept = np.argsort(keys)[:SAMPLE]
        at = np.unravel_index(places[kept], reference.shape)
        busiest = np.array([len(places), self.tile.top, self.tile.left])
        flags = np.stack([each[at] for each in seen], axis=1)
        return Tested(
            np.array(matrices), keys[kept], pixels.series(*at), reference[at], flags, busiest
        )


def test_site(site: SitePlan, labels: Labels, models: Sequence[Model], pool: Pool) -> Tested | None:
    """None if no labelled pixel has imagery. No map is stored."""
    unit, tasks = site.unit, []
    grounds = [trained_on(model.spec, unit.area.grid, unit.year, None) for model in models]
    for tile, piece in cut_into_tiles(unit.area.boundary, shape_of(unit.area.grid), _TILE).items():
        if (near := labels.near(tile)).files:
            here = [polygons_of(ground.intersection(outline(tile))) for ground in grounds]
            folders = [model.folder for model in models]
            tasks.append(
                _Task(tile, piece, site.image, near, list(zip(folders, here, strict=True)))
            )
    total = None
    for _, result in results_of(pool, tasks, f"test {unit.title}", "test"):
        if result is not None:
            total = result.joined(total) if total else result
    return total if total and len(total.keys) else None


def picture_window(site: SitePlan, tested: Tested, side: int) -> Window:
    """The middle of the tile with the most labels."""
    top, left = tested.busiest[1:].tolist()
    tile = next(Window(top, left, top + 1, left + 1).tiles(_TILE, shape_of(site.unit.area.grid)))
    rows, columns = (max(size - side, 0) // 2 for size in tile.shape)
    return Window(0, 0, side, side).shifted(top + rows, left + columns).overlap(tile) or tile
