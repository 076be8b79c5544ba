"""How many bytes this process has read and written, on disks and over the network."""

import threading

_lock = threading.Lock()
_read = _written = 0


def add(read: int = 0, written: int = 0) -> None:
    global _read, _written
    with _lock:
        _read, _written = _read + read, _written + written


def totals() -> tuple[int, int]:
    """The bytes read, and those written."""
    return _read, _written
