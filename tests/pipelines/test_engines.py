import subprocess
import sys
import threading
import time
from collections import Counter
from ipaddress import ip_address

import psutil
import pytest
import xarray as xr
from distributed import LocalCluster

import cropcube
from cropcube.engines.actors import place_actors
from cropcube.engines.dask import dask_pool
from cropcube.engines.runner import Failure, run_tasks, thread_pool
from cropcube.errors import InputError
from tests.jobs import build, load, write_job


def test_the_runner_bounds_work_in_flight_and_retries_only_what_may_pass():
    calls, running, peak, lock = Counter(), set(), [0], threading.Lock()

    def task(number):
        def work():
            with lock:
                calls[number] += 1
                running.add(number)
                peak[0] = max(peak[0], len(running))
            time.sleep(0.05 if number == 0 else 0.001)
            running.discard(number)
            if (number == 1 and calls[1] == 1) or number == 2:
                raise OSError("flaky")
            if number == 3:
                raise InputError("wrong")
            return number * 10

        work.number = number
        return work

    with thread_pool(3) as pool:
        results = {t.number: r for t, r in run_tasks(pool, [task(n) for n in range(30)], "test")}
    assert next(iter(results)) != 0 and peak[0] <= 3
    assert results.pop(2) == Failure("OSError: flaky", bad_input=False)
    assert results.pop(3) == Failure("wrong", bad_input=True)
    assert results == {number: number * 10 for number in range(30) if number not in (2, 3)}
    assert [calls[number] for number in range(4)] == [1, 2, 3, 1]


def listeners(process):
    sockets = (s for p in (process, *process.children(True)) for s in p.net_connections())
    return [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN]


def is_loopback(address):
    host = ip_address(address.ip)
    return (getattr(host, "ipv4_mapped", None) or host).is_loopback


def test_embedded_dask_listens_on_loopback_alone():
    with dask_pool(None, 2) as pool:
        assert [result for _, result in run_tasks(pool, [lambda: 7], "test")] == [7]
        found = listeners(psutil.Process())
    assert found and all(map(is_loopback, found))


@pytest.mark.parametrize(
    ("nodes", "gpus", "most", "expected"),
    [
        ([{"CPU": 2}], 0, None, [(2, 0)]),
        ([{"CPU": 2}], 0, 2, [(1, 0)] * 2),
        ([{"CPU": 16}, {"CPU": 0}], 0, None, [(4, 0)] * 4),
        (
            [{"CPU": 8}, {"CPU": 16, "GPU": 4}, {"CPU": 6, "GPU": 1}],
            1,
            None,
            [(4, 1)] * 4 + [(6, 1)],
        ),
        ([{"CPU": 12, "GPU": 2}], 0.3, None, [(2, 0.3)] * 6),
        ([{"CPU": 2, "GPU": 1}], 0.2, 3, [(0, 0.2)] * 3),
    ],
)
def test_actors_go_to_gpus_or_else_share_the_cores(nodes, gpus, most, expected):
    placed = place_actors(dict(enumerate(nodes)), gpus, most)
    assert [(each.cpus, each.gpus) for each in placed] == expected


ON_LOGICAL_GPUS = """
import os, sys, time
from cropcube.engines.ray import connected, ray_pool
from cropcube.engines.runner import run_tasks

def where(mapper):
    time.sleep(0.2)
    return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"], id(mapper)

with connected(None, num_cpus=2, num_gpus=2), ray_pool(None, None) as pool:
    places = {place for _, place in run_tasks(pool, [where] * 8, "test")}
    print(sorted(gpu for _, gpu, _ in places), flush=True)
    sys.stdin.read()
"""


def test_embedded_ray_gives_each_gpu_one_actor_and_stays_on_this_machine():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ON_LOGICAL_GPUS], **pipes) as driver:
        assert driver.stdout.readline().strip() == "['0', '1']"
        process = psutil.Process(driver.pid)
        found, programs = listeners(process), [p.cmdline() for p in process.children(True)]
    assert found and all(map(is_loopback, found)), found
    # The API server is the part of Ray that asks cloud metadata addresses.
    assert not any(part.endswith("dashboard.py") for line in programs for part in line)


def test_worker_processes_give_the_same_composite_as_threads(tmp_path, archive):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    job = write_job(tmp_path / "cluster", archive, compute={"tile": 128})
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster:
        result = cropcube.run(job, dask=cluster.scheduler_address)
    xr.testing.assert_equal(load(result.steps[0].path), build(tmp_path / "embedded", archive))
