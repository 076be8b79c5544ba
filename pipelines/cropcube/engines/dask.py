"""Dask distributed, embedded or at an address."""

import asyncio
import logging
import math
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import Any, cast

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, Security, Worker
from distributed.protocol.pickle import dumps
from distributed.system import MEMORY_LIMIT

from cropcube.engines.batches import SECONDS, Batch, abandon, entrance
from cropcube.engines.runner import Answer, Pool
from cropcube.engines.waiting import Waiting
from cropcube.errors import CropcubeError, InputError
from cropcube.progress import adopt_logger

_THREADS_A_WORKER = 2
_BYTES_A_THREAD = 2**30
# Tile tasks hold the GIL only briefly, so a few threads in this process do as well as separate
# processes and start a second sooner.
_MOST_THREADS_IN_PROCESS = 8
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.limit": "1h",
    # In the driver's process, each of Dask's timers takes the GIL from a tile.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing-interval": "1s",
}
# An adaptive cluster grows while more than five seconds of work wait for each thread. The
# scheduler holds this backlog, and hands it to whichever worker is free.
_BACKLOG_A_THREAD, _MOST_BACKLOG = 32, 1024  # batches
_LOOK_SECONDS = 1
# An embedded scheduler's 9 ms a batch come out of the tiles' own time, and no machine can leave.
_EMBEDDED_BATCH_SECONDS = 1.5


@contextmanager
def dask_pool(address: str | None, threads: int | None) -> Iterator[Pool]:
    """`threads` is how many tiles an embedded cluster computes at once."""
    name, numbers, enter = uuid.uuid4().hex, count(), entrance("Dask")
    cluster, threads = None, threads or _affordable_threads()
    seconds = SECONDS if address else _EMBEDDED_BATCH_SECONDS
    adopt_logger("distributed")
    logging.getLogger("distributed.batched").setLevel(logging.WARNING)  # it reports our own leaving
    with ExitStack() as stack:
        if address is None:
            stack.enter_context(dask.config.set(_QUIET))
            cluster = stack.enter_context(_embedded(threads))
        elif address.startswith("tls://"):
            _require_certificate(address)
        try:
            client = Client(cluster or address, set_as_default=False, timeout="15s")
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        stack.enter_context(client)  # when it leaves, the scheduler drops its tasks, and no more
        loop = cast(Any, client.loop).asyncio_loop

        async def outcome(future: Any) -> Any:
            return await client.gather(future, asynchronous=True)

        def submit(tasks: Sequence[Any]) -> Answer:
            key = f"cropcube-{name}", next(numbers)
            future = client.submit(enter, dumps(Batch(name, tasks, seconds=seconds)), key=key)
            # Dask's own executor logs a traceback for each result that is on its way at the end.
            return asyncio.run_coroutine_threadsafe(outcome(future), loop)

        try:
            slots = _Size(client).slots if address else lambda _: 2 * threads
            yield Pool(submit, slots, _deaths, seconds)
        except KeyboardInterrupt:
            abandon(name)
            for worker in cluster.workers.values() if cluster else ():
                if isinstance(worker, Worker):
                    client.sync(worker.close, executor_wait=False)
            raise


class _Size:
    """Follows a cluster whose workers come and go."""

    def __init__(self, client: Client) -> None:
        self._client, self._address = client, client.scheduler.address  # type: ignore[union-attr]
        self._threads, self._looked = 0, -math.inf
        self._waiting = Waiting()

    def slots(self, unfinished: int) -> int:
        if self._client.status == "running" and time.monotonic() > self._looked + _LOOK_SECONDS:
            with suppress(OSError):
                self._threads, self._looked = (
                    sum(self._client.nthreads().values()),
                    time.monotonic(),
                )
        if self._client.status == "connecting":  # it gives up by itself
            return 0
        if self._client.status != "running":
            raise CropcubeError(
                f"the Dask scheduler at {self._address} has gone; start it and run again"
            )
        self._waiting.on(None if self._threads else f"Dask workers at {self._address}")
        return 2 * self._threads + min(_BACKLOG_A_THREAD * max(self._threads, 1), _MOST_BACKLOG)


def _require_certificate(address: str) -> None:
    """Without one, Dask raises a TypeError and then hangs for half a minute."""
    settings = Security().get_tls_config_for_role("client")
    if not (settings["ca_file"] and settings["cert"]):
        raise InputError(
            f"{address} needs a certificate; set distributed.comm.tls.ca-file, .client.cert and "
            ".client.key in Dask's configuration"
        )


def _deaths(error: BaseException) -> int:
    """The scheduler moves a dead worker's tasks by itself, and tells us only when it gives up."""
    if isinstance(error, KilledWorker):
        return error.allowed_failures + 1
    return int(isinstance(error, CancelledError))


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
