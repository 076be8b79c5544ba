"""What a scheduler relies on: overrides, steps, logs, records, exit statuses and the claim."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest

import cropcube
from cropcube.job.load import load_job
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube.stopping import stoppable
from cropcube.store import lease
from cropcube.store.output import claim
from cropcube.store.tiles import TileStore
from cropcube_catalog.paths import fetched, names_under, path_of, write_bytes
from tests.jobs import landsat_item, load, own_grid, write_items, write_job


@pytest.fixture
def items(tmp_path):
    """2021 has a scene over four tiles and one over the first alone; 2022 has one."""
    return [
        landsat_item(tmp_path, "2021-07-01", np.full((64, 64), 8000)),
        landsat_item(tmp_path, "2021-07-17", np.full((32, 32), 10_000)),
        landsat_item(tmp_path, "2022-07-01", np.full((64, 64), 12_000)),
    ]


def job_of(folder, items, **tables):
    tables = {"area": own_grid((64, 64)), "compute": {"tile": 32}, **tables}
    return write_job(folder, write_items(folder, items), **tables)


def command(*arguments):
    line = [sys.executable, "-m", "cropcube", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return done.returncode, [json.loads(line) for line in done.stderr.splitlines()], done.stdout


def test_years_and_output_are_overridden_and_the_run_is_recorded(tmp_path, items, location):
    job = job_of(tmp_path, items)
    status, log, printed = command("run", job, "--years", "2022", "--output", location, "--json")
    output, result = path_of(location), json.loads(printed)
    assert status == 0 and result["catalog"] == f"{location}/catalog.json"
    assert not (tmp_path / "out").exists() and not (output / "2021").exists()
    assert (load(fetched(output / "2022/composite.zarr")).red[1] == 12_000).all()

    record = json.loads(path_of(result["record"]).read_bytes())
    composite = record["steps"][0]
    assert (record["state"], composite["step"], composite["computed"]) == ("done", "composite", 4)
    assert record["versions"]["numpy"] == np.__version__ and composite["seconds"] > 0
    assert composite["read_bytes"] > 0 and composite["written_bytes"] > 0
    assert [line["step"] for line in log if "step" in line] == ["composite", "publish"]
    assert cropcube.status(job, years=2022, output=location).complete
    assert not cropcube.status(job, years="2021-2022", output=location).complete


def test_a_model_keeps_its_years_when_another_is_mapped(tmp_path, items):
    job = job_of(tmp_path, items, years=[2020, 2021], models={"a": {"years": [2021]}, "b": {}})
    job.write_text(job.read_text() + 'map = {model = "a"}\n')
    plan = plan_job(load_job(job, years="2022"), SceneList.find)
    sites = plan.trained_sites("a"), plan.trained_sites("b"), plan.mapped_sites
    assert [[site.unit.year for site in each] for each in sites] == [[2021], [2020, 2021], [2022]]


@pytest.mark.parametrize("years", ["22", "2022-2019", "next", "2019-2020-2021"])
def test_unreadable_years_are_refused(tmp_path, items, years):
    with pytest.raises(cropcube.InputError, match="write years as in"):
        cropcube.run(job_of(tmp_path, items), years=years)


def test_steps_run_one_at_a_time_and_in_order(tmp_path, items):
    job = job_of(tmp_path, items)
    with pytest.raises(cropcube.InputError, match="no step 'map'; its steps are composite, pub"):
        cropcube.run(job, steps="map")
    with pytest.raises(cropcube.InputError, match="run --step composite first"):
        cropcube.run(job, steps="publish")
    assert cropcube.run(job, steps="Composite").catalog is None
    assert not cropcube.status(job).complete and not (tmp_path / "out/catalog.json").exists()
    result = cropcube.run(job, steps=["publish"])
    assert result.steps[0].computed == 0 and cropcube.status(job).complete

    cropcube.run(changed := job_of(tmp_path, items, cube={}), steps="cube")
    assert not cropcube.status(changed).complete


def test_exit_statuses_tell_bad_input_from_partly_failed(tmp_path, items):
    job = job_of(tmp_path, items)
    assert command("run", job, "--step", "nothing")[0] == 2
    path_of(items[1]["assets"]["red"]["href"]).write_bytes(b"not a picture")
    status, log, _ = command("run", job)
    assert (status, log[-1]["level"]) == (3, "error") and "1 of 4" in log[-1]["message"]
    (record,) = (tmp_path / "out/runs").iterdir()
    assert json.loads(record.read_bytes())["state"] == "partly failed"


def test_tiles_that_land_elsewhere_are_not_taken_for_done(tmp_path, items, monkeypatch):
    write = TileStore.write

    def on_own_disk(store, *arguments):
        write(TileStore(tmp_path / "worker", store.layout), *arguments)

    monkeypatch.setattr(TileStore, "write", on_own_disk)
    monkeypatch.setattr("cropcube.steps.tiled._RESTS", ())
    with pytest.raises(cropcube.InputError, match="an output that all machines reach"):
        cropcube.run(job_of(tmp_path, items))
    assert not (tmp_path / "out/catalog.json").exists()


def test_another_layout_replaces_the_store_whole(tmp_path, items, location):
    job, store = job_of(tmp_path, items), path_of(location) / "2021/composite.zarr"
    cropcube.run(job, output=location)
    cropcube.run(job_of(tmp_path, items, compute={"tile": 64}), output=location)
    assert [name for name in names_under(store) if name.startswith("red/c")] == ["red/c/0/0/0"]
    assert not names_under(store.with_name("composite.zarr.new"))
    assert load(fetched(store)).red[1, [0, 63], 0].values.tolist() == [9000, 8000]
    assert cropcube.run(job, output=location).steps[0].computed == 0


def test_an_output_is_ours_and_one_runs(location):
    output = path_of(location)
    write_bytes(output / "catalog.json", b"theirs")
    with pytest.raises(cropcube.InputError, match="not from a cropcube job"):
        claim(output, [output / "catalog.json"]).__enter__()
    assert names_under(output) == ["catalog.json"]
    with claim(output, []), pytest.raises(cropcube.InputError, match="another run"):
        claim(output, []).__enter__()
    with claim(output, [output / "catalog.json"]):
        pass


def test_half_written_files_of_a_killed_run_are_swept(tmp_path):
    for name in (".cropcube/running", "2021/.cropcube-1.partial", ".cropcube-x/a", "2021/map.tif"):
        write_bytes(tmp_path / name, b"")
    with claim(tmp_path, []):
        assert [name for name in names_under(tmp_path) if ".cropcube/" not in name] == [
            "2021/map.tif"
        ]


@pytest.mark.slow
def test_a_lease_on_another_machine_holds_while_it_is_renewed(bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL", 0.2)
    monkeypatch.setattr(lease, "LAPSE", 2)
    monkeypatch.setattr(lease, "_has_died_here", lambda _: False)
    output = path_of(bucket) / "leased"
    with claim(output, []), pytest.raises(cropcube.InputError, match="another run"):
        claim(output, []).__enter__()

    write_bytes(output / ".cropcube/lease", b"killed 1")
    with pytest.raises(cropcube.CropcubeError, match="taken over"), stoppable(), claim(output, []):
        write_bytes(output / ".cropcube/lease", b"usurper 1")
        for _ in range(100):
            time.sleep(0.1)
    assert (output / ".cropcube/lease").read_bytes() == b"usurper 1"
