"""Search on a large static catalog of invented items: the command, the server and pystac.

    python -m benchmarks.search [--items 100000] [--folder DIR]

Every answer is compared with a brute-force filter. The catalog has no index at the start. Its
items lie in small sub-catalogs, which is the layout that pystac walks fastest.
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

from tests.catalogs import invent, meets, write_catalog, write_item

_PYSTAC = """
import json, sys, pystac
from tests.catalogs import meets
from datetime import datetime
query = json.loads(sys.argv[2])
start, end = map(datetime.fromisoformat, query["datetime"].split("/"))
west, south, east, north = query["bbox"]
print(json.dumps([
    item.id for item in pystac.read_file(sys.argv[1]).get_items(recursive=True)
    if item.properties.get("accuracy", 0) >= query["least"]
    and item.bbox[0] <= east and item.bbox[2] >= west
    and item.bbox[1] <= north and item.bbox[3] >= south
    and meets(item.to_dict(transform_hrefs=False), query["bbox"], start, end)
]))
"""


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
        _commands(folder, items, queries)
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


def _timed(*command: object) -> tuple[float, object]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, command)], capture_output=True, check=True)
    return time.perf_counter() - start, json.loads(done.stdout)


def _commands(folder: Path, items: list[dict], queries: list[dict]) -> None:
    def search(query: dict) -> float:
        bbox, filter = ",".join(map(str, query["bbox"])), f"accuracy >= {query['least']}"
        options = ("--bbox", bbox, "--datetime", query["datetime"], "--filter", filter, "--json")
        seconds, found = _timed("-m", "cropcube", "search", folder, *options)
        assert sorted(item["id"] for item in found["features"]) == _brute_force(items, query)
        return seconds

    for path in folder.rglob("*.json"):  # so that nobody pays for a cold disk
        path.read_bytes()
    first = search(queries[0])
    later = statistics.median(map(search, queries[:9]))
    write_item(folder, items[0])
    mending = search(queries[0])
    walk, found = _timed("-c", _PYSTAC, folder / "catalog.json", json.dumps(queries[0]))
    assert sorted(found) == _brute_force(items, queries[0])
    print(f"{len(items):,} items; walking them with pystac: {walk:.1f} s")
    for title, seconds in (
        ("the first time, which indexes", first),
        ("after one item changed", mending),
        ("otherwise, median of 9", later),
    ):
        print(f"cropcube search, {title}: {seconds:.3f} s, {walk / seconds:.1f}x")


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
