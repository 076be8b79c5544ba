"""Histograms and forecasts with everything in a bucket, and workers that share no disk."""

import json

import numpy as np
import pytest
import shapely
import xarray as xr

import cropcube
from cropcube.histograms.parts import Part
from cropcube.simulate import Region, simulate_yields
from cropcube_catalog.paths import BucketPath, fetched, path_of
from tests import counties, jobs
from tests.cluster.machines import DaskCluster

YEARS = list(range(2017, 2022))
HALVES = {"left": shapely.box(0, 0, 16, 16), "right": shapely.box(16, 0, 32, 16)}


def loaded(path):
    return jobs.load(fetched(path_of(path)))


@pytest.mark.slow
def test_a_cluster_and_a_bucket_give_what_a_disk_gives(tmp_path, storage):
    region, inputs = Region("counties", -93.0, 42.0, 600, field_size=1200, seed=3), tmp_path / "in"
    simulate_yields(inputs, region, YEARS, counties=3, products=["13A1"], season=("06-20", "08-01"))
    storage.upload(inputs, "in")

    def job(source, output):
        histograms = {"products": "modis-13a1", "start": 177, "end": 209, "step": 16}
        tables = {
            "area": {"boundary": f"{source}/counties.geojson", "zone_field": "code"},
            "histograms": histograms
            | {"mask": {"source": f"{source}/masks/{{year}}.tif", "crop": 5}},
            "yield": {"table": f"{source}/yields.csv", "model": "departure", "models": []},
        }
        catalog = f"{source}/items.json"
        return jobs.write_job(
            tmp_path, catalog, composite=None, years=YEARS, output=output, **tables
        )

    local = cropcube.run(job(inputs, "out"))
    remote = job("s3://results/in", "s3://results/out")
    assert [stack.tiles_left for stack in cropcube.plan(remote).stacks] == [1] * len(YEARS)
    with DaskCluster(storage.workers) as dask:
        result = cropcube.run(remote, dask=dask.address)
    xr.testing.assert_identical(loaded(result.histograms.path), loaded(local.histograms.path))
    for ours, theirs in zip(result.yields.forecasts, local.yields.forecasts, strict=True):
        for key, value in vars(theirs).items():
            expected = pytest.approx(value, rel=1e-12) if isinstance(value, float) else value
            assert getattr(ours, key) == expected
    name = "stac/yields/test-yield.json"
    item = json.loads(path_of(f"s3://results/out/{name}").read_bytes())
    assert (
        item["assets"].keys() == json.loads((tmp_path / "out" / name).read_text())["assets"].keys()
    )
    assert cropcube.status(remote).complete
    assert not any(step.computed for step in cropcube.run(remote).steps)

    options = {"yields": "s3://results/in/yields.csv", "models": ["departure"]}
    evaluated = cropcube.yields.evaluate(str(result.histograms.path), **options)
    rmse = result.yields.scores["departure"].rmse
    assert evaluated.models["departure"].rmse == pytest.approx(rmse, rel=1e-12)


class Killed(BaseException):
    """No handler for a failure sees it."""


@pytest.mark.slow
def test_a_store_cut_short_at_any_write_is_not_taken_for_whole(tmp_path, storage, monkeypatch):
    counties.ndvi_items(tmp_path, np.full((16, 32), 5000))
    output, put = "s3://results/killed", BucketPath.put
    store = path_of(output) / "histograms.zarr"

    def job(bins):
        return counties.write_job(tmp_path, HALVES, {"bins": bins}, output=output)

    cropcube.run(job(4))
    for bins, last in enumerate(
        ("histogram/c/0/0/0/0/0", "zarr/zarr.json", "parquet", "ms.json"), 5
    ):

        def dying(self, content, last=last):
            if self.key.endswith(last):
                raise Killed
            put(self, content)

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(BucketPath, "put", dying)
            cropcube.run(job(bins))
        assert (
            not cropcube.status(job(bins)).complete and not cropcube.status(job(bins - 1)).complete
        )
        if (store / "zarr.json").exists():
            assert loaded(store).histogram.sum() == 16 * 32
        assert cropcube.run(job(bins)).steps[0].computed == 0
        assert (loaded(store).histogram.sum(), loaded(store).sizes["bin"]) == (16 * 32, bins)


def test_counts_that_land_on_a_workers_own_disk_are_noticed(tmp_path, monkeypatch):
    counties.ndvi_items(tmp_path, np.full((16, 32), 5000))
    monkeypatch.setattr(Part, "write", lambda *_: None)
    with pytest.raises(cropcube.InputError, match="output that all machines reach"):
        cropcube.run(counties.write_job(tmp_path, HALVES))
