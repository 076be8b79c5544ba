"""The server's latency on a large static catalog of invented items.

    python -m benchmarks.search [--items 100000] [--folder DIR]

Every answer is compared with a brute-force filter.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests

from tests.catalogs import invent, meets, write_catalog


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, help="Keep the catalog here for the next run.")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CROPCUBE_CACHE"] = scratch
        folder, items = options.folder or Path(scratch, "catalog"), invent(options.items)
        if not (folder / "catalog.json").exists():
            write_catalog(folder, items)
        rng = random.Random(1)
        queries = [_query(rng) for _ in range(200)]
        _server(folder, items, queries)


def _query(rng: random.Random) -> dict:
    """A box of 10 to 30 degrees a side, one to three years, and a least accuracy."""
    west, south, side = rng.uniform(-170, 140), rng.uniform(-60, 40), rng.uniform(10, 30)
    start = datetime(2015, 1, 1, tzinfo=UTC) + timedelta(days=rng.randrange(2500))
    end = start + timedelta(days=rng.randrange(365, 1095))
    return {
        "bbox": [west, south, west + side, south + side],
        "datetime": f"{start:%Y-%m-%dT%H:%M:%SZ}/{end:%Y-%m-%dT%H:%M:%SZ}",
        "least": round(rng.uniform(0.6, 0.9), 2),
    }


def _brute_force(items: list[dict], query: dict) -> list[str]:
    start, end = map(datetime.fromisoformat, query["datetime"].split("/"))
    west, _, east, _ = query["bbox"]
    near = (item for item in items if item["bbox"][0] <= east and item["bbox"][2] >= west)
    good = (item for item in near if item["properties"].get("accuracy", 0) >= query["least"])
    return sorted(i["id"] for i in good if meets(i, None, start, end) and meets(i, query["bbox"]))


def _server(folder: Path, items: list[dict], queries: list[dict]) -> None:
    command = [sys.executable, "-m", "cropcube", "serve", str(folder), "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server, requests.Session() as session:
        try:
            url, times, counts = json.loads(server.stdout.readline())["url"], [], []
            for query in queries:
                given = {"bbox": ",".join(map(str, query["bbox"])), "datetime": query["datetime"]}
                given |= {"filter": f"accuracy >= {query['least']}", "limit": 1000}
                start = time.perf_counter()
                found = session.get(f"{url}search", params=given).json()["features"]
                times.append(1000 * (time.perf_counter() - start))
                counts.append(len(found))
                assert sorted(item["id"] for item in found) == _brute_force(items, query)
        finally:
            server.terminate()
    print(
        f"server, {len(queries)} queries with all of their {statistics.mean(counts):.0f} matches "
        f"on average: median {statistics.median(times):.1f} ms, "
        f"95th percentile {statistics.quantiles(times, n=20)[-1]:.1f} ms"
    )


if __name__ == "__main__":
    main()
