"""Naming, listing and fetching files, wherever they are."""

import atexit
import hashlib
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

from cropcube_catalog.hrefs import plain
from cropcube_catalog.paths.bucket import BucketPath

AnyPath = Path | BucketPath
T = TypeVar("T")
R = TypeVar("R")

_SIDECARS = (".shx", ".dbf", ".prj", ".cpg", ".hdr")
_fetching = threading.Lock()


def is_bucket(location: object) -> bool:
    return str(location).startswith(("s3://", "gs://", "az://"))


def path_of(location: str | AnyPath) -> AnyPath:
    if not isinstance(location, str):
        return location
    if not is_bucket(location):
        return Path(plain(location))
    bucket, _, key = location[5:].partition("/")
    return BucketPath(location[:5] + bucket, "") / key


def version_of(path: AnyPath) -> tuple[int, str] | None:
    """A file's size, and a text that changes when the file does. None if there is no such file."""
    if isinstance(path, BucketPath):
        return path.head()
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    size = status.st_size
    return (size, f"{size}-{status.st_mtime_ns}") if stat.S_ISREG(status.st_mode) else None


def files_under(folder: AnyPath) -> dict[str, str]:
    """The version of each file at any depth, by its relative name. An absent folder has none."""
    if isinstance(folder, BucketPath):
        return folder.versions()
    return {name: found[1] for name in names_under(folder) if (found := version_of(folder / name))}


def names_under(folder: AnyPath) -> list[str]:
    """The names alone, which on a disk are quicker to have."""
    if isinstance(folder, BucketPath):
        return list(folder.versions())
    start = len(str(folder)) + 1
    return [f"{where}/{name}"[start:] for where, _, names in os.walk(folder) for name in names]


def for_each(
    place: AnyPath, work: Callable[[T], R], items: Iterable[T], at_once: int = 16
) -> list[R]:
    """Side by side if `place` is in a bucket, where each request is mostly waiting."""
    items = list(items)
    if isinstance(place, Path) or len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))


def fetched(path: AnyPath) -> Path:
    """A file with its sidecars, or a small folder, on this machine under the same name.

    The copy lasts as long as the process, and is fetched again only if the original has changed.
    """
    if isinstance(path, Path):
        return path
    if found := path.head():
        versions = {path.name: found[1]}
        if path.suffix.lower() in (".shp", ".img", ".dat", ".raw"):
            beside = path.parent.versions(deep=False).items()
            stem = len(path.stem)
            versions |= {
                n: v for n, v in beside if n[:stem] == path.stem and n[stem:].lower() in _SIDECARS
            }
    elif not (versions := {f"{path.name}/{name}": v for name, v in path.versions().items()}):
        raise FileNotFoundError(2, "No such object", str(path))
    key = hashlib.sha256(repr((path, sorted(versions.items()))).encode()).hexdigest()[:16]
    with _fetching:
        copy = _cache(os.getpid()) / key
        if not copy.exists():
            partial = copy.with_suffix(".partial")
            for name in versions:
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                with (partial / name).open("wb") as file:
                    (path.parent / name).download(file)
            partial.rename(copy)
    return copy / path.name


@cache
def _cache(pid: int) -> Path:
    folder = tempfile.mkdtemp(prefix="cropcube-fetched-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
