"""Records that stay with the user, in the cache, because what cropcube outputs gets published."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from cropcube.store import formats
from cropcube_catalog.cache import cache_folder


def keep(key: str, value: object) -> None:
    """Best effort: whoever recalls a record must do without it on any other machine too."""
    with suppress(OSError):
        (path := _path(key)).parent.mkdir(0o700, parents=True, exist_ok=True)
        formats.PLACES.write(path, {"value": value})


def recall(key: str) -> Any:
    """None if nothing is kept here under this fingerprint, which may come from anybody's file."""
    with suppress(OSError):
        if re.fullmatch("[0-9a-f]+", key):
            return (formats.PLACES.read(_path(key)) or {}).get("value")
    return None


def _path(key: str) -> Path:
    return cache_folder() / "places" / f"{key}.json"
