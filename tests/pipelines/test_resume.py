"""What a rerun redoes, and what a failure leaves behind."""

import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import shapely
import xarray as xr
from affine import Affine
from rasterio.warp import transform_geom

import cropcube
from cropcube.store.output import claim
from cropcube.store.tiles import TileStore
from tests.jobs import CORNER, landsat_item, load, own_grid, snapshot, write_items, write_job

STORE = "out/2021/composite.zarr"


@pytest.fixture
def items(tmp_path):
    """One scene over four tiles, and a later one over the top left tile alone."""
    rng = np.random.default_rng(0)
    return [
        landsat_item(tmp_path, "2021-07-01", rng.integers(8000, 9000, (64, 64))),
        landsat_item(tmp_path, "2021-07-17", rng.integers(10_000, 11_000, (32, 32))),
    ]


def job_of(folder, items, **tables):
    tables = {"area": own_grid((64, 64)), "compute": {"tile": 32}, **tables}
    return write_job(folder, write_items(folder, items), **tables)


def computed(job, **options):
    return cropcube.run(job, **options).steps[-1].computed


def test_only_tiles_whose_inputs_changed_are_redone(tmp_path, items):
    job = job_of(tmp_path, items)
    assert (cropcube.status(job).complete, cropcube.status(job).steps[0].left) == (False, 4)
    assert [computed(job), computed(job)] == [4, 0]
    assert cropcube.status(job).complete

    landsat_item(tmp_path, "2021-07-17", np.full((32, 32), 20_000))
    assert cropcube.status(job).steps[0].left == 1
    assert computed(job) == 1
    assert load(tmp_path / STORE).red[1, :32, :32].min() >= 14_000
    assert computed(job_of(tmp_path, items, composite={"reducer": "mean"})) == 4


def test_the_scene_list_is_frozen_until_a_refresh(tmp_path, items):
    assert computed(job_of(tmp_path, items[:1])) == 4
    job = job_of(tmp_path, items)
    assert computed(job) == 0
    assert computed(job, refresh=True) == 1

    # Reprocessing keeps a scene's id and changes its hrefs.
    red = items[1]["assets"]["red"]
    red["href"] = str(shutil.copy2(red["href"], tmp_path / "reprocessed.tif"))
    assert computed(job_of(tmp_path, items), refresh=True) == 1


def test_an_unfinished_season_is_searched_again(tmp_path):
    today = datetime.now(UTC).date()
    tables = {"years": [today.year], "composite": {"periods": [["01-01", "12-31"]]}}
    found = [landsat_item(tmp_path, f"{today.year}-01-{d}", np.full((64, 64), 9)) for d in (10, 26)]
    assert computed(job_of(tmp_path, found[:1], **tables)) == 4
    assert computed(job_of(tmp_path, found, **tables)) == 4


def test_a_write_that_dies_half_way_is_not_taken_for_done(tmp_path, items, monkeypatch):
    job = job_of(tmp_path, items)
    cropcube.run(job)
    before, red = load(tmp_path / STORE), Path(items[1]["assets"]["red"]["href"])
    written, write = red.stat(), TileStore.write

    def half(self, tile, arrays, fingerprint):
        write(self, tile, {"blue": arrays["blue"] * 0, "absent": None}, fingerprint)

    os.utime(red, (1, 1))
    with monkeypatch.context() as patch:
        patch.setattr(TileStore, "write", half)
        with pytest.raises(
            cropcube.PartlyFailedError, match="1 of 4 composite tiles failed"
        ) as error:
            cropcube.run(job)
    assert not isinstance(error.value, cropcube.InputError)
    os.utime(red, ns=(written.st_atime_ns, written.st_mtime_ns))  # the old inputs again
    assert computed(job) == 1
    xr.testing.assert_equal(load(tmp_path / STORE), before)


def damage(path, how):
    data = path.read_bytes()
    middle = len(data) - 600
    broken = {
        "html": b"<html>Server busy</html>",
        "empty": b"",
        "cut": data[:middle],
        "header": data[:40],
        "flipped": data[:middle] + bytes(byte ^ 0x55 for byte in data[middle:]),
    }
    path.unlink() if how == "missing" else path.write_bytes(broken[how])


@pytest.mark.parametrize("how", ["html", "empty", "cut", "header", "flipped", "missing"])
def test_a_corrupt_file_is_named_and_harms_nothing(tmp_path, items, how):
    job = job_of(tmp_path, items)
    cropcube.run(job)
    before = snapshot(tmp_path / "out")
    damage(Path(items[1]["assets"]["nir08"]["href"]), how)
    with pytest.raises(
        cropcube.PartlyFailedError, match=f"scene {items[1]['id']}, asset nir: .*nir08.tif"
    ):
        cropcube.run(job)
    assert snapshot(tmp_path / "out").items() >= before.items()
    (step,) = cropcube.status(job).steps
    assert (step.done, step.failed, step.left) == (3, 1, 0)
    assert items[1]["id"] in step.failures[0]


