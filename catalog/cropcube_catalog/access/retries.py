"""How patient requests are."""

import os
import random

from cropcube_catalog.errors import CatalogError

FIRST_WAIT, LONGEST_WAIT = 0.1, 20.0  # seconds
CONNECT_TIMEOUT = 10.0


def _setting(name: str, default: int) -> int:
    text = os.environ.get(name, str(default))
    if not text.isdecimal():
        raise CatalogError(f"{name} is '{text}'; set it to a whole number.")
    return int(text)


def retry_limit() -> int:
    """How often a request that failed for a passing reason is sent again."""
    return _setting("CROPCUBE_RETRIES", 8)


def read_timeout() -> int:
    """The seconds that a server may stay silent."""
    return max(1, _setting("CROPCUBE_TIMEOUT", 60))


def backoff(attempt: int) -> float:
    """Seconds to wait after a failed attempt, jittered so that workers do not retry in step."""
    return min(LONGEST_WAIT, FIRST_WAIT * 2.0 ** min(attempt, 16)) * random.uniform(0.5, 1.0)


def is_passing(status: int) -> bool:
    """Whether an HTTP status may be different on another try."""
    return status in (408, 429) or (status >= 500 and status != 501)
