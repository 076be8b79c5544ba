"""Fingerprints of inputs: what tells that a value or a file has changed."""

import hashlib
import json
import zlib
from pathlib import Path

from cropcube_catalog.paths import AnyPath, BucketPath, fetched, path_of


def fingerprint(*parts: object) -> str:
    """A digest of JSON-like values. Anything else counts by its `repr`."""
    text = json.dumps(parts, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def digest(path: AnyPath) -> str:
    with fetched(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(location: str | AnyPath) -> tuple[str, int, int]:
    """A location with its file's size and version: what tells that it has changed.

    Both are -1 for a file that is absent or on the web.
    """
    if not isinstance(path := path_of(location), BucketPath):
        return disk_stamp(str(location))
    found = path.head()
    return (str(path), found[0], zlib.crc32(found[1].encode())) if found else (str(path), -1, -1)


def disk_stamp(href: str) -> tuple[str, int, int]:
    """The same with no request, for scenes: an archive gives a reprocessed one a new href."""
    try:
        status = Path(href).stat()
    except OSError:
        return href, -1, -1
    return href, status.st_size, status.st_mtime_ns
