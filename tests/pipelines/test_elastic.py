"""The pools on real clusters whose machines come and go. Each driver is a process of its own."""

import json
import signal
import time
from pathlib import Path

import psutil
import pytest
from distributed import Client

from tests.cluster.machines import DaskCluster, Machine, RayCluster, until

pytestmark = pytest.mark.slow

DRIVER = """
import json, os, signal, sys, time
from functools import partial
from cropcube.engines.runner import run_tasks
from cropcube.errors import CropcubeError
from cropcube.stopping import stoppable
from cropcube_catalog import traffic

def task(seconds, fatal, number, *mapper):
    from cropcube_catalog import traffic
    if number == fatal:
        os._exit(1)
    time.sleep(seconds)
    traffic.add(read=3, written=5)
    return {"pid": os.getpid(), "gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}

def main(engine, pool, count, seconds=0.05, fatal=None):
    from importlib import import_module
    start = getattr(import_module(f"cropcube.engines.{engine}"), f"{engine}_pool")
    tasks = [partial(task, seconds, fatal, number) for number in range(count)]
    try:
        with stoppable():
            ours = signal.getsignal(signal.SIGTERM)
            with start(*pool) as pool:
                print('"started"', flush=True)
                for _, result in run_tasks(pool, tasks, "test"):
                    print(json.dumps(getattr(result, "message", result)), flush=True)
            assert signal.getsignal(signal.SIGTERM) is ours
    except KeyboardInterrupt:
        sys.exit(130)
    except CropcubeError as error:
        sys.exit(f"{type(error).__name__}: {error}")
    print(json.dumps(traffic.totals()))

main(**json.loads(sys.argv[1]))
"""
DEMAND = """
import sys
from ray.autoscaler.v2.sdk import get_cluster_status
for each in get_cluster_status(sys.argv[1]).resource_demands.ray_task_actor_demand:
    print([demand.bundle for demand in each.bundles_by_count])
"""


def driver(env=None, **job):
    return Machine(["python", "-c", DRIVER, json.dumps(job)], env or {})


def lines(machine):
    return [json.loads(line) for line in machine.out.split("\n")[:-1]]


def places(machine):
    return {(each["pid"], each["gpu"]) for each in lines(machine) if isinstance(each, dict)}


def wait_for(machine, is_so):
    until(lambda: time.sleep(0.1) or is_so() or machine.process.poll() is not None)
    assert is_so(), machine.log[-3000:]


def assert_stops_cleanly(machine, number):
    family = machine.family()
    machine.process.send_signal(number)
    assert machine.process.wait(20) == 128 + number, machine.log[-3000:]
    assert "Traceback" not in machine.log and "SIGTERM" not in machine.log, machine.log[-3000:]
    left = psutil.wait_procs(family, 10)[1]
    assert not [each for each in left if each.status() != psutil.STATUS_ZOMBIE]


def test_dask_starts_empty_grows_loses_a_worker_and_is_left_running():
    with DaskCluster() as dask, Client(dask.address, set_as_default=False) as client:
        for worker in dask.workers:
            worker.kill()
        until(lambda: not client.nthreads())

        def wanted():
            return client.sync(client.scheduler.adaptive_target)

        with driver(engine="dask", pool=[dask.address, None], count=100_000) as run:
            wait_for(run, lambda: wanted() >= 1)
            (first,) = dask.add_workers()
            wait_for(run, lambda: len(places(run)) == 1 and wanted() > 1)
            dask.add_workers()
            wait_for(run, lambda: len(places(run)) == 2)
            first.kill()
            before = len(lines(run))
            wait_for(run, lambda: len(lines(run)) > before + 20)
            assert_stops_cleanly(run, signal.SIGTERM)
            assert all(isinstance(each, dict) for each in lines(run)[1:])
        until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))

        with driver(engine="dask", pool=[dask.address, None], count=200, seconds=0) as run:
            assert run.process.wait(60) == 0 and lines(run)[-1] == [600, 1000]


