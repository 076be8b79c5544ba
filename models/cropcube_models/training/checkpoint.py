"""The state of a run, in one safetensors file whose header holds the rest as JSON."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from cropcube_models.weights import write_tensors

CHECKPOINT_FILE = "checkpoint.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    """`run` identifies the settings and the data. It is written after `every` so many steps."""

    folder: Path
    run: str
    every: int

    def offer(self, tensors: Mapping[str, Tensor], losses: list[float]) -> None:
        """Record the tensors after as many steps as there are losses, if it is time."""
        if len(losses) % self.every == 0:
            header = {"run": self.run, "losses": json.dumps(losses)}
            write_tensors(self.folder / CHECKPOINT_FILE, tensors, header)

    def restore(self, tensors: Mapping[str, Tensor]) -> list[float]:
        """Overwrite the tensors and return the losses so far.

        A missing or damaged file, or one from another run, gives no losses: the run starts over
        and ends with the same weights.
        """
        try:
            with safe_open(self.folder / CHECKPOINT_FILE, "pt") as file:  # type: ignore[no-untyped-call,unused-ignore]
                header = file.metadata() or {}
                if header.get("run") != self.run:
                    return []
                losses: list[float] = json.loads(header["losses"])
                saved = {name: file.get_tensor(name) for name in tensors}
        except (OSError, SafetensorError, ValueError):
            return []
        for name, tensor in tensors.items():
            tensor.copy_(saved[name])
        return losses

    def remove(self) -> None:
        """Delete the file, and its folder if nothing else is there."""
        (self.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()
