"""Telling the user when a cluster has nothing to run tasks on."""

import time

from cropcube.progress import say

_FIRST, _AGAIN = 10, 60  # seconds


class Waiting:
    def __init__(self) -> None:
        self._due: float | None = None

    def on(self, what: str | None) -> None:
        """Call it often, with None while nothing is missing."""
        now = time.monotonic()
        if what is None:
            self._due = None
        elif self._due is None:
            self._due = now + _FIRST
        elif now > self._due:
            self._due = now + _AGAIN
            say(f"waiting for {what}")
