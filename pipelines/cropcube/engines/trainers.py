"""Where a network is trained: in this process, or on workers of Ray."""

from collections.abc import Callable
from dataclasses import dataclass

from cropcube.engines.ray import connected, is_embedded

Progress = Callable[[int, int, float], None]
Work = Callable[[Progress, bool], None]
"""What every worker runs, from its last checkpoint. The flag is true on the one that writes."""

_LEAST_BATCH = 8  # for each worker by default, or batch norm would see too little


@dataclass(frozen=True)
class Trainers:
    """`address` is a Ray cluster's. Without a `count`, there is a worker for each GPU.

    A trainer takes a whole GPU; a `gpu_share` only says that a cluster's GPUs are worth a wait.
    """

    address: str | None = None
    count: int | None = 1
    gpu_share: float | None = None

    def run(self, work: Work, batch: int, progress: Progress) -> None:
        most = self.count or max(batch // _LEAST_BATCH, 1)
        if is_embedded(self.address):
            import torch

            if most == 1 or (not self.count and torch.cuda.device_count() < 2):
                work(progress, True)
                return
        with connected(self.address):
            from cropcube.engines.crew import Crew

            may_grow = not is_embedded(self.address)
            Crew(self.count, most, may_grow and bool(self.gpu_share), may_grow).run(work, progress)
