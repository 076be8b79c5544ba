"""What counting each season would read and hold, without reading a pixel."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cropcube.histograms import store
from cropcube.histograms.count import FILL_PIXELS, CountTask
from cropcube.histograms.plan import HistogramPlan
from cropcube.histograms.season import Season, reaching
from cropcube.reading.sampler import passes_of
from cropcube.results.jobs import Gap, StackEstimate
from cropcube.space.grid import crs_of, pixel_metres, shape_of
from cropcube.steps.footprints import reaches
from cropcube.steps.observations import STACK_BYTES, FromScenes

_COMPRESSION = 1.4  # of 16-bit reflectance under DEFLATE
_WORKING_BYTES = 60  # for each pixel of a tile: zones, shares, an index map and a canvas
_SMALLEST_GAP = 0.005


def estimate_seasons(plan: HistogramPlan) -> list[StackEstimate]:
    """Bytes are for the imagery of every tile; blocks without the crop will not be read."""
    tasks = [season.tasks() for season in plan.seasons]
    stored = store.finished(plan, tasks)
    return [
        StackEstimate(
            step="histograms",
            title=season.unit.title,
            crs=crs_of(season.unit.area.grid),
            shape=shape_of(season.unit.area.grid),
            scenes=sum(len(found.scenes) for found in season.scene_lists),
            passes=sum(len(passes_of(found.scenes)) for found in season.scene_lists),
            tile_size=max((max(task.part.tile.shape) for task in own), default=0),
            tiles=len(own),
            tiles_left=0 if stored else len(store.pending(own)),
            read_bytes=round(sum(map(_read_bytes, own))),
            memory_bytes=max((_memory(plan, task) for task in own), default=0),
            gaps=list(_gaps(season)),
        )
        for season, own in zip(plan.seasons, tasks, strict=True)
    ]


def _read_bytes(task: CountTask) -> float:
    total = 0.0
    for series in task.series:
        if isinstance(source := series.source, FromScenes):
            pixels = (
                task.part.tile.size * (pixel_metres(task.grid) / source.product.resolution) ** 2
            )
            depth = sum(np.dtype(bins.band.dtype).itemsize for bins in series.bins.values())
            total += pixels * depth * len(passes_of(source.scenes)) / _COMPRESSION
    return total


def _memory(plan: HistogramPlan, task: CountTask) -> int:
    pixels, steps = task.part.tile.size, len(task.steps)
    held = max(3 * len(series.bins) * steps * bool(series.fill) for series in task.series)
    counts = 4 * len(task.zones) * math.prod(plan.histogram_shape)
    return counts + pixels * _WORKING_BYTES + min(min(pixels, FILL_PIXELS) * held, STACK_BYTES)


def _gaps(season: Season) -> Iterator[Gap]:
    area = season.unit.area
    region = area.boundary.simplify(1)

    @cache
    def uncovered(outlines: frozenset[BaseGeometry]) -> float:
        return region.difference(shapely.union_all(list(outlines))).area / region.area

    for found in season.scene_lists:
        product = found.query.product
        laid = list(zip(found.scenes, reaches(found.scenes, area.grid), strict=True))
        for step in season.steps:
            days = reaching(step, product)
            share = uncovered(frozenset(outline for scene, outline in laid if scene.day in days))
            if share >= _SMALLEST_GAP:
                yield Gap(product.name, str(step), round(share, 3))
