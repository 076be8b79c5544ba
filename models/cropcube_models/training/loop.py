"""The steps of a run, on one worker or on each of a torch.distributed group."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from cropcube_models.devices import DTYPES
from cropcube_models.errors import ModelError
from cropcube_models.networks import Schedule
from cropcube_models.training.checkpoint import Checkpoint
from cropcube_models.training.optimiser import Optimiser, rate_at

Progress = Callable[[int, int, float], None]
"""Called after every step with the steps done, their total and the loss."""


@dataclass(frozen=True)
class Share:
    """This worker's place among those that split each batch."""

    rank: int = 0
    workers: int = 1

    @classmethod
    def of_group(cls) -> "Share":
        if distributed.is_available() and distributed.is_initialized():
            return cls(distributed.get_rank(), distributed.get_world_size())
        return cls()


class Batcher(Protocol):
    def draw(self, step: int, device: torch.device, share: Share) -> tuple[Tensor, Tensor]:
        """Features (n, channel, y, x) and targets (n, y, x) from 0, with -1 for no label."""


@dataclass(frozen=True)
class Loop:
    """Trains the parameters of `network` that require a gradient."""

    network: nn.Module
    batches: Batcher
    schedule: Schedule
    device: torch.device
    precision: str
    share: Share = Share()

    def run(self, checkpoint: Checkpoint | None, progress: Progress | None) -> list[float]:
        """The loss of every step. Raises ModelError if it diverges."""
        schedule = self.schedule
        optimiser = Optimiser(self.network, DTYPES[self.precision], schedule.optimiser)
        tensors = {**self.network.state_dict(), **optimiser.state}
        losses = checkpoint.restore(tensors) if checkpoint else []
        for step in range(len(losses), schedule.steps):
            for module in self.network.modules() if schedule.is_settling(step) else ():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
            losses.append(self._gradients(step))
            if not math.isfinite(losses[-1]):
                raise ModelError(f"Training diverged at step {step + 1}; lower the learning rate.")
            optimiser.update(step, rate_at(step, schedule))
            if checkpoint and self.share.rank == 0:
                checkpoint.offer(tensors, losses)
            if progress:
                progress(len(losses), schedule.steps, losses[-1])
        return losses

    def _gradients(self, step: int) -> float:
        x, targets = self.batches.draw(step, self.device, self.share)
        x = x.to(DTYPES[self.precision]).contiguous(memory_format=torch.channels_last)
        halved = self.precision == "bfloat16"
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=halved):
                logits = self.network(x)
            # Summed here, because the kernel's own mean adds in no fixed order on a GPU.
            each = functional.cross_entropy(logits, targets, ignore_index=-1, reduction="none")
            labelled = (targets >= 0).sum()
            self._add_up(labelled)
            loss = each.sum() / labelled
            loss.backward()
        loss = loss.detach()
        self._add_up(loss, *self._found())
        return loss.item()

    def _found(self) -> Iterator[Tensor]:
        return (p.grad for p in self.network.parameters() if p.grad is not None)

    def _add_up(self, *tensors: Tensor) -> None:
        """Sum over the workers, in place and in one message."""
        if self.share.workers > 1:
            flat = torch.cat([each.reshape(-1) for each in tensors])
            distributed.all_reduce(flat)
            for each, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                each.copy_(part.view(each.shape))
