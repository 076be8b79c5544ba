"""Users' own files, on a disk or in a bucket."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cropcube.errors import InputError
from cropcube.store.files import stamp
from cropcube_catalog.paths import AnyPath, BucketPath, fetched, names_under, path_of


@contextmanager
def on_disk(path: AnyPath) -> Iterator[Path]:
    """The file or a copy of it, for a library that needs a disk. Messages name the original."""
    local = fetched(path)
    try:
        yield local
    except InputError as error:
        raise InputError(str(error).replace(str(local), str(path))) from None


def check_folders(path: Path) -> None:
    """Raise InputError if a file stands where the path needs a folder: now, not after the work."""
    if blocking := next((folder for folder in path.parents if folder.is_file()), None):
        raise InputError(f"{blocking} is a file, so it cannot hold {path.name}; check the path")


def stamps(path: AnyPath) -> list[tuple[str, int, int]]:
    """What tells that a file has changed. A shapefile's columns and CRS are files of their own."""
    parts = [".dbf", ".prj", ".cpg"] if path.suffix.lower() == ".shp" else []
    beside = (path.with_suffix(part.upper() if path.suffix.isupper() else part) for part in parts)
    return [stamp(each) for each in (path, *beside)]


def matching(pattern: str) -> list[AnyPath]:
    """The files that a path stands for. Only * is a wildcard: brackets are common in names."""
    path = path_of(pattern)
    if not isinstance(path, BucketPath):
        escaped = "*".join(map(glob.escape, str(path).split("*")))
        return list(map(Path, sorted(glob.glob(escaped))))  # noqa: PTH207
    if "*" not in pattern:
        return [path] if path.is_file() else []
    folder = path_of(pattern.partition("*")[0].rpartition("/")[0])
    rest = "(?:(?<!/)|(?!\\.))[^/]*".join(map(re.escape, str(path).split("*")))  # no hidden file
    files = (folder / name for name in sorted(names_under(folder)))
    return [file for file in files if re.fullmatch(rest, str(file))]
