import os
from contextlib import ExitStack

import pytest

from cropcube_catalog.access import retries, signatures, stores, tokens
from tests.servers import serve


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a server over tmp_path, and sends every provider's traffic to it."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "PC_SDK_", "CROPCUBE_MACHINE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(retries, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(retries, "LONGEST_WAIT", 0.01)
    monkeypatch.setattr(tokens, "_tokens", {})
    monkeypatch.setattr(signatures, "_catalogs", {})

    def start(items=None, **options):
        server = servers.enter_context(serve(tmp_path, items, **options))
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        for cached in (stores._web_store, stores._bucket_store):
            cached.cache_clear()
            servers.callback(cached.cache_clear)
        return server

    with ExitStack() as servers:
        yield start
