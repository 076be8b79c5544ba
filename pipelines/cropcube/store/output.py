"""Claiming a job's output, for one run at a time."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from filelock import FileLock, Timeout

from cropcube.errors import InputError, blamed
from cropcube.store import formats
from cropcube.store.lease import lease
from cropcube_catalog.paths import (
    AnyPath,
    BucketPath,
    for_each,
    remove,
    write_bytes,
)

_CLAIM = ".cropcube"


@dataclass(frozen=True)
class Owner:
    """A job's name, and the bounds of its sites in degrees."""

    job: str
    bounds: list[float]

    def may_be(self, other: "Owner") -> bool:
        """A job may be renamed or moved, but one that differs in both is another."""
        corners = [np.reshape(each.bounds, (2, 2)) for each in (self, other)]
        ours, theirs = (shapely.MultiPoint(each).envelope for each in corners)
        return self.job == other.job or 2 * (ours & theirs).area >= (ours | theirs).area


@contextmanager
def claim(
    output: AnyPath, results: Iterable[AnyPath], owner: Owner | None = None
) -> Iterator[None]:
    """Hold the folder for one run. A run that is killed leaves nothing to clear.

    Raises InputError if another run holds it, if it is another job's, or if one of `results`
    exists that no earlier run claimed, which would then be somebody else's file.
    """
    results = list(results)
    with ExitStack() as stack:
        try:
            _mark(output, results)
            if isinstance(output, BucketPath):
                stack.enter_context(lease(output / _CLAIM / "lease"))
            else:
                stack.enter_context(_locked(output))
            if owner:
                _record(output, results, owner)
        except Timeout:
            raise InputError(f"another run is writing to {output}; wait for it to end") from None
        except OSError as error:
            raise blamed(error, f"the output {output} cannot be written") from None
        yield


def _mark(output: AnyPath, results: list[AnyPath]) -> None:
    if not (output / _CLAIM).is_dir():
        _require_absent(output, results)
        write_bytes(output / _CLAIM / "README", b"This marks the output of a cropcube job.\n")


def _record(output: AnyPath, results: list[AnyPath], owner: Owner) -> None:
    """A new year, site or model brings names that the first run did not look at."""
    path = output / _CLAIM / "claim.json"
    names = {result.relative_to(str(output)).as_posix() for result in results}
    if earlier := formats.CLAIM.read(path):
        if not owner.may_be(other := Owner(**earlier["owner"])):
            raise InputError(
                f"{output} holds the results of the job {other.job!r}, for other ground; choose "
                "another output, or give this job that name to replace them"
            )
        _require_absent(output, [output / name for name in sorted(names - {*earlier["names"]})])
        names.update(earlier["names"])
    if (record := {"owner": vars(owner), "names": sorted(names)}) != earlier:
        formats.CLAIM.write(path, record)


def _require_absent(output: AnyPath, results: list[AnyPath]) -> None:
    for path, is_there in zip(results, for_each(output, _exists, results), strict=True):
        if is_there:
            raise InputError(
                f"{path} is not from a cropcube job with this output; move it, or choose another "
                "output"
            )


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
