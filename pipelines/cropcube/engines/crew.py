"""Training on Ray, seen from the driver: one task, or Ray Train for several workers."""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any

import ray
from ray.cloudpickle import dumps
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cropcube.engines.actors import Demand, Nodes, has_gpus, live_nodes
from cropcube.engines.batches import Batch, Failure, entrance, received
from cropcube.engines.runner import ATTEMPTS, DEATHS, full_disk, last_line
from cropcube.engines.trainer import PROGRESS, REPORT_SECONDS, Trainer
from cropcube.engines.trainers import Progress, Work
from cropcube.engines.waiting import Waiting
from cropcube.errors import CropcubeError, InputError
from cropcube.progress import say

_MOST_CORES = 16  # a worker's; more are of no use to one small batch


@dataclass(frozen=True)
class Shape:
    """How many workers, and what each takes."""

    workers: int
    cpus: int
    gpus: int


@dataclass
class Crew:
    """`count` workers, or else one for each GPU up to `most`. One that dies is replaced."""

    count: int | None
    most: int
    on_gpus: bool
    may_grow: bool

    def run(self, work: Work, progress: Progress) -> None:
        failures = deaths = furthest = 0
        while True:
            error, causes, step = _attempt(work, self._shape(), progress)
            if error is None:
                return
            for cause in causes:
                if cause.disk_full:
                    raise full_disk("training", cause)
                if cause.bad_input:
                    raise InputError(cause.message)
            if step > furthest:  # so that a long run outlives any number of machines
                failures, deaths, furthest = 0, 0, step
            failures, deaths = failures + bool(causes), deaths + (not causes)
            why = causes[0].message if causes else last_line(error)
            if failures >= ATTEMPTS or deaths >= DEATHS:
                raise CropcubeError(f"a trainer failed ({why}); run again to resume")
            say(f"a trainer failed ({why}); resuming from the last checkpoint")

    def _shape(self) -> Shape:
        demand, waiting = Demand(), Waiting()
        try:
            while not (shape := self._fitting(live_nodes())):
                kind = "GPUs" if self.on_gpus else "cores"
                if not self.may_grow:
                    raise InputError(
                        f"{self.count} trainers were asked for, but Ray has fewer {kind}; "
                        "lower trainers in [compute]"
                    )
                waiting.on(f"{kind} for {self.count or 1} trainer(s) in the Ray cluster")
                demand.keep(self.count or 1, 1, int(self.on_gpus))
                time.sleep(REPORT_SECONDS)
        finally:
            demand.keep(0)
        return shape

    def _fitting(self, nodes: Nodes) -> Shape | None:
        self.on_gpus |= has_gpus(nodes)
        sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes.values()]
        if self.on_gpus:
            gpus = sum(gpus for _, gpus in sizes)
            workers = self.count or min(gpus, self.most)
            cores = min((cpus // gpus for cpus, gpus in sizes if gpus), default=0)
            return Shape(workers, min(cores, _MOST_CORES), 1) if 0 < workers <= gpus else None
        workers = self.count or 1
        for cores in range(_MOST_CORES, 0, -1):  # a worker must fit on one node
            if sum(cpus // cores for cpus, _ in sizes) >= workers:
                return Shape(workers, cores, 0)
        return None


def _attempt(
    work: Work, shape: Shape, progress: Progress
) -> tuple[BaseException | None, list[Failure], int]:
    """Ray's error, the causes that workers lived to report, and the last step."""
    name = f"cropcube-{uuid.uuid4().hex}"
    board, enter, step = _board(name), entrance("Ray"), 0
    payload = dumps(Batch("", [Trainer(work, name, shape.workers, max(shape.cpus, 1))]))

    def train() -> None:  # nested for the same reason as `enter`
        import ray

        answer = enter(payload)
        ray.get(ray.get_actor(name).report.remote(answer))
        if isinstance(answer, str) or answer.results != [None]:
            raise RuntimeError("this trainer failed, so the others must not wait for it")

    task = _start(train, shape)
    try:
        ended, is_over = task.future(), False
        while not is_over:
            is_over = bool(wait([ended], REPORT_SECONDS).done)
            if reported := ray.get(board.get.remote(PROGRESS)):
                progress(*reported)
                step = reported[0]
        answers = ray.get(board.reports.remote())
        results = [received(answer).results[0] for answer in answers]
    finally:
        ray.cancel(task, force=True)
        ray.kill(board)
    return ended.exception(), [result for result in results if result], step


def _board(name: str) -> Any:
    class Board:
        def __init__(self) -> None:
            self._values: dict[str, Any] = {}
            self._reports: list[Any] = []

        def put(self, key: str, value: Any) -> None:
            self._values[key] = value

        def get(self, key: str) -> Any:
            return self._values.get(key)

        def add(self, key: str, amount: int) -> int:
            self._values[key] = b"%d" % (total := int(self._values.get(key, 0)) + amount)
            return total

        def report(self, answer: Any) -> None:
            self._reports.append(answer)

        def reports(self) -> list[Any]:
            return self._reports

    actor: Any = ray.remote(Board)
    return actor.options(name=name, **_beside_driver()).remote()


def _beside_driver() -> dict[str, Any]:
    """The options of what must outlive workers. A client's node is the head."""
    node = ray.get_runtime_context().get_node_id()
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


def _start(train: Callable[[], None], shape: Shape) -> Any:
    """The task that ends when all workers have, and takes them along if it is cancelled."""
    workers, each = shape.workers, {"CPU": shape.cpus, "GPU": shape.gpus}

    # In the driver, Ray Train would answer Ctrl-C by exiting with status 0, and fail in a client.
    def fit() -> None:
        import os
        import tempfile

        from ray.train import RunConfig, ScalingConfig
        from ray.train.backend import Backend
        from ray.train.torch import TorchConfig, TorchTrainer

        class OwnGroup(Backend):
            share_cuda_visible_devices = True

        class Config(TorchConfig):
            @property
            def backend_cls(self) -> type:
                return OwnGroup

        class Own(TorchTrainer):
            # That cleaner is a detached actor which needs Ray's API server, and outlives a killed
            # run for ever without one. The end of the driver's job frees the same resources.
            def _create_default_callbacks(self) -> list[object]:
                found = super()._create_default_callbacks()  # type: ignore[misc]
                return [each for each in found if "Cleaner" not in type(each).__name__]

        os.environ["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # one more process, for nothing
        scaling = ScalingConfig(
            num_workers=workers, use_gpu=bool(each["GPU"]), resources_per_worker=dict(each)
        )
        with tempfile.TemporaryDirectory() as folder:  # only Ray Train's controller writes there
            run = RunConfig(name="run", storage_path=folder)
            Own(train, torch_config=Config(), scaling_config=scaling, run_config=run).fit()

    options = _beside_driver() if workers > 1 else {"num_cpus": shape.cpus, "num_gpus": shape.gpus}
    task: Any = ray.remote(max_calls=1, max_retries=0)(fit if workers > 1 else train)
    return task.options(**options).remote()
