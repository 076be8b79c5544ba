"""The errors that cropcube raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager

from cropcube_catalog.errors import CatalogError, UnavailableError
from cropcube_models.errors import ModelError


class CropcubeError(Exception):
    """The work could not be finished. The message says why."""

    exit_status = 1


class InputError(CropcubeError):
    """Something that the user gave is wrong. The message names the cause and the fix."""

    exit_status = 2


class PartlyFailedError(CropcubeError):
    """Some tiles failed. The others are kept, and running again tries only those."""

    exit_status = 3


def blamed(error: OSError, opening: str) -> CropcubeError:
    """An outage or a full disk is nobody's mistake. Any other failure to reach a file is."""
    from cropcube_catalog.paths import RefusedError, StorageError, is_full

    is_outage = isinstance(error, StorageError) and not isinstance(error, RefusedError)
    kind = CropcubeError if is_outage or is_full(error) else InputError
    return kind(f"{opening}: {error.strerror or error}")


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
