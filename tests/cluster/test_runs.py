"""Jobs on Dask and Ray clusters that share nothing but S3."""

import json
import re
import signal
import threading
import time

import pytest

import cropcube
from tests.cluster.machines import Machine, can_mount, until
from tests.cluster.study import SHARD, files
from tests.jobs import YEAR

pytestmark = [pytest.mark.slow, pytest.mark.cluster]


def test_a_job_in_s3_equals_the_embedded_run_and_is_not_done_twice(in_bucket, trained, inputs):
    output, requests = in_bucket, in_bucket.storage.requests
    output.job, output.reference = f"{inputs}/training.toml", trained
    start = len(requests)
    driver = output.start().ends(0)
    output.check_whole()
    assert all(json.loads(line)["message"] for line in driver.log.splitlines())

    def moves_pixels(request):
        is_imagery = re.search(r"archive/.*\.tif$", request.path, re.IGNORECASE)
        return (is_imagery and request.method == "GET") or output.is_write(request, SHARD)

    assert {request.key for request in requests[start:] if moves_pixels(request)} == {"workers"}
    (record,) = output.records()
    composite = record["steps"][0]
    stored = sum(
        len(v) for k, v in files(output.folder()).items() if re.search(r"composite(.zarr)?/", k)
    )
    assert record["state"] == "done"
    assert composite["read_bytes"] > 0
    assert composite["written_bytes"] == pytest.approx(stored, rel=0.1)

    # With nothing to do, no engine is asked: nothing listens at these addresses.
    start, output.options = len(requests), ["--dask=tcp://127.0.0.1:9", "--ray=127.0.0.1:9"]
    output.finish()
    assert not any(map(moves_pixels, requests[start:]))
    assert not any(step["computed"] for step in output.records()[-1]["steps"])


def test_each_step_needs_only_its_own_engine(in_bucket, dask, ray):
    in_bucket.options = []
    assert "--step composite" in in_bucket.start("--step=map").ends(2).log
    on_dask = [f"--dask={dask.address}", "--ray=127.0.0.1:9"]
    on_ray = ["--dask=tcp://127.0.0.1:9", f"--ray={ray.client_address}"]
    for step, options in (("composite", on_dask), ("map", on_ray), ("assess", on_dask)):
        in_bucket.start(f"--step={step}", *options).ends(0)
        assert not in_bucket.check_no_half_product()
    in_bucket.start("--step=publish").ends(0)
    in_bucket.check_whole()


def test_machines_that_join_during_a_run_get_work(in_bucket, dask, ray):
    """The old machines' writes hang until a new one has written."""
    adders = {"composite": lambda: dask.add_workers()[0], "map": ray.add_node}
    started, wrote = ({step: threading.Event() for step in adders} for _ in range(2))
    joined = {}

    def hang(request):
        if found := in_bucket.is_write(request, SHARD):
            step = found[1]
            started[step].set()
            if not wrote[step].is_set():
                if until(lambda: joined.get(step)).sender(request):
                    wrote[step].set()
                wrote[step].wait(50)

    in_bucket.storage.fault = hang
    driver = in_bucket.start()
    for step, add in adders.items():
        assert started[step].wait(120), driver.log
        joined[step] = add()
        in_bucket.callback(joined[step].stop)
        assert wrote[step].wait(50), f"the new machine got no {step} tile"
    driver.ends(0)
    in_bucket.check_whole()


def test_a_second_run_on_the_output_is_refused_and_harms_nothing(in_bucket, tmp_path):
    go_on = threading.Event()
    writes = in_bucket.at(SHARD, 20, lambda _: go_on.wait(50) and None)
    first = in_bucket.start()
    until(lambda: len(writes) >= 20, explain=lambda: first.log)
    for machine in ({}, {"TMPDIR": str(tmp_path)}):  # the first's, and another
        assert "another run is writing" in in_bucket.start(**machine).ends(2).log
    go_on.set()
    first.ends(0)
    in_bucket.check_whole()


def test_sigterm_and_ctrl_c_stop_cleanly_and_leave_the_clusters_running(in_bucket):
    for step in ("composite", "map"):
        for number in (signal.SIGTERM, signal.SIGINT):
            sent = []

            def send(_, number=number, sent=sent):
                in_bucket.driver.process.send_signal(number)
                sent.append(time.monotonic())

            in_bucket.at(rf"{step}\.zarr/_tiles", 2, send)
            in_bucket.start().ends(128 + number)
            assert time.monotonic() - sent[0] < 30  # what Kubernetes allows
            assert not in_bucket.check_no_half_product()
            assert in_bucket.records()[-1]["state"] == "stopped"
            assert not (in_bucket.folder() / ".cropcube/lease").exists()
    in_bucket.finish(redone=2 * 2 + 2 * 4)


@pytest.mark.parametrize("step", ["composite", "map"])
def test_workers_that_cannot_see_a_local_output_are_found_out(in_bucket, tmp_path, step):
    if not can_mount():
        pytest.skip("this system lets no process have a disk of its own")
    job, output = in_bucket.job, tmp_path / "out"
    command = ["cropcube", "run", job, f"--output={output}"]
    if step == "map":
        with Machine([*command, "--step=composite"], in_bucket.env) as embedded:
            embedded.ends(0)
    with Machine([*command, *in_bucket.options], in_bucket.env) as driver:
        assert "s3://" in json.loads(driver.ends(2).log.splitlines()[-1])["message"]
    status = cropcube.status(job, output=output)
    assert [each.done for each in status.steps if each.step == step] == [0]
    assert not (output / f"{YEAR}/map.tif").exists()
    assert not (output / "catalog.json").exists()
