"""The libraries of the `spectra` extra."""

from importlib import import_module
from typing import Any

from cropcube.errors import InputError


def optional(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{purpose} needs the spectra extra; run: pip install 'cropcube[spectra]'"
        ) from None
