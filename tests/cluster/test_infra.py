"""The commands of infra/, read out of its files and run as processes on loopback.

Only addresses, ports and paths are replaced. Images are not built.
"""

import os
import re
import shlex
from contextlib import suppress

import pytest
import requests

import cropcube
from tests.cluster.machines import BIN, SMALL_NODE, Cluster, until
from tests.cluster.storage import client
from tests.infra.files import INFRA, SECRETS, compose_services, manifests, pods
from tests.jobs import YEAR
from tests.services import SERVICES, free_ports, program

pytestmark = [pytest.mark.slow, pytest.mark.cluster]

_HOSTS = r"\b(gate|dask-scheduler|cropcube-scheduler|ray-head)(?=[:/]\d)|0\.0\.0\.0"


class Deployment(Cluster):
    def __init__(self, folder, **paths):
        super().__init__()
        ports = ("6379", "8000", "8001", "8333", "8334", "8786", "10001")
        self.ports = dict(zip(ports, map(str, free_ports(len(ports))), strict=True))
        self.paths = {f"/{name}": str(path) for name, path in paths.items()}
        for name in ("tls", "data", "etc"):
            (folder / name).mkdir()
            self.paths[f"/{name}"] = str(folder / name)
        self.path = os.pathsep.join(map(str, (BIN, SERVICES, os.environ["PATH"])))

    def here(self, text):
        text = re.sub(_HOSTS, "127.0.0.1", text)
        text = re.sub(r"\b\d{4,5}\b", lambda port: self.ports.get(port[0], port[0]), text)
        return re.sub(r"(?<![\w/])/[a-z]+", lambda top: self.paths.get(top[0], top[0]), text)

    def run(self, command, env, **more):
        """Start a container's command, bound to loopback where it would take every interface."""
        command = list(map(self.here, command))
        if command[0] == "dask":
            command.append("--host=127.0.0.1")
        elif "cropcube.engines.ray_node" in command:
            command += SMALL_NODE + ["--num-cpus=1"] * ("--head" not in command)
        env = {name: self.here(value) for name, value in env.items()}
        return self.start(command, env | {"PATH": self.path} | more)

    def service(self, service, *before, after=(), **more):
        command = [*before, *(service["entrypoint"] or ()), *service["command"], *after]
        return self.run(command, service.get("environment", {}), **more)

    def container(self, container, job="", **more):
        env = {each["name"]: each["value"] for each in container.get("env", ())}
        command = [
            re.sub(r"\$\((\w+)\)", lambda name: (env | more)[name[1]], word)
            for word in container["command"]
        ]
        return self.run([with_job(word, job) for word in command], env, **more)


def with_job(text, job):
    return text.replace("s3://YOUR_BUCKET/job.toml", job)


def status_of(url, **options):
    with suppress(requests.ConnectionError):
        return requests.get(url, timeout=30, **options).status_code
    return None


@pytest.fixture
def secrets():
    return {name: f"x{os.urandom(12).hex()}" for name in SECRETS}


def test_compose_runs_a_job_and_lets_nobody_in_without_a_secret(reference, tmp_path, secrets):
    services = compose_services(**secrets, JOBS="/jobs")
    program("caddy"), program("weed")
    with Deployment(tmp_path, jobs=reference.job.parent) as up:
        (tmp_path / "etc/caddy").mkdir()
        (tmp_path / "etc/caddy/Caddyfile").write_text(up.here((INFRA / "Caddyfile").read_text()))
        ports = iter(free_ports(7))
        inner = [f"-{part}.port={next(ports)}" for part in ("master", "volume", "filer")]
        inner += [f"-{p}.port.grpc={next(ports)}" for p in ("master", "volume", "filer", "s3")]
        up.service(services["storage"], "weed", after=[*inner, "-volume.max=40"])
        gate = up.service(services["gate"])
        bucket = up.service(services["bucket"])
        up.service(services["certificate"]).ends(0)
        up.service(services["dask-scheduler"]).says("Scheduler at")
        up.service(services["dask-worker"])
        up.service(services["ray-head"]).says("Ray runtime started")
        up.service(services["ray-worker"])
        s3, site = (up.here(f"http://gate:{port}/") for port in (8333, 8000))
        until(lambda: status_of(s3) == 403, explain=lambda: gate.log)

        bucket.ends(0)
        up.service(services["run"]).ends(0)
        env = {name: up.here(value) for name, value in services["run"]["environment"].items()}
        for name in ("map.tif", "confidence.tif", "areas.csv"):
            stored = client(env).get(f"run/{YEAR}/{name}").bytes()
            assert stored == (reference.location / f"{YEAR}/{name}").read_bytes()

        server, login = up.service(services["catalog"]), ("cropcube", secrets["CATALOG_PASSWORD"])
        until(lambda: status_of(site, auth=login) == 200, explain=lambda: server.log)
        found = requests.get(f"{site}search", auth=login, timeout=30).json()["features"]
        assert len(found) == len(cropcube.search(reference.location / "catalog.json")) > 0
        assert status_of(f"{site}search") == status_of(site, auth=("cropcube", "wrong")) == 401
        assert status_of(f"{s3}results/run/catalog.json") == 403

        # A user who lacks the certificate or has another token is told so.
        run = ["cropcube", "run", "/jobs/job.toml", "--output=s3://results/other"]
        bare = {k: v for k, v in services["run"]["environment"].items() if "DASK" not in k}
        for scheme, words in (("tcp", "no Dask scheduler"), ("tls", "needs a certificate")):
            assert (
                words in up.run([*run, f"--dask={scheme}://dask-scheduler:8786"], bare).ends(2).log
            )
        run += ["--dask=tls://dask-scheduler:8786", "--ray=ray://ray-head:10001"]
        stranger = up.run(run, services["run"]["environment"] | {"RAY_AUTH_TOKEN": "wrong"})
        assert "token" in stranger.ends(2).log


def test_the_kubernetes_jobs_take_turns_on_one_output(in_bucket, ray, tmp_path, secrets):
    storage, job = in_bucket.storage, in_bucket.job.replace("job.toml", "kubernetes.toml")
    text = in_bucket.reference.job.read_text().replace('"out"', f'"{in_bucket.location}"')
    storage.bucket.put("inputs/kubernetes.toml", text.encode())
    container = {name: pod["containers"][0] for name, pod in pods().items()}
    with Deployment(tmp_path) as up:
        up.service(compose_services(**secrets, JOBS="/jobs")["certificate"]).ends(0)
        waiting = up.container(pods()["dask-run"]["initContainers"][0])
        up.container(container["dask-scheduler"])
        waiting.ends(0)
        up.container(container["dask-worker"], DASK_WORKER_NAME="one", **storage.workers)
        up.container(container["dask-run"], job, **storage.driver).ends(0)
        assert not in_bucket.check_no_half_product()

        # Ray's job server runs the entry point on the head, with the cluster's address set.
        entry = shlex.split(with_job(manifests()["RayJob"]["spec"]["entrypoint"], job))
        up.run(entry, {}, RAY_ADDRESS=ray.address, **in_bucket.env).ends(0)
        in_bucket.check_whole()

        (tmp_path / "date").write_text(f"#!/bin/sh\necho {YEAR}\n")
        (tmp_path / "date").chmod(0o755)
        up.path = f"{tmp_path}{os.pathsep}{up.path}"
        up.container(container["yearly"], job, **storage.driver).ends(0)
        up.container(container["yearly"], f"{job}.absent", **storage.driver).ends(2)
    assert [record["state"] for record in in_bucket.records()] == ["done"] * 3
