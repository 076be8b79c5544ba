"""A catalog's folder, which several processes may write to at once."""

import hashlib
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from cropcube_catalog import paths
from cropcube_catalog.errors import CatalogError, UnavailableError
from cropcube_catalog.paths import AnyPath, BucketPath, RefusedError, StorageError

_ATTEMPTS = 60
_LONGEST_WAIT = 2.0  # seconds

Change = Callable[[bytes | None], bytes]


@dataclass(frozen=True)
class Folder:
    """Paths are relative to `location`, on a disk or in a bucket. Methods raise CatalogError."""

    location: str

    def read(self, path: str) -> bytes | None:
        with self.at(path) as file, suppress(FileNotFoundError):
            return file.read_bytes()
        return None

    def write(self, path: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        with self.at(path) as file:
            paths.write_bytes(file, content)

    def update(self, path: str, change: Change) -> bytes | None:
        """Replace a file by what `change` makes of it, and return what it held.

        No other process's update is lost. On a disk a lock sees to that, and dies with its process.
        In a bucket `change` is called again whenever another writer got in first.
        """
        with self.at(path) as file:
            if isinstance(file, BucketPath):
                return _update_object(file, change)
            name = hashlib.sha256(path.encode()).hexdigest()[:16]
            (locks := Path(self.location, "stac/.locks")).mkdir(parents=True, exist_ok=True)
            with FileLock(locks / name, poll_interval=0.01):
                old = self.read(path)
                if (new := change(old)) != old:
                    self.write(path, new)
                return old

    def names(self, folder: str) -> list[str]:
        with self.at(folder) as where, suppress(FileNotFoundError):
            return [each.name for each in where.iterdir()]
        return []

    def files(self, folder: str) -> set[str]:
        """The paths of all the files under a folder."""
        with self.at(folder) as where:
            return {f"{folder}/{name}" for name in paths.names_under(where)}

    def copy_in(self, source: AnyPath, path: str) -> None:
        with self.at(path) as file:
            paths.copy(source, file)

    def delete(self, path: str) -> None:
        """A file, or a folder with all in it."""
        with self.at(path) as target:
            paths.remove(target)

    @contextmanager
    def at(self, path: str) -> Iterator[AnyPath]:
        try:
            yield paths.path_of(self.location) / path
        except StorageError as error:
            kind = CatalogError if isinstance(error, RefusedError) else UnavailableError
            raise kind(
                f"the catalog {self.location} cannot be reached or written: {error}"
            ) from None
        except OSError as error:
            kind = UnavailableError if paths.is_full(error) else CatalogError
            raise kind(
                f"the catalog {self.location} cannot be written ({error.strerror}: "
                f"{error.filename or path}); check its permissions and free space"
            ) from None


def _update_object(file: BucketPath, change: Change) -> bytes | None:
    for attempt in range(_ATTEMPTS):
        old, condition = None, None
        with suppress(FileNotFoundError):
            old, condition = file.read_versioned()
        if (new := change(old)) == old or file.put_if(new, condition):
            return old
        time.sleep(random.uniform(0, min(0.02 * 2**attempt, _LONGEST_WAIT)))
    raise CatalogError(f"{file} keeps changing; publish again later")
