"""A lock in object storage, which lapses when its holder stops renewing it.

No clocks are compared: a newcomer watches the object, and takes it if it stays unchanged.
"""

import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cropcube.errors import CropcubeError
from cropcube.progress import say
from cropcube.stopping import stop_with
from cropcube_catalog.paths import BucketPath
from cropcube_catalog.paths.bucket import Condition

RENEWAL, LAPSE = 3.0, 30.0  # seconds; Google Cloud Storage takes one write a second to an object


@contextmanager
def lease(path: BucketPath) -> Iterator[None]:
    """Raises filelock.Timeout if a living run holds it. A run that loses it is stopped."""
    holder, ended = uuid.uuid4().hex, threading.Event()

    def renew() -> None:
        while not ended.wait(RENEWAL):
            with suppress(OSError):  # the next renewal may get through
                found, condition = _read(path)
                if found != holder:
                    stop_with(CropcubeError(f"another run has taken over {path.parent.parent}"))
                    return
                _write(path, holder, condition)

    try:
        with FileLock(_pulse(holder)):
            _take(path, holder)
            renewer = threading.Thread(target=renew, daemon=True)
            renewer.start()
            try:
                yield
            finally:
                ended.set()
                renewer.join(RENEWAL)
                with suppress(OSError):
                    if _read(path)[0] == holder:
                        path.unlink()
    finally:
        _pulse(holder).unlink(missing_ok=True)


def _take(path: BucketPath, holder: str) -> None:
    other, condition = _read(path)
    if other and not _has_died_here(other):
        say(f"{path.parent.parent} is held; waiting up to {LAPSE:.0f} s to see if that run lives")
        deadline = time.monotonic() + LAPSE
        while other and time.monotonic() < deadline:
            time.sleep(RENEWAL / 4)
            other, now = _read(path)
            if other and now != condition:
                raise Timeout(str(path))
        condition = condition if other else None
    _write(path, holder, condition)
    # Reading back also settles a write whose answer was lost, and servers that ignore conditions.
    if _read(path)[0] != holder:
        raise Timeout(str(path))


def _has_died_here(holder: str) -> bool:
    """A holder on this machine need not be waited for. Raises Timeout if it lives."""
    if not (holder.isalnum() and _pulse(holder).exists()):
        return False
    with suppress(PermissionError), FileLock(_pulse(holder), timeout=0):
        _pulse(holder).unlink()
        return True
    return False


def _pulse(holder: str) -> Path:
    return Path(tempfile.gettempdir(), f"cropcube-{holder}.lock")


def _read(path: BucketPath) -> tuple[str | None, Condition | None]:
    try:
        content, condition = path.read_versioned()
    except FileNotFoundError:
        return None, None
    return content.decode(errors="replace").partition(" ")[0] or "unknown", condition


def _write(path: BucketPath, holder: str, condition: Condition | None) -> None:
    path.put_if(f"{holder} {time.time_ns()}".encode(), condition)
