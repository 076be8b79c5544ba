"""The documents of a static catalog: where they are, whether they changed, and their content."""

import hashlib
import os
import posixpath
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import orjson

from cropcube_catalog.access import Access
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_url, is_web, plain, resolve, unsigned
from cropcube_catalog.index.sweep import MISSING, UNKNOWN, stamps_in
from cropcube_catalog.paths import BucketPath
from cropcube_catalog.scenes import Json

_TICK, _COARSE_TICK = 0.02, 2.0  # seconds between two times that a file system tells apart
_READERS = 32
_ASKED_SINGLY = 12  # files in object storage; for more, their folders are listed


@dataclass(frozen=True)
class Root:
    """A catalog's first document. A path is relative to its folder, or else an absolute href."""

    href: str

    @classmethod
    def of(cls, catalog: str | Path) -> "Root":
        """From a path or URL of a STAC file, or of the folder that holds it."""
        href = plain(str(catalog))
        if is_url(href):
            is_file = href.partition("?")[0].lower().endswith("json")
            return cls(href if is_file else f"{href.rstrip('/')}/catalog.json")
        found = Access(str(Path(href).expanduser())).root_href()
        if not Path(found).is_file():
            raise CatalogError(
                f"there is no catalog at {href}; name a catalog.json or the folder that holds it"
            )
        return cls(os.path.normpath(found))

    @cached_property
    def folder(self) -> str:
        """With a slash at its end."""
        return posixpath.dirname(self.href.partition("?")[0]).rstrip("/") + "/"

    @property
    def name(self) -> str:
        return self.href.removeprefix(self.folder)

    @property
    def access(self) -> Access:
        return Access(self.href)

    def absolute(self, path: str) -> str:
        return self.folder + path if is_inside(path) else path

    def path_of(self, href: str, source: str) -> str:
        """The path of an href that stands in the document at `source`."""
        return resolve(href, self.absolute(source)).removeprefix(self.folder)

    def stamps(self, paths: list[str]) -> list[int]:
        """For each file, a number that changes whenever the file does."""
        if is_web(self.href):
            return [UNKNOWN] * len(paths)
        return self._listed_stamps(paths) if is_url(self.href) else stamps_in(self.folder, paths)

    def settle(self, paths: Sequence[str]) -> None:
        """Wait until any further write to these files would give them another stamp."""
        newest = 0
        for path in () if is_url(self.href) else paths:
            try:
                newest = max(newest, Path(self.absolute(path)).stat().st_ctime_ns)
            except (OSError, ValueError):
                continue
        tick = _TICK if newest % 10**7 else _COARSE_TICK
        time.sleep(min(max(newest / 1e9 + tick - time.time(), 0), tick))

    def read(self, paths: Sequence[str]) -> list[Json | None]:
        """None for what is not a JSON object, or is gone from the disk."""
        hrefs = [self.absolute(path) for path in paths]
        if len(hrefs) < 2 or not any(map(is_url, hrefs)):
            return list(map(self._read, hrefs))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_READERS) as pool:
            return list(pool.map(self._read, hrefs))

    def _read(self, href: str) -> Json | None:
        try:
            content = self.access.read(href) if is_url(href) else Path(href).read_bytes()
        except (FileNotFoundError, IsADirectoryError):
            return None
        except OSError as error:
            raise CatalogError(f"{href} cannot be read ({error.strerror}); check it") from None
        return parsed(content)

    def _listed_stamps(self, paths: Sequence[str]) -> list[int]:
        from cropcube_catalog.publish.folder import Folder

        inside, versions = list(filter(is_inside, paths)), dict[str, str]()
        with Folder(self.folder).at("") as bucket:
            assert isinstance(bucket, BucketPath)
            if len(inside) <= _ASKED_SINGLY:
                versions = {path: found[1] for path in inside if (found := (bucket / path).head())}
            else:
                for top in {"".join(path.partition("/")[:2]) * ("/" in path) for path in inside}:
                    listed = (bucket / top).versions(deep=bool(top))
                    versions |= {top + name: version for name, version in listed.items()}
        return [_number(versions.get(path)) if is_inside(path) else UNKNOWN for path in paths]

    def __str__(self) -> str:
        return unsigned(self.href)


def is_inside(path: str) -> bool:
    return not (path.startswith("/") or is_url(path))


def parsed(content: bytes) -> Json | None:
    """A JSON object, or None."""
    try:
        document = orjson.loads(content)
    except ValueError:
        import json

        try:  # Python's own writer leaves NaN, and Notepad a byte order mark
            document = json.loads(content, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            return None
    return document if isinstance(document, dict) else None


def _number(version: str | None) -> int:
    if version is None:
        return MISSING
    return int.from_bytes(hashlib.blake2b(version.encode(), digest_size=8).digest(), signed=True)
