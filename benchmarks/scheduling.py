"""What scheduling costs: 10,000 small composite tiles on Dask, against a bare pool of threads.

    python -m benchmarks.scheduling [--tiles N] [--side PIXELS] [--threads N]

Both run the same tile tasks, on simulated Landsat scenes, into a store on the disk. The bare pool
runs every tenth row of tiles before Dask's run, and another tenth after it, so that a drift in the
machine's speed cancels. The embedded cluster is in this process, so the memory shown is that of
driver, scheduler and worker together.
"""

import argparse
import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import psutil

from cropcube.engines.dask import dask_pool
from cropcube.engines.runner import Failure, run_tasks
from cropcube.job.load import load_job
from cropcube.simulate import Region, simulate_landsat
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube.steps.stack import StackTask

_JOB = """
name = "scheduling"
years = [2021]
output = "{output}"
area = {{ crs = "EPSG:5070", bounds = {bounds}, resolution = 30 }}
imagery = {{ catalog = "{catalog}" }}
composite = {{ periods = [["04-01", "10-31"]] }}
compute = {{ tile = {side} }}
"""


def planned(folder: Path, region: Region, catalog: Path, side: int, name: str) -> list[StackTask]:
    job, bounds = folder / f"{name}.toml", list(region.bounds(5070))
    job.write_text(_JOB.format(output=name, bounds=bounds, catalog=catalog, side=side))
    output = plan_job(load_job(job), SceneList.find).sites[0].composite_output
    output.store.create()
    return list(output.tasks)


def bare(tasks: list[StackTask], executor: ThreadPoolExecutor) -> None:
    list(executor.map(lambda task: task(), tasks))


def on_dask(tasks: list[StackTask], threads: int) -> list[int]:
    """With the cluster's start and end. Returns the resident bytes after each tenth."""
    sizes = []
    with dask_pool(None, threads) as pool:
        for done, (_, result) in enumerate(run_tasks(pool, tasks, "composite"), 1):
            assert not isinstance(result, Failure), result
            if done % math.ceil(len(tasks) / 10) == 0:
                sizes.append(psutil.Process().memory_info().rss)
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=10_000)
    parser.add_argument("--side", type=int, default=32)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    threads, side, across = options.threads, options.side, math.isqrt(options.tiles)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(threads) as executor:
        folder = Path(name)
        region = Region("iowa", -95.8, 42.0, side * across)
        catalog = simulate_landsat(folder / "archive", [region], [2021], passes=2, block=64)
        ours, theirs = (planned(folder, region, catalog, side, name) for name in "ab")
        bare(theirs[-50:], executor)  # compiles, reads headers and starts the threads
        rows = [theirs[at : at + across] for at in range(0, len(theirs), across)]
        before, after = ([task for row in rows[first::10] for task in row] for first in (2, 7))

        marks = [(time.perf_counter(), time.process_time())]
        bare(before, executor)
        marks.append((time.perf_counter(), time.process_time()))
        sizes = on_dask(ours, threads)
        marks.append((time.perf_counter(), time.process_time()))
        bare(after, executor)
        marks.append((time.perf_counter(), time.process_time()))

        print(f"{len(ours):,} tiles of {side} pixels a side, on {threads} threads")
        for clock, times in zip(("wall", "CPU"), zip(*marks, strict=True), strict=True):
            first, dask, last = (1000 * (end - start) for start, end in pairwise(times))
            plain, dask = (first + last) / (len(before) + len(after)), dask / len(ours)
            print(
                f"{clock} ms a tile: bare {first / len(before):.2f} before and "
                f"{last / len(after):.2f} after, Dask {dask:.2f}; {1 - plain / dask:.1%} is lost"
            )
        print("MiB after each tenth:", *(round(size / 2**20) for size in sizes), flush=True)


if __name__ == "__main__":
    main()
