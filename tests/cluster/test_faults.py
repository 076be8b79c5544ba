"""After each fault nothing half-written passes for whole, and a run ends with the same output."""

import random
import re
import shutil
import signal
from contextlib import suppress
from functools import partial

import psutil
import pytest

import cropcube
from tests.cluster.machines import Machine, can_mount, on_tmpfs, until
from tests.cluster.study import files
from tests.jobs import YEAR

pytestmark = [pytest.mark.slow, pytest.mark.cluster]

COMPOSITE, MAP = r"composite\.zarr/(\w+/c|_tiles)/", r"map\.zarr/(\w+/c|_tiles)/"
# Tiles in flight: two workers of one thread, and two actors with two tiles each.
ON_DASK, ON_RAY = 2, 4


def test_a_dask_worker_is_killed(in_bucket, dask):
    victims = []

    def kill(request):
        victims.append(dask.sender(request))
        victims[0].kill()

    in_bucket.at(r"composite\.zarr/red/c/", 5, kill)
    in_bucket.callback(dask.add_workers)
    in_bucket.finish(redone=ON_DASK)
    assert len(victims) == 1


def test_a_ray_actor_is_killed(in_bucket, ray):
    victims = []

    def kill(request):
        actor = ray.sender(request)
        victims.append(actor.name())
        actor.kill()

    in_bucket.at(r"map\.zarr/class/c/", 3, kill)
    in_bucket.finish(redone=ON_RAY)
    assert victims[0].startswith("ray::")


def moments(reference, seed):
    """Twenty patterns, each with which of a run's writes that match it is the run's last."""
    rng, writes = random.Random(seed), reference.writes()
    found = []
    for pattern, count in ((COMPOSITE, 6), (MAP, 3)):
        share = sum(bool(re.search(pattern, name)) for name in writes) // (3 * count)
        found += [(pattern, rng.randint(1, share)) for _ in range(count)]
    # From here on the order is fixed, so a file's name is a moment.
    last_tile = max(number for number, name in enumerate(writes) if re.search(MAP, name))
    rest = [name for name in dict.fromkeys(writes[last_tile + 1 :]) if name in files_of(reference)]
    summary = rest.index(f"{YEAR}/map.json") + 1
    for names, count in ((rest[:summary], 5), (rest[summary:], 6)):
        chosen = sorted(rng.sample(range(len(names)), count))
        found += [(f"^{re.escape(names[number])}$", 1) for number in chosen]
    return found


def has_no_orphans(driver):
    """Embedded Ray's two agents do no work, and give up by themselves."""
    with suppress(psutil.NoSuchProcess):
        return all(process.name().endswith("Agent") for process in driver.family())


def files_of(output):
    return {name for name in files(output.folder()) if not name.startswith(("runs/", ".cropcube"))}


@pytest.mark.parametrize(("place", "seed"), [("on_disk", 1), ("in_bucket", 2)])
def test_the_driver_is_killed_twenty_times(request, reference, tmp_path, place, seed):
    output = request.getfixturevalue(place)
    for pattern, nth in moments(reference, seed):
        driver = output.kill_at(pattern, nth).ends(-signal.SIGKILL)
        until(partial(has_no_orphans, driver), 60, driver.family)
        assert not output.check_no_half_product(), pattern
    # The last run is on another machine, which cannot tell that the others are dead.
    output.env["TMPDIR"] = str(tmp_path)
    output.finish(redone=6 * ON_DASK + 3 * ON_RAY)
    assert [record["state"] for record in output.records()] == ["running"] * 20 + ["done"]


def test_passing_errors_of_the_storage_do_not_stop_a_run(in_bucket):
    tried, refused = set(), []

    def flaky(request):
        asked = request.method, request.path
        rng, is_new = random.Random(str(asked).replace(in_bucket.prefix, "")), asked not in tried
        tried.add(asked)
        if is_new and rng.random() < 0.2:
            refused.append(asked)
            return rng.choice([429, 500, 502, 503])
        return None

    in_bucket.storage.fault = flaky
    in_bucket.finish()
    assert len(refused) > 30


def test_lasting_errors_of_the_storage_fail_a_run_and_lose_nothing(in_bucket):
    outages = [
        ("GET", r"job\.toml", {1}),
        ("GET", r"(?i)archive/.*B4\.tif", {3}),  # which must not pass for cloud
        ("PUT", r"composite\.zarr/nir/c/0/2/2", {3}),
        ("GET", r"composite\.zarr/red/c/0/1/1", {1, 3}),  # nor this for an empty tile
        ("PUT", r"map\.zarr/_tiles/96/96_96\.(?!failed)", {3}),
        ("GET", r"map\.zarr/class/c/2/2", {1, 3}),
        ("GET", r"cdl\.tif", {1, 3}),
        ("PUT", r"/stac/.*json", {1}),
        ("PUT", r"report\.html", {1}),
    ]
    for method, pattern, statuses in outages:

        def outage(request, method=method, pattern=pattern):
            return 500 if request.method == method and re.search(pattern, request.path) else None

        with in_bucket.storage.faulty(outage):
            driver = in_bucket.start().ends(*statuses)
        assert not in_bucket.check_no_half_product(), pattern
        if method == "PUT" and driver.process.returncode == 3:
            steps = cropcube.status(in_bucket.job, output=in_bucket.location).steps
            assert sum(step.failed for step in steps) == 1
    in_bucket.finish(redone=2 * 3)  # two tiles, which were tried three times


def test_the_disk_is_full(on_disk, reference, tmp_path):
    if not can_mount():
        pytest.skip("this system lets no process have a disk of its own")
    out, kept, right = on_disk.location, tmp_path / "kept", files(reference.folder())
    out.mkdir()
    writes = [name for name in dict.fromkeys(reference.writes()) if name in right]
    tiles = [[name for name in writes if re.search(step, name)] for step in (COMPOSITE, MAP)]
    halves = [names[len(names) // 2] for names in tiles]
    for last in (*halves, f"{YEAR}/confidence.tif", "report.html"):
        # Room for all that comes before the last file, in pages.
        later = set(writes[writes.index(last) :])
        pages = sum(-(-len(data) // 4096) for name, data in right.items() if name not in later)
        pages += len(on_disk.records())
        out.rename(kept)
        out.mkdir()
        script = 'cp -a "$0/." "$OUT" && "$@"; s=$?; rm -r "$0" && cp -a "$OUT" "$0" && exit $s'
        command = on_tmpfs(out, ["sh", "-c", script, kept, *on_disk.command()], pages * 4096)
        with Machine(command, on_disk.env | {"OUT": str(out)}) as driver:
            assert re.search("space|full", driver.ends(1, 3).log.splitlines()[-1])
        shutil.rmtree(out)
        kept.rename(out)
        assert not on_disk.check_no_half_product(), last
    on_disk.finish(redone=2 * (ON_DASK + ON_RAY))
