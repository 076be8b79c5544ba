"""Ray actors for inference: one for each GPU, or CPU actors where there is none."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from cropcube.engines.mapper import TILES_AT_ONCE, Mapper
from cropcube.engines.runner import Pool
from cropcube.errors import InputError
from cropcube.progress import say

_CORES_AN_ACTOR = 4  # each actor is a process with its own torch, which takes over half a GiB
_PATIENCE = 30  # seconds
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every listener on loopback, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
}


@dataclass(frozen=True)
class Placement:
    cpus: int
    gpus: int


def place_actors(nodes: Sequence[Mapping[str, float]], most: int | None = None) -> list[Placement]:
    """What each actor asks for, given each node's resources. A node's cores are shared out."""
    on_gpus = any(node.get("GPU", 0) >= 1 for node in nodes)
    placements = []
    for node in nodes:
        cpus = int(node.get("CPU", 0))
        if on_gpus:
            count = int(node.get("GPU", 0))
        else:
            count = min(cpus, most or math.ceil(cpus / _CORES_AN_ACTOR))
        placements += [Placement(cpus // count, int(on_gpus)) for _ in range(count)]
    return placements[:most]


@contextmanager
def connected(address: str | None, **resources: Any) -> Iterator[None]:
    """Join Ray at `address`, or start it here, unless the calling program already has."""
    if address is None:
        os.environ.update(_EMBEDDED)  # Ray reads these when it is imported
    import ray
    from ray._private.node import Node

    if ray.is_initialized():
        yield
        return
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address is None:
        # Ray's API server asks cloud metadata addresses where it runs even when the dashboard and
        # usage statistics are off, and no option leaves it out. Actors do not need it.
        with patch.object(Node, "start_api_server"):
            ray.init(
                "local",
                include_dashboard=False,
                object_store_memory=80 * 2**20,  # pixels travel through the Zarr store instead
                _node_ip_address="127.0.0.1",
                **resources,
                **quiet,
            )
    else:
        try:
            ray.init(address, **quiet)
        except (OSError, ValueError) as error:
            raise InputError(f"no Ray cluster answers at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def ray_pool(address: str | None, actors: int | None) -> Iterator[Pool]:
    """A pool whose tasks take the actor's Mapper as their argument."""
    with connected(address):
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        placements = place_actors(nodes, actors)
        if not placements:
            raise InputError("the Ray cluster has no CPUs or GPUs; start a worker node")
        actor_class: Any = ray.remote(Mapper)
        handles = [
            actor_class.options(
                num_cpus=place.cpus,
                num_gpus=place.gpus,
                max_concurrency=TILES_AT_ONCE,
                max_restarts=3,
            ).remote(max(place.cpus, 1))
            for place in placements
        ]
        # On a shared cluster some actors may have to wait for cores; they get work once they run.
        started = [handle.__ray_ready__.remote().future() for handle in handles]
        while not wait(started, _PATIENCE).done:
            say("waiting for free cores or GPUs in the Ray cluster")
        busy: list[list[Future[Any]]] = [[] for _ in handles]

        def submit(task: Any) -> Future[Any]:
            for futures in busy:
                futures[:] = [future for future in futures if not future.done()]
            running = (index for index, start in enumerate(started) if start.done())
            idlest = min(running, key=lambda index: len(busy[index]))
            busy[idlest].append(handles[idlest].run.remote(task).future())
            return busy[idlest][-1]

        try:
            yield Pool(submit, TILES_AT_ONCE * len(handles))
        finally:
            for handle in handles:
                ray.kill(handle)
