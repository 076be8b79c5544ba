"""Whole-or-nothing writes, and fingerprints of inputs."""

import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


def fingerprint(*parts: object) -> str:
    """A digest of JSON-like values. Anything else counts by its `repr`."""
    text = json.dumps(parts, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(href: str) -> tuple[str, int, int]:
    """An href with, for a local file, its size and time: what tells that it has changed."""
    try:
        status = Path(href).stat()
    except OSError:
        return href, -1, -1
    return href, status.st_size, status.st_mtime_ns


@contextmanager
def scratch(beside: Path) -> Iterator[Path]:
    """A temporary folder on the same disk as `beside`, so that a rename out of it is atomic."""
    beside.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=beside.parent, prefix=".cropcube-") as folder:
        yield Path(folder)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that appears at `path` once it is closed without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value, ensure_ascii=False, indent=1).encode())


def read_record(path: Path, expected: str) -> dict[str, Any] | None:
    """A JSON record, if it exists and was made from the inputs with the `expected` fingerprint."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return record if record.get("fingerprint") == expected else None


def replace_folder(new: Path, target: Path) -> None:
    """Put a finished folder in the place of `target`, which is deleted only afterwards."""
    old = target.with_name(f".{target.name}.old")
    shutil.rmtree(old, ignore_errors=True)
    if target.exists():
        target.rename(old)
    new.rename(target)
    shutil.rmtree(old, ignore_errors=True)
