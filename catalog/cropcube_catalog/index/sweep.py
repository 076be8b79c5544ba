"""Looking at every file of a large catalog on a disk, on all cores, while the caller goes on.

This is half of a search's work, and threads cannot share it. So this file, which imports next to
nothing, is also the program of a few short-lived processes. They read a manifest: an index's
checksum, and the path and stamp of each of its files.
"""

import os
import sys

MISSING, UNKNOWN = 0, 1
"""The stamps of a file that is not there, and of one that must be read to see if it changed."""

FEWEST_FILES = 10_000  # below it, starting processes takes longer than it saves
_PARTS = 8


def stamps_in(folder: str, paths: list[str]) -> list[int]:
    """For each file, a number that changes whenever the file does."""
    descriptor, stat, stamps = os.open(folder, os.O_RDONLY), os.stat, []
    try:
        for path in paths:
            try:
                status = stat(path, dir_fd=descriptor)
                # No program can set the change time, as `cp -p` sets the other.
                stamps.append(hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size)))
            except (FileNotFoundError, NotADirectoryError, ValueError):
                stamps.append(UNKNOWN if "://" in path else MISSING)
    finally:
        os.close(descriptor)
    return stamps


def manifest(checksum: str, stamps: dict[str, int]) -> bytes:
    """A line with the checksum and each part's digest and size, then the parts' paths."""
    paths = sorted(stamps)  # neighbours on the disk are neighbours in the kernel's memory too
    head, parts = [checksum], []
    for part in range(_PARTS):
        own = paths[len(paths) * part // _PARTS : len(paths) * (part + 1) // _PARTS]
        parts.append("\0".join(own).encode())
        head += [str(hash(tuple(stamps[path] for path in own))), str(len(parts[-1]))]
    return b"".join([" ".join(head).encode(), b"\n", *parts])


class Sweep:
    """Begins at once if there is a manifest at `path`. Use it in a `with` block."""

    def __init__(self, folder: str, path: str) -> None:
        import subprocess

        self._checksum, self._processes = "", list[subprocess.Popen[bytes]]()
        try:
            with open(path, "rb") as file:  # noqa: PTH123
                checksum = file.read(8).decode()
            count = min(os.cpu_count() or 1, _PARTS)
            for first in range(count):
                arguments = (__file__, folder, path, checksum, str(first), str(count))
                command = [sys.executable, "-I", "-S", *arguments]
                self._processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            self._checksum = checksum
        except (OSError, ValueError):
            pass

    def verdict(self, checksum: str) -> bool | None:
        """Whether no file of the index with this checksum has changed; None if it cannot say."""
        if checksum != self._checksum:
            return None
        statuses = {process.wait() for process in self._processes}
        return False if 3 in statuses else True if statuses == {0} else None

    def __enter__(self) -> "Sweep":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.wait()


def _check(folder: str, path: str, checksum: str, first: str, count: str) -> int:
    """The exit status is 0 if every `count`th part is unchanged, and 3 if one is not."""
    with open(path, "rb") as file:  # noqa: PTH123
        written, *numbers = file.readline().decode().split()
        if written != checksum or len(numbers) != 2 * _PARTS:
            return 1
        for part in range(_PARTS):
            digest, size = map(int, numbers[2 * part : 2 * part + 2])
            if part % int(count) != int(first):
                file.seek(size, os.SEEK_CUR)
            elif hash(tuple(stamps_in(folder, file.read(size).decode().split("\0")))) != digest:
                return 3
    return 0


if __name__ == "__main__":
    os._exit(_check(*sys.argv[1:]))
