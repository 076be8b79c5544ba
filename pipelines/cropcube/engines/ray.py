"""Ray, embedded or at an address."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from cropcube.engines.runner import Pool, last_line
from cropcube.errors import InputError

_ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every listener on loopback, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
}
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_CONNECT_SECONDS = 15


def is_embedded(address: str | None) -> bool:
    return not address or address == "local"


@contextmanager
def connected(address: str | None, **resources: Any) -> Iterator[None]:
    """Join Ray at `address`, or start it here, unless the calling program already has."""
    # Told 127.0.0.1, Ray would go by the machine's outside address instead.
    if is_embedded(address) or _host_and_port(str(address))[0] in ("127.0.0.1", "localhost"):
        os.environ.update(_ON_LOOPBACK)  # Ray reads these when it is imported
    import ray

    if ray.is_initialized():
        yield
        return
    try:
        # Ray's listener would print each death of a worker on standard output, amid --json.
        listener = patch("ray._private.worker.listen_error_messages")
        with _own_signals(held=is_embedded(address)), listener:
            _start(resources) if is_embedded(address) else _join(str(address))
        yield
    finally:
        with _own_signals(held=True):
            ray.shutdown()  # of a cluster at an address, this only lets go


@contextmanager
def ray_pool(
    address: str | None, actors: int | None, gpu_share: float | None = None
) -> Iterator[Pool]:
    """A pool whose tasks take the actor's Mapper as their argument."""
    with connected(address):
        from cropcube.engines.actors import Actors, deaths

        fleet = Actors(actors, gpu_share, may_grow=not is_embedded(address))
        try:
            yield Pool(fleet.submit, fleet.slots, deaths)
        finally:
            fleet.close()


def _start(resources: dict[str, Any]) -> None:
    import ray
    from ray._private.node import Node

    from cropcube.engines.ray_node import without_lookups

    # One machine needs no autoscaler, log relay or metrics, and each takes time to start.
    with (
        without_lookups(),
        patch.object(Node, "start_monitor"),
        patch.object(Node, "start_log_monitor"),
        patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            object_store_memory=80 * 2**20,  # pixels travel through the Zarr store instead
            _node_ip_address="127.0.0.1",
            **resources,
            **_QUIET,
        )


def _join(address: str) -> None:
    """A driver that joins starts no process of Ray's, so nothing here asks for metadata."""
    import ray

    host, port = _host_and_port(address)
    try:
        if port.isdecimal():  # Ray itself would go on trying for minutes
            socket.create_connection((host, int(port)), _CONNECT_SECONDS).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, RuntimeError, ImportError, OverflowError) as error:
        cause = last_line(error)
        raise InputError(
            f"no Ray cluster answers at {address} ({cause}); give ray://HOST:10001, or on one of "
            "the cluster's nodes give auto or the head's HOST:6379"
        ) from None


def _host_and_port(address: str) -> tuple[str, str]:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    return host.strip("[]"), port


@contextmanager
def _own_signals(held: bool) -> Iterator[None]:
    """Ray takes SIGTERM when it starts, and resets it when it stops, so put our handler back.

    Signals that are `held` arrive afterwards, when Ray knows of every process that it started.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    ours = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    arrived: list[int] = []
    for number in ours if held else ():
        signal.signal(number, lambda number, _: arrived.append(number))
    try:
        with patch("ray._private.utils.set_sigterm_handler"):
            yield
    finally:
        for number, handler in ours.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if arrived:
            signal.raise_signal(arrived[0])
