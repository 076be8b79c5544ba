"""Claiming a job's output folder."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cropcube.errors import InputError

_CLAIM = ".cropcube"


@contextmanager
def claim(output: Path, results: Iterable[Path]) -> Iterator[None]:
    """Hold the folder for one run. The lock dies with the process, so none is left to clear.

    Raises InputError if another run holds it, or if cropcube has never written here and one of
    `results` exists, which would then be somebody else's file.
    """
    foreign = [] if (output / _CLAIM).is_dir() else [path for path in results if path.exists()]
    if foreign:
        raise InputError(f"{foreign[0]} is not from a cropcube job; choose another output")
    try:
        (output / _CLAIM).mkdir(parents=True, exist_ok=True)
        lock = FileLock(output / _CLAIM / "lock")
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is writing to {output}; wait for it to end") from None
    except OSError as error:
        raise InputError(f"the output {output} cannot be written: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
