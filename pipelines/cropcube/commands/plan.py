"""`cropcube plan`: what a job would read and write, without reading a pixel."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.errors import as_input_error
from cropcube.histograms import steps as zonal
from cropcube.histograms.estimate import estimate_seasons
from cropcube.histograms.plan import plan_histograms
from cropcube.job.load import YearsGiven, load_job
from cropcube.job.sites import SiteYear
from cropcube.reading.sampler import passes_of
from cropcube.results.jobs import Gap, PlanResult, StackEstimate
from cropcube.space.grid import crs_of, pixel_metres, shape_of
from cropcube.space.windows import Window
from cropcube.steps.checking import check
from cropcube.steps.footprints import footprints
from cropcube.steps.observations import STACK_BYTES, FromScenes
from cropcube.steps.planning import Stack, plan_job
from cropcube.steps.scenes import SceneList, warn_of_idle_excludes
from cropcube_catalog.paths import AnyPath

_COMPRESSION = 1.4  # of 16-bit reflectance under DEFLATE
_BLOCK = 256  # source pixels; a tile reads about one block more than its own width
_WORKING_BYTES = 40  # for each pixel of a tile: index maps, a canvas and a reducer's results
_SMALLEST_GAP = 0.005


@as_input_error()
def plan(
    job: str | AnyPath,
    *,
    refresh: bool = False,
    years: YearsGiven = (),
    output: str | AnyPath | None = None,
) -> PlanResult:
    """Search, check the job as a run would, and estimate its cost. Nothing is written."""
    find = partial(SceneList.find, refresh=refresh)
    planned = plan_job(load_job(job, years=years, output=output), find)
    check(planned)
    counting = plan_histograms(planned, find)
    warn_of_idle_excludes(planned.scene_lists + (counting.scene_lists if counting else []))
    warnings = zonal.check(counting) if counting else ()
    stacks = [_estimate(site.unit, stack) for site in planned.sites for stack in site.stacks]
    return PlanResult(
        planned.job.name,
        planned.output,
        stacks + (estimate_seasons(counting) if counting else []),
        {name: [s.unit.title for s in planned.trained_sites(name)] for name in planned.job.models},
        [site.unit.title for site in planned.mapped_sites],
        len(counting.zones) if counting else 0,
        list(warnings),
    )


def _estimate(unit: SiteYear, stack: Stack) -> StackEstimate:
    layout, grid = stack.output.store.layout, unit.area.grid
    region, covered = _coarse(unit.area.boundary), _coarse(unit.area.covered)
    shapely.prepare(covered)
    scenes = passes = deepest = 0
    read_bytes = 0.0
    gaps: list[Gap] = []
    for found, layer in zip(stack.scene_lists, stack.output.tasks[0].layers, strict=True):
        used, product = found.within(layout.periods), found.query.product
        scenes, passes = scenes + len(used), passes + len(passes_of(used))
        outlines = footprints(used, grid)
        if isinstance(layer.source, FromScenes):
            areas, crossing = shapely.area(outlines), ~shapely.covers(covered, outlines)
            areas[crossing] = shapely.area(shapely.intersection(outlines[crossing], covered))
            ratio = pixel_metres(grid) / product.resolution
            pixels = areas.sum() * unit.area.covered.area / covered.area
            source_pixels = pixels * (ratio + _BLOCK / layout.tile) ** 2
            depth = sum(np.dtype(band.dtype).itemsize for band in layer.bands.values())
            read_bytes += source_pixels * depth / _COMPRESSION
        gaps += _gaps(found, stack, outlines, region)
        in_period = (passes_of(s for s in used if s.day in period) for period in layout.periods)
        deepest = max(deepest, *map(len, in_period))
    tile = Window(0, 0, min(layout.tile, grid.height), min(layout.tile, grid.width))
    memory = tile.size * (layout.bytes_a_pixel + _WORKING_BYTES)
    return StackEstimate(
        step=stack.step,
        title=unit.title,
        crs=crs_of(grid),
        shape=shape_of(grid),
        scenes=scenes,
        passes=passes,
        tile_size=layout.tile,
        tiles=len(stack.output.tasks),
        tiles_left=len(stack.output.pending()),
        read_bytes=round(read_bytes),
        memory_bytes=memory + min(tile.size * 2 * deepest, STACK_BYTES),
        gaps=gaps,
    )


def _coarse(region: BaseGeometry) -> BaseGeometry:
    """Enough of an outline for an estimate."""
    return region.simplify(max(1, region.area**0.5 / 500))


def _gaps(
    found: SceneList, stack: Stack, outlines: NDArray[np.object_], region: BaseGeometry
) -> Iterator[Gap]:
    periods = stack.output.store.layout.periods
    days = np.array([scene.day for scene in found.within(periods)], "datetime64[D]")
    for period in periods:
        seen = shapely.union_all(outlines[(days >= period.start) & (days <= period.end)])
        if (uncovered := region.difference(seen).area / region.area) >= _SMALLEST_GAP:
            yield Gap(found.query.product.name, str(period), round(float(uncovered), 3))
