"""Serve an archive over loopback HTTP with a delay, from a process of its own."""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from tests.servers import serve


@dataclass(frozen=True)
class Remote:
    url: str
    _pipe: Connection

    def bytes_sent(self) -> int:
        self._pipe.send(True)
        return int(self._pipe.recv())


@contextmanager
def remote(folder: Path, delay: float) -> Iterator[Remote]:
    """In the measuring process, the server would share an interpreter lock with the sampling."""
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    process = context.Process(target=_host, args=(folder, delay, far), daemon=True)
    process.start()
    far.close()
    try:
        yield Remote(near.recv().rstrip("/"), near)
    finally:
        process.terminate()
        process.join()


def _host(folder: Path, delay: float, pipe: Connection) -> None:
    with serve(folder, delay=delay) as server:
        pipe.send(server.url)
        while pipe.recv():
            pipe.send(server.bytes_sent)
