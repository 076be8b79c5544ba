"""Dask distributed, embedded or at an address."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from cropcube.engines.runner import Pool, attempt
from cropcube.errors import InputError

_THREADS_A_WORKER = 2
_BYTES_A_THREAD = 2**30
# Tile tasks hold the GIL only briefly, so a few threads in this process do as well as separate
# processes and start a second sooner.
_MOST_THREADS_IN_PROCESS = 8
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.limit": "1h",
}


@contextmanager
def dask_pool(address: str | None, threads: int | None) -> Iterator[Pool]:
    """`threads` is how many tiles an embedded cluster computes at once."""
    with ExitStack() as stack:
        if address is None:
            stack.enter_context(dask.config.set(_QUIET))
            cluster = stack.enter_context(_embedded(threads or _affordable_threads()))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        else:
            try:
                client = stack.enter_context(Client(address, set_as_default=False, timeout="15s"))
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
            client.wait_for_workers(1)
        executor = client.get_executor(pure=False)
        yield Pool(partial(executor.submit, attempt), 2 * sum(client.nthreads().values()))


def _affordable_threads() -> int:
    memory = min(MEMORY_LIMIT, psutil.virtual_memory().available)
    return int(max(1, min(CPU_COUNT, memory // _BYTES_A_THREAD)))


def _embedded(threads: int) -> LocalCluster:
    return LocalCluster(
        n_workers=math.ceil(threads / _THREADS_A_WORKER),
        threads_per_worker=min(threads, _THREADS_A_WORKER),
        processes=threads > _MOST_THREADS_IN_PROCESS,
        memory_limit=0,  # tasks return nothing, so there is never anything to spill
        # Dask's own defaults listen on every interface, and serve HTTP even with no dashboard.
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
