"""SeaweedFS behind a loopback proxy, which records every request and can refuse some."""

import os
import re
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from obstore.store import S3Store

from tests import services

BUCKET = "results"


@dataclass(frozen=True)
class Request:
    key: str
    """The access key that signed it."""
    method: str
    path: str
    """In the bucket, without a leading slash."""
    port: int
    """The sender's."""


def client(env):
    config = {name.lower(): value for name, value in env.items() if name.startswith("AWS_")}
    return S3Store(BUCKET, config=config, client_options={"allow_http": True})


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with closing(HTTPConnection(self.server.upstream, timeout=60)) as self.upstream:
            super().handle()

    def relay(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        signed = re.search(r"Credential=([^/]+)", self.headers.get("Authorization", ""))
        path = unquote(urlsplit(self.path).path).removeprefix(f"/{BUCKET}").lstrip("/")
        request = Request(signed[1] if signed else "", self.command, path, self.client_address[1])
        if status := self.server.fault(request):
            content = b"<Error><Code>InternalError</Code></Error>"
            headers = [("Content-Length", len(content))]
        else:
            # The signature covers the Host header, so that goes on unchanged.
            self.upstream.request(self.command, self.path, body, dict(self.headers))
            answer = self.upstream.getresponse()
            status, content, headers = answer.status, answer.read(), answer.getheaders()
            if answer.chunked:
                headers = [each for each in headers if each[0] != "Transfer-Encoding"]
                headers.append(("Content-Length", len(content)))
            self.server.requests.append(request)
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Storage(ThreadingHTTPServer):
    """`driver` and `workers` are environments with different keys, `requests` all that passed."""

    request_queue_size = 256

    def __init__(self, direct, workers_secret):
        super().__init__(("127.0.0.1", 0), Relay)
        self.direct, self.upstream = direct, urlsplit(direct["AWS_ENDPOINT"]).netloc
        self.driver = direct | {"AWS_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}
        self.workers = self.driver | {
            "AWS_ACCESS_KEY_ID": "workers",
            "AWS_SECRET_ACCESS_KEY": workers_secret,
        }
        self.requests = []
        self.fault = lambda request: None
        self.bucket = client(direct)

    def handle_error(self, *_):
        """Clients are killed in the middle of requests."""

    @contextmanager
    def faulty(self, fault):
        """`fault(request)` runs before a request passes. A status that it returns is the answer."""
        self.fault = fault
        try:
            yield
        finally:
            self.fault = lambda request: None

    def upload(self, folder, prefix):
        """Copy a local folder, past the proxy, and return its URL."""
        for path in filter(os.path.isfile, folder.rglob("*")):
            self.bucket.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path)
        return f"s3://{BUCKET}/{prefix}"

    def download(self, url, folder):
        """Copy what is under a URL into a new local folder, past the proxy."""
        prefix = url.removeprefix(f"s3://{BUCKET}/")
        folder.mkdir(parents=True)
        for each in self.bucket.list(prefix).collect():
            target = folder / each["path"].removeprefix(f"{prefix}/")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(self.bucket.get(each["path"]).bytes())
        return folder


@contextmanager
def object_storage(folder):
    """A Storage whose bucket exists."""
    secret = os.urandom(8).hex()
    with services.s3(folder, workers=secret) as direct, Storage(direct, secret) as storage:
        storage.bucket.put("ready", b"ready")
        threading.Thread(target=storage.serve_forever, daemon=True).start()
        try:
            yield storage
        finally:
            storage.shutdown()
