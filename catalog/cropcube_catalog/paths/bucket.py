"""An object or a prefix in S3, Google Cloud Storage or Azure, spelt like a pathlib.Path.

fsspec's paths answer "absent" when storage fails, which would turn an outage into an empty tile.
"""

import mimetypes
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import TYPE_CHECKING, Any, Final

from cropcube_catalog import traffic
from cropcube_catalog.hrefs import without_secrets

if TYPE_CHECKING:
    from obstore import ObjectMeta

    from cropcube_catalog.access.stores import Store

Condition = dict[str, Any]
"""What the storage knows one version of an object by."""


class StorageError(OSError):
    """Object storage failed, and may not on another try. The message holds no credential."""


class RefusedError(StorageError, PermissionError):
    """The bucket or the credentials are wrong."""


class BucketPath:
    """Holds no credentials: each process uses those of its environment.

    It has no `__fspath__`, so that no library mistakes it for a file on the disk.
    """

    # No dataclass, since `asdict` would take it apart where results are printed.
    def __init__(self, bucket: str, key: str) -> None:
        self.bucket: Final = bucket  # with its scheme, as in s3://maps
        self.key: Final = key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BucketPath) and str(self) == str(other)

    def __lt__(self, other: "BucketPath") -> bool:
        return str(self) < str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        return f"BucketPath({str(self)!r})"

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, name: str | PurePath) -> "BucketPath":
        return BucketPath(self.bucket, posixpath.normpath(f"/{self.key}/{name}").lstrip("/"))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def stem(self) -> str:
        return PurePosixPath(self.key).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> "BucketPath":
        return self / ".."

    def with_name(self, name: str) -> "BucketPath":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "BucketPath":
        return self.with_name(self.stem + suffix)

    def resolve(self) -> "BucketPath":
        return self

    def is_relative_to(self, other: object) -> bool:
        return f"{self}/".startswith(f"{other}/")

    def relative_to(self, other: object) -> PurePosixPath:
        return PurePosixPath(str(self)).relative_to(str(other))

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def is_file(self) -> bool:
        return self.head() is not None

    def is_dir(self) -> bool:
        with self._store("list") as store:
            return any(store.list(self.key, chunk_size=1))

    def iterdir(self) -> Iterator["BucketPath"]:
        """Nothing, where a path on a disk would raise: a bucket has no empty folders."""
        with self._store("list") as store:
            found = store.list_with_delimiter(self.key)
        keys = [*found["common_prefixes"], *(file["path"] for file in found["objects"])]
        return (BucketPath(self.bucket, key) for key in keys if key != self.key)

    def versions(self, *, deep: bool = True) -> dict[str, str]:
        """For each object under this prefix, by its relative name, a text that changes with it."""
        with self._store("list") as store:
            if deep:
                files = store.list(self.key).collect()
            else:
                files = store.list_with_delimiter(self.key)["objects"]
        found = {file["path"].removeprefix(self.key).lstrip("/"): _version(file) for file in files}
        return {name: version for name, version in found.items() if name}

    def head(self) -> tuple[int, str] | None:
        """An object's size and version."""
        with suppress(FileNotFoundError), self._store("read") as store:
            return (self.key and ((file := store.head(self.key))["size"], _version(file))) or None
        return None

    def read_bytes(self) -> bytes:
        return self.read_versioned()[0]

    def read_text(self, encoding: str) -> str:
        return self.read_bytes().decode(encoding)

    def read_versioned(self) -> tuple[bytes, Condition]:
        with self._store("read") as store:
            result = store.get(self.key)
            condition = {k: v for k, v in result.meta.items() if k in ("e_tag", "version") and v}
            content = bytes(result.bytes())
        traffic.add(read=len(content))
        return content, condition

    def read_spans(self, spans: Sequence[tuple[int, int]]) -> list[memoryview]:
        """The bytes of each (start, end)."""
        starts, ends = zip(*spans, strict=True)
        with self._store("read") as store:
            parts = store.get_ranges(self.key, starts=starts, ends=ends, coalesce=2**16)
        traffic.add(read=sum(map(len, parts)))
        return [memoryview(part) for part in parts]

    def read_end(self, count: int) -> bytes:
        """The last bytes. Azure has no such request, so it is asked for the size first."""
        with self._store("read") as store:
            span: Any = {"suffix": count}
            if self.bucket.startswith("az:"):
                span = {"offset": max(store.head(self.key)["size"] - count, 0)}
            return bytes(store.get(self.key, options={"range": span}).bytes())

    def download(self, file: Any) -> None:
        """Into a binary file, a part at a time."""
        with self._store("read") as store:
            for part in store.get(self.key):
                traffic.add(read=file.write(part))

    def put(self, content: bytes | memoryview | Path) -> None:
        """The object appears whole or not at all."""
        is_file = isinstance(content, Path)
        with self._store("write") as store:
            store.put(self.key, content, attributes=self._kind, use_multipart=is_file and None)
        traffic.add(written=content.stat().st_size if isinstance(content, Path) else len(content))

    def put_if(self, content: bytes, condition: Condition | None) -> bool:
        """Write only over that version, or with None only where nothing is."""
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        mode: Any = condition or "create"
        with self._store("write") as store, suppress(AlreadyExistsError, PreconditionError):
            store.put(self.key, content, mode=mode, attributes=self._kind)
            return True
        return False

    def copy_to(self, target: "BucketPath") -> None:
        """Within one bucket, by the server."""
        with self._store("copy") as store:
            store.copy(self.key, target.key)

    def unlink(self, missing_ok: bool = True) -> None:
        """S3 does not say whether there was anything to delete."""
        self.delete([""])

    def delete(self, names: Iterable[str]) -> None:
        """Objects under this prefix, in few requests."""
        keys = [(self / name).key for name in names]
        with suppress(FileNotFoundError), self._store("delete") as store:
            store.delete(keys)

    @property
    def _kind(self) -> Any:
        return {"Content-Type": mimetypes.guess_type(self.name)[0] or "application/octet-stream"}

    @contextmanager
    def _store(self, verb: str) -> Iterator["Store"]:
        from obstore.exceptions import BaseError

        from cropcube_catalog.access.stores import advice_on_refusal, locate

        try:
            yield locate(f"{self.bucket}/", requester_pays=False)[0]
            return
        except (BaseError, OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno:  # of the local file
                raise
            is_absent = isinstance(error, FileNotFoundError) and verb != "write"
            cause = " ".join(without_secrets(str(error)).partition("Debug source")[0].split())
        # No exception is being handled here, so obstore's text is not chained to ours.
        if "NoSuchBucket" in cause or "ContainerNotFound" in cause:
            raise RefusedError(f"{self.bucket} does not exist; create it, or correct its name")
        if is_absent:
            raise FileNotFoundError(2, "No such object", str(self))
        status = re.search(r"status code: (\d{3})", cause)
        opening = f"cannot {verb} {self} ({f'HTTP {status[1]}' if status else cause[:200]})"
        if status and status[1] in ("400", "401", "403", "404"):
            raise RefusedError(f"{opening}; {advice_on_refusal(self.bucket)}")
        raise StorageError(f"{opening}; check the storage and its endpoint, and run again")


def _version(file: "ObjectMeta") -> str:
    return str(file["e_tag"] or file["last_modified"]).strip('"')  # Azure's listings have no quotes
