"""A loopback range server over a folder, with a STAC API that behaves like a recorded provider.

Files, for tests and benchmarks::

    with serve(folder, delay=0.04) as server:
        read(server.href(folder / "a.tif"))     # the same as f"{server.url}/a.tif"
        server.bytes_sent, server.requests      # bytes of bodies, and a count; see reset()

Items, whose local hrefs (absolute, or relative to the folder) are rewritten to the server::

    with serve(folder, items) as server:
        server.api_url                          # a STAC API
        server.items_url                        # the same as one ItemCollection, also server.items

A provider by name, with faults. Put ``server.env`` in the environment of every process that
searches or reads, since the hrefs then name the provider's real hosts::

    with serve(folder, items, provider="planetary-computer", token_reads=50, fail_rate=0.05) as s:
        subprocess.run(["cropcube", "run", job], env=os.environ | s.env)

    server.broken["a.tif"] = 404                # by the end of its path: a status, "html" or "cut"
    server.script += [429, 500, "cut"]          # the fate of the next requests, in order

Providers:

- planetary-computer: blobs need a token for their own container, a search needs a collection,
  a bare end date means its first instant, and there is no match count.
- earth-search: a `next` link on every page that is not empty, and a CQL2 filter is ignored.
- earth-search, usgs-landsatlook: Landsat is in a requester-pays S3 bucket.

No dialect applies property filters. With ``ignore_filters`` none applies any filter at all.
"""

import copy
import json
import os
import random
import re
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

