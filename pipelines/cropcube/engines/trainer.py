"""One training worker on Ray, and how it meets the others with no shared disk."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import ray

from cropcube.engines.trainers import Work
from cropcube.errors import as_input_error

PROGRESS = "progress"
REPORT_SECONDS = 1.0
_MEETING = timedelta(minutes=5)


@dataclass(frozen=True)
class Trainer:
    """`board` names an actor that keeps values by name for the driver and the workers."""

    work: Work
    board: str
    workers: int
    threads: int

    def __call__(self) -> None:
        import torch

        torch.set_num_threads(self.threads)
        board = ray.get_actor(self.board)
        rank, reported = self._join(board) if self.workers > 1 else 0, 0.0

        def progress(step: int, total: int, loss: float) -> None:
            nonlocal reported
            if rank == 0 and (step == total or time.monotonic() > reported + REPORT_SECONDS):
                reported = time.monotonic()
                ray.get(board.put.remote(PROGRESS, (step, total, loss)))

        with as_input_error():
            self.work(progress, rank == 0)
        if self.workers > 1:
            torch.distributed.destroy_process_group()

    def _join(self, board: Any) -> int:
        import torch
        from ray.train import get_context

        rank: int = get_context().get_world_rank()
        here = ray.util.get_node_ip_address()
        for interface, addresses in psutil.net_if_addrs().items():
            if any(each.address == here for each in addresses):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
        kind = "nccl" if torch.cuda.is_available() else "gloo"
        _stores.append(_store_on(board))
        torch.distributed.init_process_group(
            kind, store=_stores[-1], rank=rank, world_size=self.workers
        )
        return rank


_stores: list[Any] = []  # torch holds only the C++ half of one


def _store_on(board: Any) -> Any:
    """Torch's TCP store listens on every interface, and its file store needs a shared disk."""
    from torch.distributed import Store  # type: ignore[attr-defined]

    class BoardStore(Store):
        def set(self, key: str, value: str | bytes) -> None:
            ray.get(board.put.remote(key, value.encode() if isinstance(value, str) else value))

        def get(self, key: str) -> Any:
            self.wait([key])
            return ray.get(board.get.remote(key))

        def add(self, key: str, value: int) -> Any:
            return ray.get(board.add.remote(key, value))

        def check(self, keys: Sequence[str]) -> bool:
            return None not in ray.get([board.get.remote(key) for key in keys])

        def wait(self, keys: Sequence[str], timeout: timedelta = _MEETING) -> None:
            deadline = time.monotonic() + timeout.total_seconds()
            while not self.check(keys):
                if time.monotonic() > deadline:
                    raise TimeoutError("the other trainers did not arrive")
                time.sleep(0.05)

    return BoardStore()
