"""The worker that holds a model: a Ray actor, or an object in this process."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cropcube.engines.runner import Pool, attempt, thread_pool
from cropcube.errors import as_input_error

if TYPE_CHECKING:
    from cropcube_models.inference.engine import Predictor

# The network takes one window at a time, so while one tile computes the other reads or writes.
TILES_AT_ONCE = 2


class Mapper:
    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        self._predictors: dict[tuple[Path, str], Predictor] = {}

    def predictor(self, model: Path, precision: str) -> "Predictor":
        """The model, loaded on first use."""
        with self._lock, as_input_error():
            if (model, precision) not in self._predictors:
                from cropcube_models.inference.engine import Predictor

                loaded = Predictor(model, precision=precision, threads=self._threads)
                self._predictors[model, precision] = loaded
            return self._predictors[model, precision]

    def run(self, task: Callable[["Mapper"], Any]) -> Any:
        return attempt(task, self)


def local_pool() -> AbstractContextManager[Pool]:
    """One Mapper in this process."""
    return thread_pool(TILES_AT_ONCE, Mapper(None))