ROOTS = {
    "planetary-computer": "https://planetarycomputer.microsoft.com/api/stac/v1",
    "earth-search": "https://earth-search.aws.element84.com/v1",
    "usgs-landsatlook": "https://landsatlook.usgs.gov/stac-server",
    "nasa-lpcloud": "https://cmr.earthdata.nasa.gov/stac/LPCLOUD",
}
CONTAINERS = {
    "landsat": "landsateuwest/landsat-c2",
    "modis": "modiseuwest/modis-061-cogs",
    "usda": "landcoverdata/usda-cdl",
    "sentinel": "sentinel2l2a01/sentinel2-l2",
    "hls2": "hls2euwest/hls2",
}
EARTHDATA = "https://data.lpdaac.earthdatacloud.nasa.gov"
CONFORMANCE = [f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search")]


@dataclass
class Server:
    """The options of ``serve``, all of which can be changed while it runs, and what it saw."""

    folder: Path
    delay: float = 0.0  # seconds before each answer
    fail_rate: float = 0.0  # the share of requests that get 429, 500, 503 or half a body
    seed: int = 0
    provider: str | None = None
    page_size: int = 1000  # the most items on a page, whatever the client asks
    page_overlap: int = 0  # items of each page that the next one repeats
    ignore_filters: bool = False
    search_method: str = "POST"
    token_reads: int | None = None  # reads that a token is good for
    token_seconds: float = 2700
    signature: str | None = None  # a query that plain files demand
    ignore_range: bool = False
    etag: bool = True
    retry_after: int | None = None
    broken: dict = field(default_factory=dict)
    script: list = field(default_factory=list)

    def __post_init__(self):
        self.url, self.items = None, []
        self.lock, self.random = threading.Lock(), random.Random(self.seed)
        self.tokens = {}
        self.reset()

    def reset(self):
        """Forget the requests so far."""
        self.bytes_sent = self.requests = self.failures = 0
        self.searches, self.token_requests, self.last_headers = [], [], None

    @property
    def api_url(self):
        return f"{self.url}/_api"

    @property
    def items_url(self):
        return f"{self.url}/_items.json"

    @property
    def env(self):
        """Sends everything meant for a provider here."""
        accounts = [container.split("/")[0] for container in CONTAINERS.values()]
        mirrors = {
            **dict.fromkeys(ROOTS.values(), self.api_url),
            **{f"https://{a}.blob.core.windows.net": f"{self.url}/_blob/{a}" for a in accounts},
            EARTHDATA: f"{self.url}/_earthdata",
        }
        return {
            "CROPCUBE_MIRRORS": " ".join(f"{old}={new}" for old, new in mirrors.items()),
            "PC_SDK_SAS_URL": f"{self.url}/_token",
            "AWS_ENDPOINT_URL": f"{self.url}/_s3",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "EARTHDATA_TOKEN": "earthdata-secret",
        }

    def href(self, path, collection=None):
        """The URL of a file in the folder; with a collection, as the provider would give it."""
        name = (self.folder / path).relative_to(self.folder).as_posix()
        family = (collection or "").split("-")[0]
        if collection and self.provider == "planetary-computer":
            account, container = CONTAINERS.get(family, CONTAINERS["landsat"]).split("/")
            return f"https://{account}.blob.core.windows.net/{container}/{quote(name)}"
        if family == "landsat" and self.provider in ("earth-search", "usgs-landsatlook"):
            return f"s3://usgs-landsat/{name}"
        if collection and self.provider == "nasa-lpcloud":
            return f"{EARTHDATA}/{quote(name)}"
        return f"{self.url}/{quote(name)}"

    def fate(self):
        with self.lock:
            self.requests += 1
            fate = self.script.pop(0) if self.script else None
            if self.fail_rate and self.random.random() < self.fail_rate:
                fate = self.random.choice((429, 500, 503, "cut"))
            self.failures += fate is not None
            return fate

    def issue_token(self, container):
        now, stamp = datetime.now(UTC), "%Y-%m-%dT%H:%M:%SZ"
        end = now + timedelta(seconds=self.token_seconds)
        with self.lock:
            self.token_requests.append(container)
            signature = f"secret{len(self.tokens)}/+="
            self.tokens[signature] = {"container": container, "end": end, "reads": 0}
        start, expiry = (now - timedelta(days=1)).strftime(stamp), end.strftime(stamp)
        token = urlencode({"st": start, "se": expiry, "sp": "rl", "sig": signature})
        return {"msft:expiry": expiry, "token": token}

    def accepts(self, signature, container):
        with self.lock:
            token = self.tokens.get(signature)
            if not token or token["container"] != container or datetime.now(UTC) > token["end"]:
                return False
            token["reads"] += 1
            return self.token_reads is None or token["reads"] <= self.token_reads

    def landing_page(self):
        link = {"rel": "search", "href": f"{self.api_url}/search", "method": self.search_method}
        return {
            "type": "Catalog",
            "stac_version": "1.0.0",
            "id": "loopback",
            "description": "A test server",
            "conformsTo": CONFORMANCE,
            "links": [{**link, "type": "application/geo+json"}],
        }

    def search(self, body, method):
        self.searches.append(body)
        is_pc = self.provider == "planetary-computer"
        if is_pc and not body.get("collections"):
            return 422, {"detail": "collection is required"}
        hits = [item for item in self.items if self.ignore_filters or matches(item, body, is_pc)]
        cursor = "token" if is_pc else "next"
        start = int(body.get(cursor, 0))
        end = start + min(int(body.get("limit", 250 if is_pc else 10)), self.page_size)
        page = {"type": "FeatureCollection", "features": hits[start:end], "links": []}
        if not is_pc:
            page["numberMatched"] = len(hits)
        if end < len(hits) or (page["features"] and self.provider == "earth-search"):
            following = {**body, cursor: str(end - self.page_overlap * (end < len(hits)))}
            link = {"rel": "next", "href": f"{self.api_url}/search", "method": method}
            if method == "POST":
                link |= {"body": following, "merge": False}
            else:
                link["href"] += f"?{urlencode(following)}"
            page["links"].append(link)
        return 200, page


def matches(item, body, bare_end_is_midnight):
    """Whether an item meets a search, whose values are all text if it came by GET."""
    from shapely.geometry import box, shape

    def listed(value):
        return value.split(",") if isinstance(value, str) else value

    def instant(text, clock="00:00:00"):
        return datetime.fromisoformat(text if "T" in text else f"{text}T{clock}Z")

    if body.get("collections") and item.get("collection") not in listed(body["collections"]):
        return False
    if body.get("datetime"):
        first, last = body["datetime"].split("/")
        last = instant(last, "00:00:00" if bare_end_is_midnight else "23:59:59")
        properties = item["properties"]
        start = instant(properties.get("start_datetime") or properties["datetime"])
        end = instant(properties.get("end_datetime") or properties["datetime"])
        if end < instant(first) or start > last:
            return False
    area = body.get("intersects")
    if body.get("bbox"):
        area = box(*map(float, listed(body["bbox"])))
    elif area:
        area = shape(json.loads(area) if isinstance(area, str) else area)
    return not area or area.intersects(shape(item["geometry"]))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        state = self.state = self.server.state
        posted = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        state.last_headers = self.headers
        fate = state.fate()
        fate = next((how for end, how in state.broken.items() if path.endswith(end)), fate)
        if state.delay:
            time.sleep(state.delay)
        self.is_cut = fate == "cut"
        if isinstance(fate, int):
            wait = {} if state.retry_after is None else {"Retry-After": state.retry_after}
            return self.answer(fate, b"", wait)
        if fate == "html":
            return self.ranged(b"<!DOCTYPE html><html><body>Service unavailable</body></html>")

        _, service, *rest = path.split("/")
        if service == "_api" and rest == ["search"]:
            return self.document(*state.search(json.loads(posted or "{}") or query, self.command))
        if service == "_api":
            return self.document(200, state.landing_page())
        if service == "_items.json":
            return self.document(200, {"type": "FeatureCollection", "features": state.items})
        if service == "_token":
            return self.document(200, state.issue_token("/".join(rest)))
        if service == "_blob":
            allowed, rest = state.accepts(query.get("sig"), "/".join(rest[:2])), rest[2:]
        elif service == "_s3":
            pays = "Authorization" in self.headers and "x-amz-request-payer" in self.headers
            allowed, rest = pays or rest[0] != "usgs-landsat", rest[1:]
        elif service == "_earthdata":
            allowed = self.headers["Authorization"] == "Bearer earthdata-secret"
        else:
            allowed, rest = state.signature in (None, url.query), [service, *rest]
        if not allowed:
            # Azure's refusal quotes the signature too.
            detail = f"<Error><Code>AuthenticationFailed</Code>{self.path}</Error>"
            return self.answer(403, detail.encode())
        return self.file(rest)

    do_HEAD = do_POST = do_GET

    def file(self, parts):
        path = os.path.join(self.state.folder, *parts)  # noqa: PTH118
        if ".." in parts or not os.path.isfile(path):  # noqa: PTH113
            return self.answer(404, b"")
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            stat = os.fstat(file.fileno())
            headers = {"ETag": f'"{stat.st_mtime_ns}"'} if self.state.etag else {}
            headers["Last-Modified"] = self.date_time_string(stat.st_mtime)
            return self.ranged(file, stat.st_size, headers)

    def ranged(self, content, size=None, headers=None):
        size = len(content) if size is None else size
        status, start, end, headers = 200, 0, size, dict(headers or {})
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not self.state.ignore_range:
            headers["Accept-Ranges"] = "bytes"
            if asked:
                first, last = asked.groups()
                start = int(first) if first else max(size - int(last), 0)
                end = min(int(last) + 1, size) if first and last else size
                if start >= size:
                    return self.answer(416, b"", {"Content-Range": f"bytes */{size}"})
                status, headers["Content-Range"] = 206, f"bytes {start}-{end - 1}/{size}"
        if self.command == "HEAD":
            return self.answer(status, b"", {**headers, "Content-Length": end - start})
        if isinstance(content, bytes):
            return self.answer(status, content[start:end], headers)
        return self.answer(status, os.pread(content.fileno(), end - start, start), headers)

    def document(self, status, document):
        self.answer(status, json.dumps(document).encode(), {"Content-Type": "application/json"})

    def answer(self, status, body, headers=None):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        if self.is_cut and body:
            body, self.close_connection = body[: len(body) // 2], True
        with self.state.lock:
            self.state.bytes_sent += len(body)
        self.wfile.write(body)


class Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients may hang up
            super().handle_error(request, client_address)


@contextmanager
def serve(folder, items=None, delay=0.0, fail_rate=0.0, seed=0, **options):
    """Run a Server on a free loopback port. ``options`` are its other fields."""
    server = Server(Path(folder).absolute(), delay, fail_rate, seed, **options)
    with Listener(("127.0.0.1", 0), Handler) as listener:
        listener.state, server.url = server, f"http://127.0.0.1:{listener.server_port}"
        server.items = copy.deepcopy(list(items or ()))
        for item in server.items:
            for asset in item["assets"].values():
                if "://" not in asset["href"]:
                    asset["href"] = server.href(asset["href"], item.get("collection") or "landsat")
        thread = threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            listener.shutdown()
            thread.join()
