"""The worker that holds a model: a Ray actor's process, or an object in this one."""

import threading
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from cropcube.engines.runner import Pool, thread_pool
from cropcube.errors import as_input_error
from cropcube.store.models import model_at
from cropcube_catalog.paths import AnyPath

if TYPE_CHECKING:
    from cropcube_models.inference.engine import Predictor

# The network takes one window at a time, so while one tile computes the other reads or writes.
TILES_AT_ONCE = 2


class Mapper:
    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        self._predictors: dict[tuple[AnyPath, str], Predictor] = {}
        self.sides: dict[Predictor, int] = {}
        """The largest window to give a model, once it has run out of memory."""

    def predictor(self, model: AnyPath, precision: str) -> "Predictor":
        """The model, loaded on first use."""
        with self._lock, as_input_error():
            if (model, precision) not in self._predictors:
                from cropcube_models.inference.engine import Predictor

                loaded = Predictor(model_at(model), precision=precision, threads=self._threads)
                self._predictors[model, precision] = loaded
            return self._predictors[model, precision]


_resident: dict[int, Mapper] = {}


def resident(threads: int) -> tuple[Mapper]:
    """The arguments of a task in an actor, whose process lasts as long as its pool."""
    return (_resident.setdefault(threads, Mapper(threads)),)


def local_pool() -> AbstractContextManager[Pool]:
    """One Mapper in this process."""
    return thread_pool(TILES_AT_ONCE, Mapper(None))