def test_other_tiles_finish_and_leaving_a_scene_out_is_recorded(tmp_path, items):
    damage(Path(items[1]["assets"]["qa_pixel"]["href"]), "html")
    with pytest.raises(cropcube.PartlyFailedError, match=r"1 of 4 .*HTML.*`exclude`"):
        cropcube.run(job_of(tmp_path, items))
    partial = load(tmp_path / STORE, decode=True).red[1]
    assert partial[:32, :32].isnull().all() and partial[32:].notnull().all()
    assert not (tmp_path / "out/catalog.json").exists()

    assert computed(job_of(tmp_path, items, imagery={"exclude": [items[1]["id"]]})) == 1
    published = json.loads(next(tmp_path.glob("out/stac/composites/test-*")).read_text())
    assert published["properties"]["cropcube:excluded_scenes"] == [items[1]["id"]]
    assert items[1]["id"] in (tmp_path / "out/report.html").read_text()


def test_a_store_of_other_periods_stays_until_its_successor_is_whole(tmp_path, items):
    cropcube.run(job_of(tmp_path, items))
    before, red = snapshot(tmp_path / STORE), Path(items[1]["assets"]["red"]["href"])
    red.rename(tmp_path / "away")
    monthly = job_of(tmp_path, items, composite={})
    with pytest.raises(cropcube.PartlyFailedError):
        cropcube.run(monthly)
    assert snapshot(tmp_path / STORE) == before
    (tmp_path / "away").rename(red)
    assert computed(monthly) == 1
    assert load(tmp_path / STORE).sizes["period"] == 7
    names = sorted(path.name for path in (tmp_path / "out/2021").iterdir())
    assert names == ["composite.zarr", "previews", "scenes"]


def test_tiles_that_leave_the_boundary_are_cleared(tmp_path):
    at = CORNER @ Affine.translation(-200, -200)
    found = [landsat_item(tmp_path, "2021-07-01", np.full((1000, 1000), 9000), at=at)]
    area = {"boundary": "area.geojson", "crs": "EPSG:32615"}
    job = job_of(tmp_path, found, area=area, compute={"tile": 128})
    corners = [(0.5, 0.5), (599.5, 0.5), (0.5, 599.5)]
    for ring, expected in (([*corners[:2], (599.5, 599.5), corners[2]], 9000), (corners, 0)):
        shape = transform_geom(
            "EPSG:32615", "EPSG:4326", shapely.Polygon([CORNER @ c for c in ring]).segmentize(500)
        )
        (tmp_path / "area.geojson").write_text(json.dumps(dict(shape)))
        step = cropcube.run(job).steps[0]
        assert load(step.path).red[1, 700, 700] == expected
    assert step.computed < step.total


def test_other_peoples_files_and_a_running_job_are_left_alone(tmp_path, items):
    job = job_of(tmp_path, items)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/catalog.json").write_text("mine")
    with pytest.raises(cropcube.InputError, match="not from a cropcube job"):
        cropcube.run(job)
    assert (tmp_path / "out/catalog.json").read_text() == "mine"
    with claim(tmp_path / "out", []), pytest.raises(cropcube.InputError, match="another run"):
        cropcube.run(job)


def test_earlier_years_stay_in_the_catalog(tmp_path, items):
    items.append(landsat_item(tmp_path, "2022-07-01", np.full((64, 64), 9000)))
    cropcube.run(job_of(tmp_path, items))
    first = tmp_path / "out/stac/composites/test-2021-composite.json"
    before = first.read_bytes()
    cropcube.run(job_of(tmp_path, items, years=[2022]))
    links = json.loads(first.with_name("collection.json").read_text())["links"]
    assert sum(link["rel"] == "item" for link in links) == 2
    assert first.read_bytes() == before


def test_a_plan_counts_without_reading_or_writing(tmp_path, items):
    for file in tmp_path.glob("*.tif"):
        file.unlink()
    periods = [["06-01", "06-30"], ["07-01", "07-10"], ["07-11", "07-31"]]
    (stack,) = cropcube.plan(job_of(tmp_path, items, composite={"periods": periods})).stacks
    assert (stack.scenes, stack.passes, stack.tiles, stack.tiles_left) == (2, 2, 4, 4)
    assert [(gap.period[5:10], gap.uncovered) for gap in stack.gaps] == [
        ("06-01", 1),
        ("07-11", 0.75),
    ]
    assert not (tmp_path / "out").exists()
