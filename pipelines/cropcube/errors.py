"""The errors that cropcube raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager

from cropcube_catalog.errors import CatalogError, UnavailableError
from cropcube_models.errors import ModelError


class CropcubeError(Exception):
    """The work could not be finished. The message says why."""


class InputError(CropcubeError):
    """Something that the user gave is wrong. The message names the cause and the fix."""


@contextmanager
def as_input_error(prefix: str = "") -> Iterator[None]:
    """Bring the catalog's and the models' errors under this package's root.

    Works as a decorator too. `prefix` says which input was being handled.
    """
    try:
        yield
    except UnavailableError as error:
        raise CropcubeError(f"{prefix}{error}") from None
    except (CatalogError, ModelError, InputError) as error:
        raise InputError(f"{prefix}{error}") from None
