"""Time whole commands, with everything that they start."""

import resource
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Usage:
    wall: float  # seconds
    cpu: float  # seconds, over all processes
    memory: int  # bytes: the peak of the sum of the processes' resident sets
    largest: int  # bytes: the peak of any one process


def measure(command: Sequence[str], folder: Path) -> Usage:
    """Run a command in a folder.

    Raises:
        RuntimeError: The command failed. The message ends with what it printed last.
    """
    cpu_by_process: dict[int, float] = {}
    memory, largest, reaped_before = 0, 0, _reaped_cpu()
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        with (
            psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT) as process,
            ThreadPoolExecutor(1) as waiter,
        ):
            # A blocking wait sees the end at once; one with a timeout polls, up to 40 ms late.
            ended = waiter.submit(lambda: (process.wait(), time.perf_counter() - start))
            while not ended.done():
                sizes = _sample(process, cpu_by_process)
                memory, largest = max(memory, sum(sizes)), max([largest, *sizes])
                wait([ended], _POLL_SECONDS)
        status, wall = ended.result()
        if status:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} ended with {status}:\n{log.read()[-3000:]}")
    # The kernel's total misses workers that nobody waited for; sampling misses their last moments.
    cpu = max(_reaped_cpu() - reaped_before, sum(cpu_by_process.values()))
    return Usage(wall, cpu, memory, largest)


def _reaped_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _sample(root: psutil.Process, cpu_by_process: dict[int, float]) -> list[int]:
    """Note each process's CPU time so far, and return each one's resident memory."""
    sizes = []
    with suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess), process.oneshot():
                times = process.cpu_times()
                cpu_by_process[process.pid] = times.user + times.system
                sizes.append(process.memory_info().rss)
    return sizes
