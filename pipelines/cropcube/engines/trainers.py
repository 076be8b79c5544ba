"""Where a network is trained: in this process, or on several workers of Ray Train."""

import json
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cropcube.engines.ray import connected
from cropcube.errors import CropcubeError, InputError, as_input_error
from cropcube.store.files import write_json
from cropcube_catalog.paths import scratch, write_bytes

Progress = Callable[[int, int, float], None]
Work = Callable[[Progress, bool], None]
"""What every worker runs. The flag is true on the one that writes the result."""

_LEAST_BATCH = 8  # for each worker by default, or batch norm would see too little
_REPORT_SECONDS = 1.0
_GROUP, _PROGRESS, _REFUSAL = "group", "progress.json", "refusal.txt"


@dataclass(frozen=True)
class Trainers:
    """`address` is a Ray cluster's. Without a `count`, there is a worker for each GPU."""

    address: str | None = None
    count: int | None = 1

    def run(self, work: Work, folder: Path, batch: int, progress: Progress) -> None:
        """`folder` is one that every worker can reach."""
        import torch

        most = self.count or max(batch // _LEAST_BATCH, 1)
        if self.address is None and (
            most == 1 or (not self.count and torch.cuda.device_count() < 2)
        ):
            work(progress, True)
            return
        with connected(self.address):
            import ray

            resources = ray.cluster_resources()
            gpus, cpus = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
            workers = self.count or min(gpus, most)
            if workers > (gpus or cpus):
                raise InputError(
                    f"{workers} trainers were asked for, but Ray has {gpus} GPU(s) and {cpus} "
                    "core(s); lower trainers in [compute]"
                )
            if not gpus and workers <= 1:
                work(progress, True)
                return
            # A worker must fit on one node.
            cores = min(
                int(n["Resources"].get("CPU", 0)) or cpus for n in ray.nodes() if n["Alive"]
            )
            each = {"CPU": max(min(cpus, cores) // workers, 1)} | ({"GPU": 1} if gpus else {})
            with scratch(folder / _GROUP) as shared:
                _fit(
                    _Worker(work, shared, each["CPU"], self.address is None),
                    workers,
                    each,
                    progress,
                )


@dataclass(frozen=True)
class _Worker:
    work: Work
    shared: Path
    threads: int
    embedded: bool

    def train(self) -> None:
        import torch
        from ray.train import get_context

        rank, workers = get_context().get_world_rank(), get_context().get_world_size()
        if self.embedded:
            os.environ.update(GLOO_SOCKET_IFNAME=_loopback(), NCCL_SOCKET_IFNAME=_loopback())
        torch.set_num_threads(self.threads)
        reported = 0.0

        def progress(step: int, total: int, loss: float) -> None:
            nonlocal reported
            if rank == 0 and (step == total or time.monotonic() > reported + _REPORT_SECONDS):
                reported = time.monotonic()
                write_json(self.shared / _PROGRESS, (step, total, loss))

        # Through a file, because torch's TCP store listens on every interface.
        kind, place = "nccl" if torch.cuda.is_available() else "gloo", self.shared / _GROUP
        store = torch.distributed.FileStore(str(place), workers)  # type: ignore[attr-defined]
        torch.distributed.init_process_group(kind, store=store, rank=rank, world_size=workers)
        try:
            with as_input_error():
                self.work(progress, rank == 0)
        except InputError as error:
            write_bytes(self.shared / _REFUSAL, str(error).encode())
            raise
        torch.distributed.destroy_process_group()


def _loopback() -> str:
    import psutil

    addresses = psutil.net_if_addrs().items()
    return next(name for name, found in addresses if any(a.address == "127.0.0.1" for a in found))


def _fit(worker: _Worker, workers: int, resources: dict[str, int], progress: Progress) -> None:
    from ray.train import RunConfig, ScalingConfig, TrainingFailedError
    from ray.train.backend import Backend
    from ray.train.torch import TorchConfig, TorchTrainer

    class OwnGroup(Backend):
        share_cuda_visible_devices = True

    class Config(TorchConfig):
        @property
        def backend_cls(self) -> Any:
            return OwnGroup

    ended = threading.Event()

    def relay() -> None:
        for last in iter(lambda: ended.wait(_REPORT_SECONDS), None):
            if (worker.shared / _PROGRESS).exists():
                progress(*json.loads((worker.shared / _PROGRESS).read_bytes()))
            if last:
                return

    trainer = TorchTrainer(
        lambda: worker.train(),
        torch_config=Config(),
        scaling_config=ScalingConfig(
            num_workers=workers, use_gpu="GPU" in resources, resources_per_worker=dict(resources)
        ),
        run_config=RunConfig(name="run", storage_path=str(worker.shared)),
    )
    watcher = threading.Thread(target=relay, daemon=True)
    watcher.start()
    try:
        trainer.fit()
    except TrainingFailedError as error:
        if (worker.shared / _REFUSAL).exists():
            raise InputError((worker.shared / _REFUSAL).read_text(encoding="utf-8")) from None
        cause = str(error).strip().splitlines()[-1]
        raise CropcubeError(f"a trainer failed ({cause}); run again to resume") from None
    finally:
        ended.set()
        watcher.join()
