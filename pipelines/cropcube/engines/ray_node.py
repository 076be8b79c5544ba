"""`python -m cropcube.engines.ray_node OPTIONS` is `ray start OPTIONS`, with safer habits.

The node asks no cloud metadata address, wants Ray's token unless RAY_AUTH_MODE says otherwise, and
with `--node-ip-address 127.0.0.1` stays on loopback.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from unittest.mock import patch


@contextmanager
def without_lookups() -> Iterator[None]:
    """Start nodes inside this. No option of Ray's stops either look-up."""
    from ray._private.accelerators import tpu
    from ray._private.node import Node

    # The API server asks metadata addresses which cloud it is in, even with the dashboard and usage
    # statistics off; actors do not need it. So does a node that takes a device for a TPU.
    with (
        patch.object(Node, "start_api_server"),
        patch.object(tpu, "_get_tpu_metadata", return_value=None),
    ):
        yield


def start(options: Sequence[str]) -> None:
    """Ends the process, as `ray start` does."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--node-ip-address")
    address = parser.parse_known_args(options)[0].node_ip_address
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    # Ray Client's server forks only to start a program, and gRPC's handlers can crash that child.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    from ray._private import services
    from ray.scripts import scripts

    with without_lookups(), ExitStack() as stack:
        if address:
            # Ray finds its address by the route to a public name server, even when it is given.
            stack.enter_context(patch.object(services, "get_node_ip_address", return_value=address))
        if address == "127.0.0.1":
            # The same for the node's processes. Set before the import, it would bar a second node.
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        scripts.start.main(list(options), prog_name="python -m cropcube.engines.ray_node")


if __name__ == "__main__":
    start(sys.argv[1:])
