"""Real programs for tests, on loopback: PostgreSQL, an S3 server and Chromium.

`.ci/services` installs them.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import requests

SERVICES = Path(__file__).parents[1] / ".services" / "bin"


def missing(what):
    reason = f"{what} is not installed; run .ci/services"
    (pytest.fail if os.environ.get("CROPCUBE_REQUIRE_DATA") else pytest.skip)(reason)


def program(name, *folders):
    path = os.pathsep.join([*map(str, folders), str(SERVICES), os.environ["PATH"]])
    return shutil.which(name, path=path) or missing(name)


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


@contextmanager
def running(command, is_ready, log, stop="kill", **options):
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        deadline = time.monotonic() + 60
        while not is_ready():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.2)
        yield
    finally:
        getattr(process, stop)()
        process.wait()


@contextmanager
def postgres():
    """The DSN of an empty database that can have PostGIS."""
    import psycopg

    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    binaries = Path(program("initdb", *debian)).parent
    # PostgreSQL refuses to run as root, and pytest's folders are closed to other users.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder, (port,), password = Path(name), free_ports(1), os.urandom(8).hex()
        (folder / "password").write_text(password)
        if user:
            shutil.chown(folder, **user)
        create = [binaries / "initdb", "-D", folder / "data", "-U", "test", "-E", "UTF8", "-N"]
        create += ["--locale=C", "--auth=scram-sha-256", f"--pwfile={folder / 'password'}"]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **user)
        dsn = f"postgresql://test:{password}@127.0.0.1:{port}/postgres"

        def is_ready():
            try:
                return psycopg.connect(dsn).close() is None
            except psycopg.OperationalError:
                return False

        command = [binaries / "postgres", "-D", folder / "data", "-h", "127.0.0.1", "-p", port]
        command += ["-k", "", "-F", "-c", "timezone=UTC", "-c", "jit=off"]
        with running(command, is_ready, folder / "log", "terminate", cwd=folder, **user):
            with psycopg.connect(dsn) as database:
                query = "SELECT 1 FROM pg_available_extensions WHERE name = 'postgis'"
                found = database.execute(query).fetchone()
            if not found:
                missing("PostGIS")
            yield dsn


def pgstac(export, dsn):
    """Load with pypgstac's own command, and return a function that searches the database."""
    import psycopg

    steps = [["migrate"]] + [
        ["load", kind, str(getattr(export, kind)), "--method", "upsert"]
        for kind in ("collections", "items")
    ]
    for step in steps:
        command = [Path(sys.executable).with_name("pypgstac"), *step, "--dsn", dsn]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def search(**query):
        with psycopg.connect(dsn, options="-c search_path=pgstac,public") as database:
            body = json.dumps({"limit": 10_000, **query})
            found = database.execute("SELECT search(%s::jsonb)", [body]).fetchone()[0]
        return {item["id"]: item for item in found["features"]}

    return search


@contextmanager
def s3(folder, **others):
    """The environment that reaches a SeaweedFS server, which makes buckets on first use.

    `others` are the secrets of more keys, which may use buckets but not make them.
    """
    weed, ports = program("weed"), iter(free_ports(8))
    key, secret = "test", os.urandom(8).hex()
    identities = [
        {
            "name": name,
            "credentials": [{"accessKey": name, "secretKey": password}],
            "actions": ["Read", "Write", "List"] + ["Admin"] * (name == key),
        }
        for name, password in {key: secret, **others}.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    command = [weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [f"-s3.config={folder / 's3.json'}", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=40", "-volume.minFreeSpace=10MiB"]
    command += ["-master.electionTimeout=1s"]
    for part in ("master", "volume", "filer", "s3"):
        port = next(ports)
        command += [f"-{part}.port={port}", f"-{part}.port.grpc={next(ports)}"]
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        try:
            return requests.get(url, timeout=2).status_code == 403
        except requests.RequestException:
            return False

    with running(command, is_ready, folder / "log", cwd=folder):
        yield {
            "AWS_ENDPOINT": url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
        }


@contextmanager
def browser(width=1200, height=720):
    """A page in headless Chromium, which can resolve no host. Script errors fail the test."""
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    path, problems = program("chromium"), []
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=flags)
        page = chromium.new_page(viewport={"width": width, "height": height})
        page.on("pageerror", problems.append)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        own = ("http://127.0.0.1:", "file:", "data:")
        page.on("request", lambda sent: sent.url.startswith(own) or problems.append(sent.url))
        yield page
        chromium.close()
    assert not problems
