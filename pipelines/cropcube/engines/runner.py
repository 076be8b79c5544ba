"""The one loop that gives every step its progress, retries and bounded work in flight."""

import heapq
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from cropcube.engines.batches import SECONDS, Batch, Failure, Report, abandon, received
from cropcube.errors import PartlyFailedError
from cropcube.progress import track

__all__ = ["ATTEMPTS", "DEATHS", "Failure", "Pool", "run_tasks", "thread_pool"]

ATTEMPTS = 3
DEATHS = 12  # of workers under one task, before the task is taken for their cause
_SUSPECT = 3  # deaths, after which a task shares no worker with another such
_BACK_OFF = 0.2  # seconds before a second attempt; five times as long before a third
_LOOK_SECONDS = 0.5  # between looks at the size of a pool
_LARGEST_BATCH = 256

Task = TypeVar("Task")
Answer = Future[Report | str]


@dataclass(frozen=True)
class Pool:
    """`submit` starts a Batch of those tasks somewhere.

    `slots` is told how many tasks are unfinished, and says how many batches should be in flight
    now. `deaths` says of a batch's error how many workers died under it.
    """

    submit: Callable[[Sequence[Any]], Answer]
    slots: Callable[[int], int]
    deaths: Callable[[BaseException], int] = lambda _: 0
    seconds: float = SECONDS  # of work in a batch


@contextmanager
def thread_pool(threads: int = 4, *arguments: Any) -> Iterator[Pool]:
    """Threads of this process, for work too small to be worth a cluster. Tasks get `arguments`."""
    name, executor = uuid.uuid4().hex, ThreadPoolExecutor(threads)
    wait = True
    try:
        yield Pool(
            lambda tasks: executor.submit(Batch(name, tasks, lambda: arguments)), lambda _: threads
        )
    except KeyboardInterrupt:
        abandon(name)
        wait = False
        raise
    finally:
        executor.shutdown(wait, cancel_futures=True)


def run_tasks(pool: Pool, tasks: Sequence[Task], label: str) -> Iterator[tuple[Task, Any]]:
    """Yield each task with its result or its Failure, in the order in which they end.

    Raises PartlyFailedError at the first full disk, and InputError for a worker of another version.
    """
    queue, ended = _Queue(len(tasks)), 0
    running: dict[Answer, list[int]] = {}
    answers: SimpleQueue[Answer] = SimpleQueue()
    with track(label) as update:
        while ended < len(tasks):
            slots = pool.slots(len(tasks) - ended)
            while len(running) < slots and (numbers := queue.take(slots)):
                answer = pool.submit([tasks[number] for number in numbers])
                running[answer] = numbers
                answer.add_done_callback(answers.put)
            try:
                answer = answers.get(timeout=queue.patience())
            except Empty:
                continue
            for number, result in queue.settle(running.pop(answer), answer, pool):
                if isinstance(result, Failure) and result.disk_full:
                    raise full_disk(label, result)
                ended += 1
                update(ended, len(tasks), "tiles")
                yield tasks[number], result


def last_line(error: BaseException | None) -> str:
    """Ray's errors quote a whole traceback, which ends with the cause."""
    return str(error).strip().rpartition("\n")[2].rstrip(".")


def full_disk(label: str, failure: Failure) -> PartlyFailedError:
    return PartlyFailedError(
        f"{label} stopped because a disk is full ({failure.message}); make room and run again"
    )


class _Queue:
    """The tasks that are not in flight, by number, and what has happened to each."""

    def __init__(self, count: int) -> None:
        self._waiting = deque(range(count))
        self._resting: list[tuple[float, int]] = []
        self._suspects: deque[int] = deque()
        self._on_trial: int | None = None
        self._tries: Counter[int] = Counter()
        self._deaths: Counter[int] = Counter()
        self._size = 1

    def take(self, slots: int) -> list[int]:
        """The next batch, if there is one. A task that has been in trouble goes alone."""
        if self._resting and self._resting[0][0] <= time.monotonic():
            return [heapq.heappop(self._resting)[1]]
        if self._suspects and self._on_trial is None:
            self._on_trial = self._suspects.popleft()
            return [self._on_trial]
        size = min(self._size, max(len(self._waiting) // slots, 1), len(self._waiting))
        return [self._waiting.popleft() for _ in range(size)]

    def patience(self) -> float:
        rest = self._resting[0][0] - time.monotonic() if self._resting else 0
        return min(rest, _LOOK_SECONDS) if rest > 0 else _LOOK_SECONDS

    def settle(self, numbers: list[int], answer: Answer, pool: Pool) -> Iterator[tuple[int, Any]]:
        """The tasks of a batch that have ended for good. The others are queued again."""
        if self._on_trial in numbers:
            self._on_trial = None
        try:
            outcome = answer.result()
        except Exception as error:
            if deaths := pool.deaths(error):
                yield from self._lost(numbers, deaths)
                return
            results = [Failure.of(error)] * len(numbers)
        else:
            report = received(outcome)
            results = report.results
            fitting = int(pool.seconds * len(results) / (report.seconds + 1e-6))
            self._size = max(min(fitting, 2 * self._size, _LARGEST_BATCH), 1)
        self._waiting.extendleft(reversed(numbers[len(results) :]))
        for number, result in zip(numbers, results, strict=False):
            if isinstance(result, Failure) and not (result.bad_input or result.disk_full):
                self._tries[number] += 1
                if self._tries[number] < ATTEMPTS:
                    self._rest(number, _BACK_OFF * 5 ** (self._tries[number] - 1))
                    continue
            yield number, result

    def _lost(self, numbers: list[int], deaths: int) -> Iterator[tuple[int, Failure]]:
        """Machines come and go, so this is no attempt. But one tile may be what kills them."""
        for number in numbers:
            self._deaths[number] += deaths
            if self._deaths[number] >= DEATHS:
                cause = f"{DEATHS} workers died under one tile, perhaps for lack of memory"
                yield number, Failure(f"{cause}; lower tile in [compute]", bad_input=False)
            elif self._deaths[number] >= _SUSPECT:
                self._suspects.append(number)
            else:
                self._rest(number, _BACK_OFF)

    def _rest(self, number: int, seconds: float) -> None:
        heapq.heappush(self._resting, (time.monotonic() + seconds, number))
