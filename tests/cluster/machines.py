"""Dask and Ray clusters on loopback. Each process has folders and an environment of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import psutil

from tests.services import free_ports

BIN = Path(sys.executable).parent
RAY_NODE = ["python", "-m", "cropcube.engines.ray_node"]
# A node that is as small as Ray allows, on ports that are free.
SMALL_NODE = ["--node-ip-address=127.0.0.1", f"--object-store-memory={80 * 2**20}"]
SMALL_NODE += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
SMALL_NODE += ["--include-log-monitor=false"]
_KEPT = ("PATH", "LANG", "LD_LIBRARY_PATH")


def until(is_so, seconds=120, explain=lambda: "it never happened"):
    deadline = time.monotonic() + seconds
    while not (answer := is_so()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.01)
    return answer


def on_tmpfs(folder, command, size="64m"):
    """The command, for which `folder` is a small, empty disk that nobody else sees."""
    script = f'mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder, *command]


@cache
def can_mount():
    command = on_tmpfs(tempfile.gettempdir(), ["true"])
    return (
        bool(shutil.which("unshare"))
        and not subprocess.run(command, capture_output=True).returncode
    )


class Machine:
    """A process with its own working, home and temporary folder, and no credentials but `env`'s.

    Where the system allows, it finds the folder `hidden` empty.
    """

    def __init__(self, command, env, hidden=None):
        # Not under pytest's folder: the paths of Ray's sockets must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="cc"))
        own = {k: v for k, v in os.environ.items() if k in _KEPT or k.lower().endswith("_proxy")}
        own |= dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(self.folder))
        own |= {"PATH": f"{BIN}{os.pathsep}{own['PATH']}", "PYTHONUNBUFFERED": "1"}
        own |= {"OMP_NUM_THREADS": "1", "RAY_USAGE_STATS_ENABLED": "0"}
        if hidden and can_mount():
            command = on_tmpfs(hidden, command)
        with (self.folder / "out").open("w") as out, (self.folder / "log").open("w") as log:
            self.process = psutil.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=out, stderr=log,
                cwd=self.folder, env=own | env, start_new_session=True,
            )  # fmt: skip

    @property
    def out(self):
        return (self.folder / "out").read_text(errors="replace")

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def says(self, words):
        """Wait for words in its output."""
        until(
            lambda: words in self.out + self.log or self.process.poll() is not None,
            explain=lambda: self.log[-3000:],
        )
        assert words in self.out + self.log, (self.out + self.log)[-3000:]
        return self

    def family(self):
        """What lives of the session that it started, orphans too."""
        found = []
        for pid in psutil.pids():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getsid(pid) == self.process.pid:
                    process = psutil.Process(pid)
                    found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
        return found

    def sender(self, request):
        """Its process that sent a request which is still open, if any."""
        for process in self.family():
            with suppress(psutil.Error):
                if any(each.laddr.port == request.port for each in process.net_connections("tcp")):
                    return process
        return None

    def ends(self, *statuses):
        """Wait for one of these exit statuses. No ending excuses a traceback."""
        until(lambda: self.process.poll() is not None, 300, lambda: self.log[-3000:])
        assert self.process.returncode in statuses, self.log[-3000:]
        assert "Traceback" not in self.log, self.log[-3000:]
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        """Pull the plug: its children die too."""
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class Cluster(ExitStack):
    """Machines that end with the `with` block. Workers get `env`, and cannot see `hidden`."""

    def __init__(self, env=None, hidden=None):
        super().__init__()
        self.env, self.hidden, self.workers = env or {}, hidden, []

    def start(self, command, env):
        return self.enter_context(Machine(command, env, self.hidden))

    def sender(self, request):
        return next(filter(None, (worker.sender(request) for worker in self.workers)))


class DaskCluster(Cluster):
    """`with DaskCluster(env) as dask`: a scheduler at `dask.address`, and `dask.workers`."""

    QUIET = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")

    def __enter__(self):
        (port,) = free_ports(1)
        self.address = f"tcp://127.0.0.1:{port}"
        with ExitStack() as undo:
            undo.push(self)
            self.scheduler = self.start(["dask", "scheduler", f"--port={port}", *self.QUIET], {})
            self.scheduler.says("Scheduler at")
            self.add_workers(2)
            undo.pop_all()
        return self

    def add_workers(self, count=1):
        command = ["dask", "worker", self.address, "--nthreads=1", "--no-nanny", *self.QUIET]
        added = [self.start(command, self.env) for _ in range(count)]
        self.workers += added
        return [each.says("Registered to") for each in added]


class RayCluster(Cluster):
    """`with RayCluster(env) as ray`: a head at `ray.address` and one more node, of a core each.

    A driver needs `ray.driver` in its environment before it imports Ray. From a machine that is no
    node, it goes to `ray.client_address`.
    """

    def __enter__(self):
        port, client_port = free_ports(2)
        self.address, self.client_address = f"127.0.0.1:{port}", f"ray://127.0.0.1:{client_port}"
        self.token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(16).hex()}
        self.driver = self.token | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        with ExitStack() as undo:
            undo.push(self)
            head = ["--head", f"--port={port}", f"--ray-client-server-port={client_port}"]
            self._node(*head, "--no-monitor", "--num-cpus=1")
            self.add_node()
            undo.pop_all()
        return self

    def add_node(self, cpus=1, gpus=0):
        return self._node(f"--address={self.address}", f"--num-cpus={cpus}", f"--num-gpus={gpus}")

    def _node(self, *options):
        # A node would take the head's temporary folder.
        own = self.enter_context(
            tempfile.TemporaryDirectory(prefix="cc", ignore_cleanup_errors=True)
        )
        command = [*RAY_NODE, *options, *SMALL_NODE, f"--temp-dir={own}", "--block"]
        node = self.start(command, self.env | self.token)
        self.workers.append(node)
        return node.says("Ray runtime started")
