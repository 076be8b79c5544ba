"""Writes that appear whole or not at all, on a disk or in object storage."""

import errno
import io
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cropcube_catalog import traffic
from cropcube_catalog.paths.bucket import BucketPath
from cropcube_catalog.paths.reading import AnyPath, for_each, names_under


def is_full(error: BaseException) -> bool:
    """Whether a disk has no room, which is no mistake of the user's."""
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def scratch(beside: AnyPath) -> Iterator[Path]:
    """A temporary folder on this machine, from which a rename to a local `beside` is atomic."""
    parent = beside.parent if isinstance(beside, Path) else None
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".cropcube-") as folder:
        yield Path(folder)


@contextmanager
def replacing(path: AnyPath) -> Iterator[BinaryIO]:
    """A file that appears at `path` once it is closed without an error.

    For a bucket it is held in memory, so a large one is `staged`.
    """
    if isinstance(path, BucketPath):
        yield (buffer := _Kept())
        path.put(buffer.getvalue())
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".cropcube-{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        traffic.add(written=partial.stat().st_size)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class _Kept(io.BytesIO):
    def close(self) -> None:
        """Some libraries close what they have written to."""


@contextmanager
def staged(path: AnyPath) -> Iterator[Path]:
    """Like `replacing`, for a library that wants the name of a local file."""
    with scratch(path) as folder:
        yield (file := folder / path.name)
        if isinstance(path, BucketPath):
            path.put(file)
        else:
            traffic.add(written=file.stat().st_size)
            file.replace(path)


def write_bytes(path: AnyPath, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def copy(source: AnyPath, target: AnyPath) -> None:
    """One file."""
    match source, target:
        case Path(), BucketPath():
            target.put(source)
        case BucketPath(), BucketPath() if source.bucket == target.bucket:
            source.copy_to(target)
        case BucketPath(), _:
            with staged(target) as local, local.open("wb") as file:
                source.download(file)
        case Path(), _:
            with replacing(target) as file, source.open("rb") as original:
                shutil.copyfileobj(original, file)


def remove(path: AnyPath) -> None:
    """A file, or a folder with all in it, if there is one."""
    if isinstance(path, BucketPath):
        path.delete(path.versions() or [""])
    else:
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def replace_folder(new: AnyPath, target: AnyPath, last: str | None = None) -> None:
    """Move a finished folder to the place of `target`.

    A disk renames it. A bucket cannot, so there `last` names the file without which readers do not
    take the folder for whole: it is the first to go and the last to arrive. `new` stays whole until
    then, so that a move which is cut short can be made again.
    """
    if isinstance(new, Path) and isinstance(target, Path):
        old = target.with_name(f".cropcube-{target.name}.old")
        shutil.rmtree(old, ignore_errors=True)
        if target.exists():
            target.rename(old)
        new.rename(target)
        shutil.rmtree(old, ignore_errors=True)
        return
    names = set(names_under(new))
    if last:
        (target / last).unlink(missing_ok=True)
    remove(target)
    for_each(target, lambda name: copy(new / name, target / name), names - {last or ""})
    if last:
        copy(new / last, target / last)
        (new / last).unlink(missing_ok=True)
    remove(new)
