"""The runner, against pools whose faults are scripted."""

import _thread
import errno
import random
import threading
import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

import pytest

from cropcube.engines import runner
from cropcube.engines.batches import Batch
from cropcube.engines.dask import dask_pool
from cropcube.engines.runner import Failure, Pool, run_tasks, thread_pool
from cropcube.errors import CropcubeError
from cropcube_catalog import traffic


class Died(Exception):
    pass


def scripted(dies, slots=2):
    """Runs a batch at once, unless `dies(tasks)`."""

    def submit(tasks):
        answer = Future()
        answer.set_exception(Died()) if dies(tasks) else answer.set_result(Batch("", tasks)())
        return answer

    return Pool(submit, lambda _: slots, lambda error: int(isinstance(error, Died)))


def numbered(count):
    return [partial(int, number) for number in range(count)]


def outcomes(pool, tasks):
    return [(task.args[0], result) for task, result in run_tasks(pool, tasks, "test")]


@pytest.fixture
def no_rest(monkeypatch):
    monkeypatch.setattr(runner, "_BACK_OFF", 0)


@pytest.mark.parametrize("seed", range(5))
def test_each_task_ends_once_though_a_third_of_all_workers_die(seed, no_rest):
    chance = random.Random(seed)
    found = outcomes(scripted(lambda _: chance.random() < 1 / 3, 1 + seed), numbered(500))
    assert sorted(found) == [(number, number) for number in range(500)]


def test_deaths_use_up_no_attempt(no_rest):
    script = iter(["die", "die", "fail", "die", "die", "die", "fail", "die", "pass"])
    now = [None]

    def task(_):
        if now[0] == "fail":
            raise OSError("flaky")
        return "done"

    def dies(_):
        now[0] = next(script)
        return now[0] == "die"

    assert outcomes(scripted(dies), [partial(task, 0)]) == [(0, "done")]


def test_a_tile_that_kills_its_workers_fails_alone(no_rest):
    found = dict(outcomes(scripted(lambda ts: any(t.args == (150,) for t in ts)), numbered(300)))
    assert "12 workers died under one tile" in found.pop(150).message
    assert found == {number: number for number in range(300) if number != 150}


def test_attempts_are_spaced_out_and_others_go_on_meanwhile():
    times = []

    def flaky(_):
        times.append(time.monotonic())
        raise OSError("flaky")

    found = outcomes(scripted(lambda _: False), [partial(flaky, -1), *numbered(5)])
    assert found[-1] == (-1, Failure("OSError: flaky", bad_input=False))
    assert len(times) == 3 and times[1] - times[0] >= 0.2 and times[2] - times[1] >= 1


@pytest.mark.parametrize(
    "error", [OSError(errno.EDQUOT, "Quota"), RuntimeError("TIFF: No space left on device")]
)
def test_a_full_disk_stops_the_step_at_once(error):
    calls = []

    def write(number):
        calls.append(number)
        raise error

    with pytest.raises(CropcubeError, match="a disk is full"), thread_pool(2) as pool:
        outcomes(pool, [partial(write, number) for number in range(10_000)])
    assert len(calls) <= 2


def test_quick_tasks_share_a_batch_and_slow_ones_that_follow_do_not():
    calls, sizes = Counter(), []

    def task(number):
        calls[number] += 1
        time.sleep(0.3 * (600 <= number < 604))

    inner = scripted(lambda _: False, slots=1)

    def submit(tasks):
        answer = inner.submit(tasks)
        sizes.append(answer.result().seconds)
        return answer

    outcomes(replace(inner, submit=submit), [partial(task, number) for number in range(1000)])
    assert calls == Counter(range(1000)) and len(sizes) < 100
    assert sum(seconds > 0.29 for seconds in sizes) >= 2  # no batch took all four


def test_traffic_in_the_driver_counts_once_and_elsewhere_is_added_once():
    tasks = [lambda: time.sleep(0.002) or traffic.add(read=3, written=5)] * 40
    before = traffic.totals()
    with thread_pool(4) as pool:
        reports = [answer.result() for answer in [pool.submit([task]) for task in tasks]]
        list(run_tasks(pool, tasks, "test"))
    assert traffic.totals() == (before[0] + 240, before[1] + 400)
    assert (sum(r.read for r in reports), sum(r.written for r in reports)) == (120, 200)


@pytest.mark.parametrize("start", [partial(thread_pool, 2), partial(dask_pool, None, 2)])
def test_an_interrupt_ends_running_tiles_and_starts_no_more(start, capfd):
    begun, ended, both = [], [], threading.Barrier(2, _thread.interrupt_main)

    def endless():
        begun.append(1)
        try:
            both.wait()
            while True:
                time.sleep(0.01)
        finally:
            ended.append(1)

    SHARED["task"] = endless
    with pytest.raises(KeyboardInterrupt), start() as pool:
        list(run_tasks(pool, [shared_task] * 50, "test"))
    time.sleep(0.3)
    assert len(begun) == len(ended) == 2
    assert "Traceback" not in capfd.readouterr().err


SHARED = {}


def shared_task():
    """Pickled by name, so that Dask's threads reach the test's own objects."""
    SHARED["task"]()
