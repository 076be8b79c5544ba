"""A catalog's folder in object storage. Conditional writes take the place of locks."""

import mimetypes
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from cropcube_catalog.access.stores import Store, advice_on_refusal, locate
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import without_secrets

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode

_ATTEMPTS = 60
_LONGEST_WAIT = 2.0  # seconds


@dataclass(frozen=True)
class Bucket:
    """The methods of Disk, for a `location` that starts with s3://, gs:// or az://."""

    location: str

    def read(self, path: str) -> bytes | None:
        return self._get(path)[0]

    def write(self, path: str, content: bytes) -> None:
        with self._at(path) as (store, key):
            store.put(key, content)

    def update(self, path: str, change: Callable[[bytes | None], bytes]) -> bytes | None:
        """`change` is called again whenever another writer got in first."""
        for attempt in range(_ATTEMPTS):
            old, mode = self._get(path)
            if (new := change(old)) == old:
                return old
            with self._at(path) as (store, key), suppress(AlreadyExistsError, PreconditionError):
                store.put(key, new, mode=mode, attributes={"Content-Type": "application/json"})
                return old
            time.sleep(random.uniform(0, min(0.02 * 2**attempt, _LONGEST_WAIT)))
        raise CatalogError(f"{path} in {self.location} keeps changing; publish again later")

    def names(self, folder: str) -> list[str]:
        return [path.rpartition("/")[2] for path in self.versions(folder, deep=False)]

    def files(self, folder: str) -> set[str]:
        return set(self.versions(folder, deep=True))

    def versions(self, folder: str, deep: bool) -> dict[str, str]:
        """For each file in a folder, by its path, a text that changes when the file does."""
        with self._at("") as (_, top), self._at(folder) as (store, key):
            files = store.list(key).collect() if deep else store.list_with_delimiter(key)["objects"]
        return {file["path"].removeprefix(top).lstrip("/"): _version(file) for file in files}

    def version(self, path: str) -> str | None:
        with self._at(path) as (store, key), suppress(FileNotFoundError):
            return _version(store.head(key))
        return None

    def copy_in(self, source: Path, path: str) -> None:
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
        with self._at(path) as (store, key):
            store.put(key, source, attributes={"Content-Type": kind})

    def delete(self, path: str) -> None:
        with self._at(path) as (store, key), suppress(FileNotFoundError):
            store.delete([file["path"] for file in store.list(key).collect()] or key)

    def _get(self, path: str) -> tuple[bytes | None, "PutMode"]:
        """A file's content, and the condition that it is still so."""
        with self._at(path) as (store, key), suppress(FileNotFoundError):
            result = store.get(key)
            version: Any = {k: v for k, v in result.meta.items() if k in ("e_tag", "version") and v}
            return bytes(result.bytes()), version
        return None, "create"

    @contextmanager
    def _at(self, path: str) -> Iterator[tuple[Store, str]]:
        try:
            store, key = locate(f"{self.location.rstrip('/')}/{path}", requester_pays=False)
            yield store, key.strip("/")
        except (BaseError, OSError, ValueError) as error:
            cause = " ".join(without_secrets(str(error)).partition("Debug source")[0].split())
            raise CatalogError(
                f"the catalog {self.location} cannot be reached or written ({cause[:300]}); "
                f"{advice_on_refusal(self.location)}"
            ) from None


def _version(file: "ObjectMeta") -> str:
    return str(file["e_tag"] or file["last_modified"]).strip('"')  # Azure's listings have no quotes
