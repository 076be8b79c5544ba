"""Progress, which always goes to standard error: for people, or as a JSON object to a line."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from rich import progress
from rich.console import Console

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_LOG_SECONDS = 15
_as_json = False

Update = Callable[[int, int, str], None]


def log_as_json() -> None:
    """From now on, and the libraries' logs and warnings too."""
    global _as_json
    _as_json = True

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            log(self.format(record), level=record.levelname.lower(), logger=record.name)

    logging.basicConfig(handlers=[Handler(logging.WARNING)], format="%(message)s", force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda *error: logging.critical("cropcube has a fault", exc_info=error)


def adopt_logger(name: str) -> None:
    """Bring a library that prints its own log into the JSON log, if that is on."""
    if _as_json:
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [], True


def log(message: str, level: str = "info", **fields: object) -> None:
    """A line that only the JSON log has."""
    if _as_json:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        line = {"time": now, "level": level, "message": message, **fields}
        sys.stderr.write(json.dumps(line, ensure_ascii=False, default=str) + "\n")


def say(message: str, level: str = "info", **fields: object) -> None:
    if _as_json:
        log(message, level, **fields)
    else:
        _console.print(message)


@contextmanager
def track(label: str) -> Iterator[Update]:
    """Yield `update(done, total, note)`: a bar on a terminal, an occasional line elsewhere."""
    started = last_line = time.monotonic()
    state, has_bar = "", _console.is_terminal and not _as_json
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
        if has_bar:
            bar.update(task, description=state, completed=done, total=total)
        elif time.monotonic() - last_line > _LOG_SECONDS:
            last_line = time.monotonic()
            say(state, task=label, done=done, total=total)

    if has_bar:
        bar.start()
    try:
        yield update
    finally:
        if has_bar:
            bar.stop()
    seconds = round(time.monotonic() - started, 1)
    say(f"{state or label} in {seconds} s", task=label, seconds=seconds)
