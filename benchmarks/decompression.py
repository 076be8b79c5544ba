"""The floor under any reader: undoing DEFLATE on each block that holds a needed pixel, once."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np

from benchmarks.archives import Archive
from benchmarks.contest import CORES
from cropcube.job.load import load_job
from cropcube.reading.blocks import Raster
from cropcube.reading.sampler import Sampler, Selection, passes_of
from cropcube.space.grid import shape_of
from cropcube.space.windows import Window
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList


def floor_of(archive: Archive, table: str) -> str:
    """What libdeflate takes on the blocks under the job that ends in `table`, as a sentence."""
    seconds, size = 0.0, 0
    for raster, blocks in _needed(archive, table):
        target = np.empty(raster.block_shape, raster.dtype).data.cast("B")
        fetched = raster.fetch(blocks) if blocks else []
        start = time.thread_time()
        for data in fetched:
            imagecodecs.deflate_decode(data, out=target)
        seconds, size = seconds + time.thread_time() - start, size + sum(map(len, fetched))
    return (
        f"\nThe floor: the needed blocks hold {size / 1e6:,.0f} MB. Decompressing each once takes"
        f" {seconds:.1f} core-seconds, or {seconds / CORES:.1f} s on {CORES} cores."
    )


def _needed(archive: Archive, table: str) -> Iterator[tuple[Raster, list]]:
    """The quality blocks under the grid, and the bands' blocks under its clear pixels."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.toml").write_text(archive.job(str(archive.catalog), table))
        (stack,) = plan_job(load_job(Path(folder, "job.toml")), SceneList.search).sites[0].stacks
    layer, scenes = stack.output.tasks[0].layers[0], stack.scene_lists[0].scenes
    reader = layer.source.reader
    window = Window.whole(shape_of(reader.grid))  # as one tile, so that no block counts twice
    sampler = Sampler(reader.grid, window, reader.product, reader.access)
    (quality,) = {band.quality for band in layer.bands.values()}
    wants = [(Selection(s, np.array([[0, window.size]], np.uint32)), quality) for s in scenes]
    for _, selections in sampler.select(passes_of(scenes), quality):
        wants += [(selection, band) for selection in selections for band in layer.bands]
    for selection, name in wants:
        raster = sampler.open(selection.scene, name)
        yield raster, sampler.need(selection, name, raster).blocks.tolist()
