"""Start a tile server, and ask it for tiles as a browser would."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

_CONNECTIONS = 4


def browse(server: list[str], route: str, tiles: str) -> None:
    """`server` prints its URL as JSON. `tiles` is a file of z/x/y, and each is saved."""
    direct = build_opener(ProxyHandler({}))
    with subprocess.Popen(server, stdout=subprocess.PIPE) as process:
        try:
            url = json.loads(process.stdout.readline())["url"] + route

            def save(tile: str) -> None:
                with direct.open(f"{url}{tile}.png", timeout=60) as answer:
                    Path(f"{tile.replace('/', '-')}.png").write_bytes(answer.read())

            with ThreadPoolExecutor(_CONNECTIONS) as threads:
                list(threads.map(save, Path(tiles).read_text().split()))
        finally:
            process.kill()
