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
    """`run` identifies the settings and the data; `tensors` are the run's own, not copies."""

    folder: Path
    run: str
    tensors: Mapping[str, Tensor]

    def save(self, losses: list[float]) -> None:
        """Record the tensors after as many steps as there are losses."""
        header = {"run": self.run, "losses": json.dumps(losses)}
        write_tensors(self.folder / CHECKPOINT_FILE, self.tensors, header)

    def restore(self) -> list[float]:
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
                saved = {name: file.get_tensor(name) for name in self.tensors}
        except (OSError, SafetensorError, ValueError):
            return []
        for name, tensor in self.tensors.items():
            tensor.copy_(saved[name])
        return losses

    def remove(self) -> None:
        """Delete the file, and its folder if nothing else is there."""
        (self.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()
