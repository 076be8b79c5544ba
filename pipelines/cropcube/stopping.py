"""Ending a run from outside its main thread, or by a signal."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_causes: list[Exception] = []


def stop_with(cause: Exception) -> None:
    """From any thread: have the `stoppable` block raise `cause`."""
    _causes.append(cause)
    _thread.interrupt_main(signal.SIGTERM)


@contextmanager
def stoppable() -> Iterator[None]:
    """SIGTERM unwinds this block as Ctrl-C does, and exits with 143. A second one kills."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    was_stopped = False

    def stop(*_: object) -> None:
        nonlocal was_stopped
        was_stopped = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise KeyboardInterrupt  # which every engine and library already cleans up after

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
        if was_stopped:
            raise _causes.pop() if _causes else SystemExit(128 + signal.SIGTERM)
