"""Counting a finished map: pixels by class and zone, and agreement with reference labels."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.engines.runner import Failure, run_tasks
from cropcube.errors import InputError
from cropcube.reading.datasets import open_dataset
from cropcube.reading.labels import Labels
from cropcube.results.maps import MapResult
from cropcube.space.area import Area
from cropcube.space.grid import apply, shape_of
from cropcube.space.masks import burn, cut_into_tiles, mask_of, outline, polygons_of
from cropcube.space.windows import Window
from cropcube.steps.tiled import StartPool, raise_failures
from cropcube.store.cog import MapTags
from cropcube_models.accuracy import Accuracy, confusion

NO_DATA = "no data"
_TILE = 2048


@dataclass(frozen=True)
class _Counts:
    by_zone: dict[str | None, NDArray[np.int64]]  # by class number; None is the whole tile
    matrix: NDArray[np.int64]
    training_pixels: int


@dataclass(frozen=True)
class _TallyTask:
    path: Path
    tile: Window
    piece: BaseGeometry | None
    classes: int
    zones: dict[str, BaseGeometry]
    labels: Labels | None
    trained_on: BaseGeometry

    def __call__(self) -> _Counts:
        with open_dataset(str(self.path)) as dataset:
            values = dataset.read(1, window=self.tile.slices, masked=True).filled(0)
        if values.min() < 0 or values.max() > self.classes:
            raise InputError(f"{self.path} holds values outside its classes, 1 to {self.classes}")
        predicted, inside = values.astype(np.uint8), mask_of(self.piece, self.tile)
        width = self.classes + 1
        cells = predicted[inside]
        if self.zones:
            cells = burn(list(self.zones.values()), self.tile)[inside] * width + cells
        counts = np.bincount(cells, minlength=(len(self.zones) + 1) * width).reshape(-1, width)
        by_zone: dict[str | None, Any] = dict(zip(self.zones, counts[1:], strict=True))
        by_zone[None] = counts.sum(axis=0)
        if self.labels is None or not self.labels.files:
            return _Counts(by_zone, np.zeros((self.classes,) * 2, np.int64), 0)
        reference, seen = self.labels.read(self.tile), mask_of(self.trained_on, self.tile)
        left_out = int(np.count_nonzero(seen & (reference > 0) & (predicted > 0)))
        return _Counts(by_zone, confusion(reference * ~seen, predicted, self.classes), left_out)


def tally_map(
    path: Path, area: Area, tags: MapTags, labels: Labels | None, start_pool: StartPool
) -> MapResult:
    names = tags.classes.names
    trained_on = apply(~area.grid.affine, tags.trained_on)
    zone_names, zones = list(area.zones), shapely.STRtree(list(area.zones.values()))
    tasks = []
    for tile, piece in cut_into_tiles(area.boundary, shape_of(area.grid), _TILE).items():
        box = outline(tile)
        here = {
            zone_names[n]: polygons_of(zones.geometries[n].intersection(box))
            for n in sorted(zones.query(box, predicate="intersects"))
        }
        near, seen = labels and labels.near(tile), polygons_of(trained_on.intersection(box))
        tasks.append(_TallyTask(path, tile, piece, len(names), here, near, seen))

    totals: dict[str | None, Any] = dict.fromkeys(
        [None, *zone_names], np.zeros(len(names) + 1, int)
    )
    matrix, training_pixels, failures = np.zeros((len(names),) * 2, np.int64), 0, []
    with start_pool() as pool:
        for _, result in run_tasks(pool, tasks, "assess"):
            if isinstance(result, Failure):
                failures.append(result)
                continue
            matrix += result.matrix
            training_pixels += result.training_pixels
            for zone, counts in result.by_zone.items():
                totals[zone] = totals[zone] + counts
    raise_failures(failures, len(tasks), "assessment")

    def by_name(counts: NDArray[np.int64]) -> dict[str, int]:
        named: Counter[str] = Counter(dict(zip(names, counts[1:].tolist(), strict=True)))
        named.update({NO_DATA: int(counts[0])})
        return dict(named)

    accuracy = Accuracy.from_confusion(matrix, names).to_json() if matrix.any() else None
    by_zone = {zone: by_name(totals[zone]) for zone in zone_names}
    note = ""
    if accuracy is None and training_pixels:
        note = "the model was trained on every labelled pixel"
    elif accuracy is None:
        note = "no pixel has both a class and a label"
    pixels = by_name(totals[None])
    return MapResult(path.name, path, pixels, by_zone, accuracy, training_pixels, note)
