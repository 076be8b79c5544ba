"""Claiming a job's output, for one run at a time."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cropcube.errors import InputError, blamed
from cropcube.store.lease import lease
from cropcube_catalog.paths import (
    AnyPath,
    BucketPath,
    for_each,
    remove,
    write_bytes,
)

_CLAIM = ".cropcube"


@contextmanager
def claim(output: AnyPath, results: Iterable[AnyPath]) -> Iterator[None]:
    """Hold the folder for one run. A run that is killed leaves nothing to clear.

    Raises InputError if another run holds it, or if cropcube has never written here and one of
    `results` exists, which would then be somebody else's file.
    """
    with ExitStack() as stack:
        try:
            _mark(output, list(results))
            if isinstance(output, BucketPath):
                stack.enter_context(lease(output / _CLAIM / "lease"))
            else:
                stack.enter_context(_locked(output))
        except Timeout:
            raise InputError(f"another run is writing to {output}; wait for it to end") from None
        except OSError as error:
            raise blamed(error, f"the output {output} cannot be written") from None
        yield


def _mark(output: AnyPath, results: list[AnyPath]) -> None:
    if not (output / _CLAIM).is_dir():
        for path, is_there in zip(results, for_each(output, _exists, results), strict=True):
            if is_there:
                raise InputError(f"{path} is not from a cropcube job; choose another output")
        write_bytes(output / _CLAIM / "README", b"This marks the output of a cropcube job.\n")


def _exists(path: AnyPath) -> bool:
    return path.exists()


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    """The lock dies with the process. After a run that was killed, its half-written files go."""
    running = output / _CLAIM / "running"
    with FileLock(output / _CLAIM / "lock", timeout=0):
        if running.exists():
            for leftover in list(output.rglob(".cropcube-*")):
                remove(leftover)
        running.touch()
        try:
            yield
        finally:
            running.unlink(missing_ok=True)
