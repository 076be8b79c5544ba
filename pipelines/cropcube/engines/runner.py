"""The one loop that gives every step its progress, retries and bounded work in flight."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from cropcube.errors import InputError
from cropcube.progress import track

ATTEMPTS = 3

Task = TypeVar("Task")


@dataclass(frozen=True)
class Pool:
    """`submit` starts `attempt(task, ...)` somewhere. `slots` tasks keep the pool busy."""

    submit: Callable[[Any], Future[Any]]
    slots: int


@dataclass(frozen=True)
class Failure:
    message: str
    bad_input: bool


def attempt(task: Callable[..., Any], *arguments: Any) -> Any:
    """Run a task in a worker. Bad input comes back as a value: trying again would not help."""
    try:
        return task(*arguments)
    except InputError as error:
        return Failure(str(error), bad_input=True)


@contextmanager
def thread_pool(threads: int = 4, *arguments: Any) -> Iterator[Pool]:
    """Threads of this process, for work too small to be worth a cluster. Tasks get `arguments`."""
    with ThreadPoolExecutor(threads) as executor:
        yield Pool(lambda task: executor.submit(attempt, task, *arguments), threads)


def run_tasks(pool: Pool, tasks: Sequence[Task], label: str) -> Iterator[tuple[Task, Any]]:
    """Yield each task with its result or its Failure, in the order in which they end."""
    waiting = deque((task, 1) for task in tasks)
    running: dict[Future[Any], tuple[Task, int]] = {}
    ended = 0
    with track(label) as update:
        while waiting or running:
            while waiting and len(running) < pool.slots:
                task, tries = waiting.popleft()
                running[pool.submit(task)] = task, tries
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, tries = running.pop(future)
                try:
                    result = future.result()
                except Exception as error:
                    if tries < ATTEMPTS:
                        waiting.append((task, tries + 1))
                        continue
                    result = Failure(f"{type(error).__name__}: {error}", bad_input=False)
                ended += 1
                update(ended, len(tasks), "tiles")
                yield task, result
