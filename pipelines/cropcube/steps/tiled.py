"""What the steps that fill a store tile by tile share: resume, failures and the final swap."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from cropcube.engines.results import StartPool, raise_failures
from cropcube.engines.runner import Failure, run_tasks
from cropcube.errors import InputError
from cropcube.space.windows import Window
from cropcube.store.files import fingerprint
from cropcube.store.tiles import TileStore

_RESTS = (1, 4)  # seconds; a worker of a run that was killed may be writing the same tile again


@dataclass(frozen=True)
class TileTask:
    """Subclasses are callable, and end by writing `tile` to `store` under `fingerprint`."""

    store: TileStore
    tile: Window
    fingerprint: str


Task = TypeVar("Task", bound=TileTask, covariant=True)


@dataclass(frozen=True)
class TiledOutput(Generic[Task]):
    """A store and the tasks that fill it. The tasks write to `store.working()`."""

    store: TileStore
    tasks: Sequence[Task]

    def pending(self) -> list[Task]:
        done = self.store.working().done()
        return [task for task in self.tasks if done.get(task.tile.name) != task.fingerprint]

    @cached_property
    def fingerprints(self) -> dict[Window, str]:
        return {task.tile: task.fingerprint for task in self.tasks}

    @property
    def fingerprint(self) -> str:
        return fingerprint([task.fingerprint for task in self.tasks])

    def under(self, window: Window) -> list[str | None]:
        """The fingerprints of the tiles that a window touches."""
        layout = self.store.layout
        tiles = window.tiles(layout.tile, (layout.grid.height, layout.grid.width))
        return [self.fingerprints.get(tile) for tile in tiles]


def fill(
    outputs: Sequence[TiledOutput[TileTask]], start_pool: StartPool, label: str
) -> list[list[object]]:
    """Run what is pending, and return what the tasks returned, for each output.

    A tile that fails does not stop the others; an error with the causes follows at the end.
    """
    pending = [output.pending() for output in outputs]
    failures: list[tuple[TileTask, Failure]] = []
    results: dict[int, object] = {}
    if any(pending):
        with start_pool() as pool:
            for output in outputs:
                output.store.working().create()
            for task, result in run_tasks(pool, [t for tasks in pending for t in tasks], label):
                results[id(task)] = result
                if isinstance(result, Failure):
                    task.store.record_failure(task.tile, result.message)
                    failures.append((task, result))
                elif len(results) == len(failures) + 1:  # the first to succeed
                    _check_arrived([task])
        for tasks in pending:
            _check_arrived([task for task in tasks if not isinstance(results[id(task)], Failure)])
    unfinished = {task.store.path for task, _ in failures}
    for output in outputs:
        working = output.store.working()
        if working.path not in unfinished:
            working.keep_only(output.fingerprints)
            output.store.adopt(working)
    total = sum(len(output.tasks) for output in outputs)
    raise_failures([failure for _, failure in failures], total, label)
    return [[results[id(task)] for task in tasks] for tasks in pending]


def _check_arrived(tasks: Sequence[TileTask]) -> None:
    """A worker with a disk or an endpoint of its own writes its tiles where nobody reads them."""
    lost = tasks
    for rest in (0, *_RESTS):
        time.sleep(rest)
        done = lost[0].store.done() if lost else {}
        if not (lost := [task for task in lost if done.get(task.tile.name) != task.fingerprint]):
            return
    raise InputError(
        f"a worker wrote tile {lost[0].tile.name}, but it is not in {lost[0].store.path}; give "
        "an output that all machines reach, such as s3://BUCKET/FOLDER, and run again"
    )
