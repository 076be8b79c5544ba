"""The worker's side of the runner: a few tasks at a time, and a report of how they went."""

import ctypes
import errno
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from cropcube.errors import InputError
from cropcube_catalog import traffic
from cropcube_catalog.paths import is_full

# Long enough to hide the milliseconds that an engine takes for each of its tasks, and short
# enough that a worker which dies takes little finished work with it.
SECONDS = 0.25
_IMPORTED = uuid.uuid4().hex


@dataclass(frozen=True)
class Failure:
    message: str
    bad_input: bool
    disk_full: bool = False

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        # GDAL and Rust libraries give the system's words, but not its number.
        if is_full(error) or os.strerror(errno.ENOSPC) in str(error):
            return cls(str(error), bad_input=False, disk_full=True)
        if isinstance(error, InputError):
            return cls(str(error), bad_input=True)
        return cls(f"{type(error).__name__}: {error}", bad_input=False)


@dataclass(frozen=True)
class Report:
    """`results` has a value or a Failure for each of the first tasks; the rest were not begun."""

    results: list[Any]
    seconds: float
    process: str
    read: int
    written: int


@dataclass(frozen=True)
class Batch:
    """`pool` names who sent it. Each task is called with what `arguments` gives in the worker."""

    pool: str
    tasks: Sequence[Callable[..., Any]]
    arguments: Callable[[], tuple[Any, ...]] = tuple
    seconds: float = SECONDS

    def __call__(self) -> Report:
        started, results = time.monotonic(), []
        with suppress(_Abandoned), _here.running(self.pool):
            for task in self.tasks:
                if self.pool in _here.abandoned:
                    break
                try:
                    results.append(task(*self.arguments()))
                except Exception as error:
                    results.append(Failure.of(error))
                if time.monotonic() - started > 2 * self.seconds:
                    break
        return Report(results, time.monotonic() - started, _process(), *_here.unreported())


def received(answer: Report | str) -> Report:
    """Take a worker's answer in the driver. Raises InputError if it could not run our tasks."""
    if isinstance(answer, str):
        raise InputError(answer)
    if answer.process != _process():
        traffic.add(read=answer.read, written=answer.written)
    return answer


def entrance(engine: str) -> Callable[[bytes], Report | str]:
    """The function that runs a pickled Batch on a cluster.

    It is nested and uses no name of this module, so it travels as code. Neither a scheduler nor a
    worker that is to be refused needs cropcube to load it.
    """
    ours = version("cropcube")

    def enter(payload: bytes) -> "Report | str":
        import pickle
        import socket
        from importlib import metadata

        try:
            theirs = f"cropcube {metadata.version('cropcube')}"
        except ImportError:
            theirs = "no cropcube"
        if theirs != f"cropcube {ours}":
            return (
                f"the {engine} worker on {socket.gethostname()} has {theirs} and this program has "
                f"cropcube {ours}; install the same version on every worker"
            )
        return pickle.loads(payload)()  # type: ignore[no-any-return]

    return enter


def abandon(pool: str) -> None:
    """Interrupt a pool's batches in the threads of this process, as Ctrl-C does the main thread."""
    with _here.lock:
        _here.abandoned.add(pool)
        for thread, owner in _here.threads.items():
            if owner == pool:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(_Abandoned)
                )


class _Abandoned(BaseException):
    pass


class _Process:
    """What the batches of one process share. The counters of traffic are the process's too."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.threads: dict[int, str] = {}
        self.abandoned: set[str] = set()
        self._owed = self._counted = (0, 0)

    @contextmanager
    def running(self, pool: str) -> Iterator[None]:
        try:
            with self.lock:
                self._count()
                self.threads[threading.get_ident()] = pool
            yield
        finally:
            with self.lock:
                self._count()
                self.threads.pop(threading.get_ident(), None)

    def unreported(self) -> tuple[int, int]:
        """The bytes read and written that no other batch has reported."""
        with self.lock:
            owed, self._owed = self._owed, (0, 0)
        return owed

    def _count(self) -> None:
        before, now = self._counted, traffic.totals()
        self._counted = now
        if self.threads:  # what a worker does between batches is not ours
            self._owed = self._owed[0] + now[0] - before[0], self._owed[1] + now[1] - before[1]


_here = _Process()


def _process() -> str:
    return f"{_IMPORTED}-{os.getpid()}"  # containers share process ids, and forks share imports
