"""`cropcube serve`: a catalog as a STAC API, with tiles and a map viewer."""

import ipaddress
import socket
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from cropcube.commands.search import note, tell_problems
from cropcube.errors import InputError, as_input_error
from cropcube_catalog.index.root import Root

if TYPE_CHECKING:
    import uvicorn


@dataclass(frozen=True)
class Server:
    """It answers from a thread of its own until it is stopped, or its `with` block ends."""

    url: str
    _server: "uvicorn.Server"
    _thread: threading.Thread

    def wait(self) -> None:
        self._thread.join()

    def stop(self) -> None:
        self._server.should_exit = True
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


@as_input_error()
def serve(
    catalog: str | Path, *, port: int = 8000, host: str = "127.0.0.1", origins: Sequence[str] = ()
) -> Server:
    """Start a read-only server; port 0 takes a free one. Raises InputError.

    It has no passwords, so by default only this machine reaches it. `origins` are web pages
    elsewhere that may read it, such as a STAC Browser, or a proxy in front of it.
    """
    try:
        import uvicorn

        from cropcube.viewer.routes import add_viewer
        from cropcube_catalog.server.app import create_app
        from cropcube_catalog.server.live import Live

        root, listener = Root.of(catalog), _bind(host, port)
        try:
            live = Live(root, note)
        except BaseException:
            listener.close()
            raise
    except ModuleNotFoundError as error:
        raise InputError(
            f"the server needs {error.name}; run: pip install 'cropcube[server]'"
        ) from None
    tell_problems(live.index())
    address, port = listener.getsockname()[:2]
    name = f"[{address}]" if ":" in address else address
    is_private = ipaddress.ip_address(address).is_loopback
    if not is_private:
        note(f"anyone who reaches {name}:{port} can read this catalog and its data")
    hosts = (name, "localhost", *(urlsplit(origin).netloc or name for origin in origins))
    app = create_app(live, hosts if is_private else (), origins)
    add_viewer(app, live)
    config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)

    def run() -> None:
        try:
            server.run([listener])
        finally:
            live.close()

    listener.listen()
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return Server(f"http://{name}:{port}/", server, thread)


def _bind(host: str, port: int) -> socket.socket:
    # Only for a socket that names TCP does asyncio turn off Nagle's delay, of 40 ms an answer.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise InputError(f"{host}:{port} cannot be used ({error}); choose another --port") from None
    return listener
