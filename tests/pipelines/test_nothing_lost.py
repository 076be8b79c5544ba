"""Later runs on an output keep what is there, and take no lost file for empty ground."""

import numpy as np
import pytest
from affine import Affine

import cropcube
from cropcube.job.load import load_job
from cropcube.space.windows import Window
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube_catalog.paths import remove, write_bytes
from tests import counties
from tests.jobs import CORNER, landsat_item, load, own_grid, snapshot, write_items, write_job
from tests.pipelines.test_bucket_histograms import HALVES


def job_at(folder, at=CORNER, **tables):
    values = np.full((64, 64), 8000)
    items = [landsat_item(folder, f"{year}-07-01", values, at=at) for year in (2021, 2022)]
    area = own_grid((64, 64), at=at)
    return write_job(folder, write_items(folder, items), area=area, compute={"tile": 32}, **tables)


def test_a_later_year_replaces_nobodys_files(tmp_path):
    write_bytes(theirs := tmp_path / "out/2022/composite.zarr/theirs", b"kept")
    cropcube.run(job := job_at(tmp_path))
    with pytest.raises(cropcube.InputError, match="not from a cropcube job"):
        cropcube.run(job, years=2022)
    assert theirs.read_bytes() == b"kept"
    remove(theirs.parent)
    assert cropcube.run(job, years=2022).steps[0].computed == 4
    assert cropcube.run(job).steps[0].computed == 0


def test_another_jobs_output_is_refused_but_a_job_may_be_renamed(tmp_path):
    cropcube.run(job_at(tmp_path))
    assert cropcube.run(job_at(tmp_path, name="renamed")).catalog
    before = snapshot(tmp_path / "out/2021")
    other = job_at(tmp_path, Affine.translation(30_000, 0) @ CORNER, name="other")
    with pytest.raises(cropcube.InputError, match="results of the job 'renamed'"):
        cropcube.run(other)
    assert snapshot(tmp_path / "out/2021") == before


def test_a_finished_tiles_lost_shard_is_not_read_as_empty(tmp_path):
    cropcube.run(job := job_at(tmp_path))
    image = plan_job(load_job(job), SceneList.find).sites[0].image
    remove(image.store.path / "red/c/0/1/1")
    with pytest.raises(cropcube.CropcubeError, match=r"32_32 .* has lost a file"):
        image.read(Window.whole((64, 64)))
    assert cropcube.run(job).steps[0].computed == 1
    image.read(Window.whole((64, 64)))


def test_each_years_run_keeps_the_histograms_of_the_one_before(tmp_path):
    counties.ndvi_items(tmp_path, np.full((16, 32), 5000), years=(2021, 2022, 2023))
    job = counties.write_job(tmp_path, HALVES)
    for year in (2022, 2023):
        result = cropcube.run(job, years=year)
    assert load(result.histograms.path).year.values.tolist() == [2021, 2022, 2023]
    assert [step.computed for step in result.steps] == [0, 0, 1]


def test_maps_that_mask_the_histograms_keep_their_years(tmp_path):
    job = job_at(
        tmp_path, map={"model": "model"}, histograms={"mask": {"source": "map", "crop": "corn"}}
    )
    plan = plan_job(load_job(job, years=2022), SceneList.find)
    assert [site.unit.year for site in plan.mapped_sites] == [2021, 2022]


def test_a_store_on_another_grid_is_not_listed_under_the_old_item(tmp_path):
    cropcube.run(job_at(tmp_path))
    cropcube.run(job_at(tmp_path, Affine.translation(300, 0) @ CORNER), steps="composite")
    assert not cropcube.search(tmp_path / "out")


def test_a_bucket_with_one_slash_is_no_local_folder(tmp_path):
    with pytest.raises(cropcube.InputError, match="two slashes"):
        cropcube.run(job_at(tmp_path), output="s3:/maps/run")


def test_a_run_record_holds_no_token(tmp_path):
    record = cropcube.run(job_at(tmp_path), ray="ray://head:10001?token=hush").record
    assert "ray://head:10001" in record.read_text() and "hush" not in record.read_text()
