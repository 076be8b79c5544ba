"""The version in the JSON file of every kind of model folder."""

import json
from pathlib import Path

from cropcube_models.errors import NewerModelError

KEY = "format_version"


def refuse_newer(spec: Path, version: int) -> None:
    """Before a model is read or replaced. An absent or damaged file is the caller's to explain."""
    try:
        found = int(json.loads(spec.read_bytes())[KEY])
    except (OSError, ValueError, LookupError, TypeError, OverflowError):
        return
    if found > version:
        raise NewerModelError(
            f"The model at {spec.parent} has format {found} and this version reads up to "
            f"{version}; upgrade cropcube."
        )
