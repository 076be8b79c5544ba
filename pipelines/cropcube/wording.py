"""Lists as they stand in messages."""

from collections.abc import Iterable


def some(names: Iterable[object], most: int = 8) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if listed[most:] else "")
