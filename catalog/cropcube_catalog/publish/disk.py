"""A catalog's folder on a disk, which several processes may write to at once."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from cropcube_catalog.errors import CatalogError


@dataclass(frozen=True)
class Disk:
    """Paths are relative to `location`. The methods raise CatalogError."""

    location: str

    def read(self, path: str) -> bytes | None:
        with self._at(path) as file, suppress(FileNotFoundError):
            return file.read_bytes()
        return None

    def write(self, path: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        with self._at(path) as file:
            file.parent.mkdir(parents=True, exist_ok=True)
            partial = file.with_name(f".{uuid.uuid4().hex}.partial")
            try:
                partial.write_bytes(content)
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)

    def update(self, path: str, change: Callable[[bytes | None], bytes]) -> bytes | None:
        """Replace a file by what `change` makes of it, and return what it held.

        No other process's update is lost. The lock dies with its process.
        """
        with self._at(f"stac/.locks/{hashlib.sha256(path.encode()).hexdigest()[:16]}") as lock:
            lock.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(lock, poll_interval=0.01):
                old = self.read(path)
                if (new := change(old)) != old:
                    self.write(path, new)
                return old

    def names(self, folder: str) -> list[str]:
        with self._at(folder) as where, suppress(FileNotFoundError):
            return os.listdir(where)  # noqa: PTH208
        return []

    def files(self, folder: str) -> set[str]:
        """The paths of all that lies under a folder."""
        with self._at(folder) as where:
            return {path.relative_to(self.location).as_posix() for path in where.rglob("*")}

    def copy_in(self, source: Path, path: str) -> None:
        with self._at(path) as file:
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, file)

    def delete(self, path: str) -> None:
        """A file, or a folder with all in it."""
        with self._at(path) as target, suppress(FileNotFoundError):
            shutil.rmtree(target) if target.is_dir() else target.unlink()

    @contextmanager
    def _at(self, path: str) -> Iterator[Path]:
        try:
            yield Path(self.location, path)
        except OSError as error:
            raise CatalogError(
                f"the catalog {self.location} cannot be written ({error.strerror}: "
                f"{error.filename or path}); check its permissions and free space"
            ) from None