@pytest.mark.parametrize("theirs", ["cropcube 0.0.1", "no cropcube"])
def test_a_worker_of_another_version_is_one_sentence(tmp_path, theirs):
    answer = "'0.0.1'" if "0.0.1" in theirs else "real('absent')"
    Path(tmp_path, "sitecustomize.py").write_text(
        "import sys\nfrom importlib import metadata\nreal = metadata.version\n"
        f"metadata.version = lambda n: {answer} if n == 'cropcube' else real(n)\n"
        "sys.modules['cropcube'] = None\n"
    )
    with (
        DaskCluster({"PYTHONPATH": str(tmp_path)}) as dask,
        driver(engine="dask", pool=[dask.address, None], count=1000) as run,
    ):
        assert run.process.wait(60) == 1
        assert run.log.startswith("InputError: the Dask worker on ") and run.log.count("\n") == 1
        assert f"has {theirs} and this program has cropcube 0." in run.log


def test_ray_asks_for_a_gpu_shares_it_replaces_an_actor_and_is_left_running():
    with RayCluster() as ray:
        pool = [ray.address, None, 0.5]

        def demand():
            with Machine(["python", "-c", DEMAND, ray.address], ray.driver) as asking:
                assert asking.process.wait(60) == 0, asking.log
                return asking.out

        with driver(ray.driver, engine="ray", pool=pool, count=100_000) as run:
            run.says("started")
            wait_for(run, lambda: "'GPU': 0.5" in demand())
            assert not places(run)  # the cores that are there are not used instead
            ray.add_node(cpus=2, gpus=2)
            wait_for(run, lambda: len(places(run)) == 4)
            assert sorted(gpu for _, gpu in places(run)) == ["0", "0", "1", "1"]
            psutil.Process(min(places(run))[0]).kill()
            wait_for(run, lambda: len(places(run)) == 5)
            assert_stops_cleanly(run, signal.SIGTERM)
            assert all(isinstance(each, dict) for each in lines(run)[1:])
            until(lambda: not any(psutil.pid_exists(pid) for pid, _ in places(run)), 20)

        pool = [ray.client_address, 1]
        with driver(ray.driver, engine="ray", pool=pool, count=200, seconds=0) as run:
            assert run.process.wait(60) == 0, run.log
            assert lines(run)[-1] == [600, 1000]


@pytest.mark.parametrize(
    ("engine", "pool", "number"),
    [("ray", [None, 1], signal.SIGTERM), ("dask", [None, 9], signal.SIGINT)],
)
def test_an_embedded_engine_stops_in_the_middle_of_long_tiles(engine, pool, number):
    with driver(engine=engine, pool=pool, count=100, seconds=600) as run:
        run.says("started")
        time.sleep(3)
        assert_stops_cleanly(run, number)


BACKLOG = """
import time
import numpy as np
from cropcube.engines.ray import connected, ray_pool
from cropcube.engines.runner import run_tasks

class Tile:
    sent = 0
    def __getstate__(self):
        Tile.sent += 1
        return {}
    def __call__(self, mapper):
        held = vars(mapper).setdefault("held", [])
        held.append(np.ones(4 * 2**20, np.uint8))
        time.sleep(0.02)
        count = len(held)
        held.pop()
        return count

with connected(None, num_cpus=1), ray_pool(None, None) as pool:
    import ray
    from ray._private.internal_api import memory_summary
    results = run_tasks(pool, [Tile() for _ in range(200)], "test")
    held, ahead = zip(*((held, Tile.sent - done) for done, (_, held) in enumerate(results)))
    print(len(held), max(held), max(ahead), "Spilled" in memory_summary(stats_only=True))
"""


def test_a_slow_model_builds_no_backlog_and_ray_spills_nothing():
    """200 tiles of 4 MiB are ten times the object store."""
    with Machine(["python", "-c", BACKLOG], {}) as run:
        assert run.process.wait(120) == 0, run.log
        total, held, ahead, spilled = run.out.split()
    assert (total, held, spilled) == ("200", "2", "False") and int(ahead) < 50
