"""The user's own folder for what is never published, and may be deleted at any time."""

import os
from pathlib import Path


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("CROPCUBE_CACHE") or Path(base, "cropcube"))
