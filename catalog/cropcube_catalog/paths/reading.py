"""Naming, listing and fetching files, wherever they are."""

import atexit
import hashlib
import os
import shutil
import tempfile
import threading
from functools import cache
from pathlib import Path

from cropcube_catalog.hrefs import plain
from cropcube_catalog.paths.bucket import BucketPath

AnyPath = Path | BucketPath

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
    return status.st_size, f"{status.st_size}-{status.st_mtime_ns}"


def files_under(folder: AnyPath) -> dict[str, str]:
    """The version of each file at any depth, by its relative name. An absent folder has none."""
    if isinstance(folder, BucketPath):
        return folder.versions()
    files = (Path(where, name) for where, _, names in os.walk(folder) for name in names)
    start = len(str(folder)) + 1
    return {file.as_posix()[start:]: found[1] for file in files if (found := version_of(file))}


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
    atexit.register(lambda: os.getpid() == pid and shutil.rmtree(folder, ignore_errors=True))
    return Path(folder)
