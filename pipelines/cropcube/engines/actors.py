"""Ray actors for inference that follow the cluster's nodes: on GPUs, or on CPUs where none is."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray
from ray.cloudpickle import dumps
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cropcube.engines.batches import Batch, entrance
from cropcube.engines.mapper import TILES_AT_ONCE, resident
from cropcube.engines.runner import DEATHS, Answer, last_line
from cropcube.engines.waiting import Waiting
from cropcube.errors import CropcubeError

_CORES_AN_ACTOR = 4  # each actor is a process with its own torch, which takes over half a GiB
_LOOK_SECONDS = 1

Nodes = Mapping[str, Mapping[str, float]]
"""Each node's resources, by its id."""


@dataclass(frozen=True)
class Placement:
    node: str
    number: int
    cpus: int
    gpus: float


def live_nodes() -> Nodes:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def has_gpus(nodes: Nodes) -> bool:
    return any(node.get("GPU", 0) >= 1 for node in nodes.values())


def place_actors(nodes: Nodes, gpus: float, most: int | None = None) -> list[Placement]:
    """What each actor asks for, if each takes `gpus` of a GPU. A node's cores are shared out."""
    placements = []
    for name, node in nodes.items():
        cpus = int(node.get("CPU", 0))
        if gpus:
            count = int(node.get("GPU", 0)) * math.floor(1 / gpus + 1e-6)
        else:
            count = min(cpus, most or math.ceil(cpus / _CORES_AN_ACTOR))
        placements += [Placement(name, number, cpus // count, gpus) for number in range(count)]
    return placements[:most]


def deaths(error: BaseException) -> int:
    return int(isinstance(error, RayError) and not isinstance(error, RayTaskError))


class Demand:
    """Empty tasks that wait for room, which is what makes Ray's autoscaler add nodes.

    Unlike `request_resources`, they override no other program's wish, and end with the driver.
    """

    def __init__(self) -> None:
        self._nothing: Any = ray.remote(lambda: None)
        self._pending: list[tuple[tuple[int, float], Any]] = []

    def keep(self, count: int, cpus: int = 1, gpus: float = 0) -> None:
        kept: list[tuple[tuple[int, float], Any]] = []
        for shape, task in self._pending:
            if len(kept) < count and shape == (cpus, gpus):
                kept += [(shape, task)] if ray.wait([task], timeout=0)[1] else []
            else:
                ray.cancel(task)
        ask = self._nothing.options(num_cpus=cpus, num_gpus=gpus, max_retries=0)
        self._pending = kept + [((cpus, gpus), ask.remote()) for _ in range(count - len(kept))]


@dataclass
class _Actor:
    handle: Any
    started: Answer
    busy: list[Answer] = field(default_factory=list)


class Actors:
    """At most `most` of them. On a cluster that may grow, a `share` of a GPU is waited for."""

    def __init__(self, most: int | None, share: float | None, may_grow: bool) -> None:
        self._most, self._may_grow = most, may_grow
        self._share = math.floor((share or 1) * 10_000 + 1e-6) / 10_000  # Ray's precision
        self._on_gpus = may_grow and share is not None
        self._actors: dict[Placement, _Actor] = {}
        self._ready: list[Placement] = []
        self._looked, self._stillborn = -math.inf, 0
        self._demand, self._waiting = Demand(), Waiting()
        enter = entrance("Ray")

        class Mapper:  # nested for the same reason as `enter`
            def run(self, payload: bytes) -> object:
                return enter(payload)

        self._class: Any = ray.remote(Mapper)

    def slots(self, unfinished: int) -> int:
        self._drop_dead()
        if time.monotonic() > self._looked + _LOOK_SECONDS:
            self._follow(unfinished)
            self._looked = time.monotonic()
        # On a shared cluster some actors have to wait for cores; they get work once they run.
        self._ready = [
            place
            for place, actor in self._actors.items()
            if actor.started.done() and bool(place.gpus) == self._on_gpus
        ]
        lacking = f"free {'GPUs' if self._on_gpus else 'cores'} in the Ray cluster"
        self._waiting.on(None if self._ready else lacking)
        return TILES_AT_ONCE * len(self._ready)

    def submit(self, tasks: Sequence[Any]) -> Answer:
        place = min(self._ready, key=lambda place: len(self._actors[place].busy))
        actor, batch = self._actors[place], Batch("", tasks, partial(resident, max(place.cpus, 1)))
        actor.busy.append(actor.handle.run.remote(dumps(batch)).future())
        return actor.busy[-1]

    def close(self) -> None:
        self._demand.keep(0)
        for actor in self._actors.values():
            ray.kill(actor.handle)

    def _drop_dead(self) -> None:
        for place, actor in list(self._actors.items()):
            ended = [each for each in (actor.started, *actor.busy) if each.done()]
            actor.busy = [each for each in actor.busy if each not in ended]
            if any(deaths(error) for each in ended if (error := each.exception())):
                ray.kill(self._actors.pop(place).handle)  # it may only be out of reach
                self._stillborn += actor.started.exception() is not None
                if self._stillborn >= DEATHS and not self._ready:
                    cause = last_line(actor.started.exception())
                    raise CropcubeError(f"Ray cannot start actors ({cause}); see its nodes' logs")
            elif ended:
                self._stillborn = 0

    def _follow(self, unfinished: int) -> None:
        nodes = live_nodes()
        self._on_gpus |= has_gpus(nodes)  # a GPU that is lost is waited for
        gpus = self._share if self._on_gpus else 0
        wanted = place_actors(nodes, gpus, self._most)
        for place in self._actors.keys() - set(wanted):
            if not self._actors[place].busy:
                ray.kill(self._actors.pop(place).handle)
        for place in wanted:
            if place not in self._actors:
                self._actors[place] = self._start(place)
        if self._may_grow:  # ask for twice as many, while there is work for them
            useful = min(math.ceil(unfinished / TILES_AT_ONCE), self._most or unfinished)
            starting = not all(actor.started.done() for actor in self._actors.values())
            more = 0 if starting else min(useful - len(wanted), max(len(wanted), 1))
            self._demand.keep(max(more, 0), max((place.cpus for place in wanted), default=1), gpus)

    def _start(self, place: Placement) -> _Actor:
        # Left to itself Ray may put a small actor where a large one was to go, and a GPU idles.
        pinned = NodeAffinitySchedulingStrategy(place.node, soft=False)
        handle = self._class.options(
            num_cpus=place.cpus,
            num_gpus=place.gpus,
            max_concurrency=TILES_AT_ONCE,
            scheduling_strategy="DEFAULT" if self._most else pinned,
        ).remote()
        return _Actor(handle, handle.__ray_ready__.remote().future())
