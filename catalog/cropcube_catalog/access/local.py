"""Bytes of files on this machine."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import FileIO

from cropcube_catalog.errors import AssetError


@contextmanager
def _opened(path: str) -> Iterator[FileIO]:
    try:
        with FileIO(path) as file:
            yield file
    except OSError as error:
        raise AssetError(
            f"{path} cannot be read ({error.strerror}); restore the file or correct its path."
        ) from None


def read_spans(path: str, spans: Sequence[tuple[int, int]]) -> list[memoryview]:
    """The bytes of each (start, end), or fewer where the file ends."""
    with _opened(path) as file:
        # A corrupt header can ask for more bytes than there is memory.
        size = os.fstat(file.fileno()).st_size
        return [
            memoryview(
                os.pread(file.fileno(), min(end, size) - start, start) if start < size else b""
            )
            for start, end in spans
        ]


def head(path: str, n: int) -> tuple[bytes, int]:
    with _opened(path) as file:
        return file.read(n), os.fstat(file.fileno()).st_size


def read(path: str) -> bytes:
    with _opened(path) as file:
        return file.readall()
