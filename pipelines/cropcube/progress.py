"""Progress, which always goes to standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_LOG_SECONDS = 15

Update = Callable[[int, int, str], None]


def say(message: str) -> None:
    _console.print(message)


@contextmanager
def track(label: str) -> Iterator[Update]:
    """Yield `update(done, total, note)`: a bar on a terminal, an occasional line elsewhere."""
    started = last_line = time.monotonic()
    state = ""
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeRemainingColumn(),
        console=_console,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(label, total=None)

    def update(done: int, total: int, note: str) -> None:
        nonlocal last_line, state
        state = f"{label}: {done}/{total} {note}".rstrip()
        bar.update(task, description=state, completed=done, total=total)
        if not _console.is_terminal and time.monotonic() - last_line > _LOG_SECONDS:
            last_line = time.monotonic()
            say(state)

    if _console.is_terminal:
        bar.start()
    try:
        yield update
    finally:
        if _console.is_terminal:
            bar.stop()
    say(f"{state or label} in {time.monotonic() - started:.1f} s")
