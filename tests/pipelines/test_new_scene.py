"""One new scene redoes only the tiles that it can change, and gives what a fresh run gives."""

import numpy as np
import pytest
import xarray as xr
from affine import Affine

import cropcube
from cropcube.engines import ray as ray_engine
from cropcube.engines.mapper import local_pool
from cropcube.learning import seasons
from cropcube.simulate import Region, simulate_landsat, write_labels
from cropcube.space.windows import Window
from cropcube.store import formats
from cropcube_models.spec import read_spec
from tests.jobs import YEAR, landsat_item, load, read_items, write_items, write_job

pytestmark = pytest.mark.slow

TILE = 64
REGION = Region("us", -89.4, 40.4, 5 * TILE, field_size=300, seed=1)
AREA = {"crs": "EPSG:5070", "bounds": list(REGION.bounds(5070))}


@pytest.fixture(scope="module", autouse=True)
def without_ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray_engine, "ray_pool", lambda *_: local_pool())
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new-scene")
    items = simulate_landsat(folder / "archive", [REGION], [YEAR], passes=14, cloud=0.2, rows=1)
    labels = {"source": write_labels(folder / "labels.tif", REGION, YEAR)}
    models = {"us": {"steps": 20, "batch": 4, "patch": 32}}
    tables = {"area": AREA, "composite": None, "labels": labels, "models": models}
    cropcube.run(write_job(folder, items, **tables))
    return items, folder / "out/models/us", tables


@pytest.mark.parametrize("align", ["off", "shift"])
def test_a_scene_in_the_middle_redoes_its_tile_and_those_in_the_halo(
    tmp_path, trained, monkeypatch, align
):
    monkeypatch.setattr(seasons, "_CELL", 128)
    items, model = read_items(trained[0]), trained[1]
    assert 0 < read_spec(model).halo <= TILE

    def run(output):
        tables = {"area": AREA, "composite": None, "compute": {"tile": TILE}, "output": output}
        tables["map"] = {"model": model, "align": align, "precision": "float32"}
        job = write_job(tmp_path, write_items(tmp_path, items), **tables)
        steps = cropcube.run(job, refresh=True).steps
        assert cropcube.status(job).complete
        return [step.computed for step in steps], [load(step.path) for step in steps]

    first, (_, before) = run("out")
    west, _, _, north = AREA["bounds"]
    at = Affine(30, 0, west, 0, -30, north) @ Affine.translation(2 * TILE, 2 * TILE)
    bright = np.full((8, 8), 30_000)
    items.append(landsat_item(tmp_path, f"{YEAR}-07-23", bright, crs="EPSG:5070", at=at))
    second, updated = run("out")
    assert (first, second) == ([25, 25], [1, 9])
    for store, fresh in zip(updated, run("fresh")[1], strict=True):
        xr.testing.assert_equal(store, fresh)
    assert (before.confidence != updated[1].confidence)[: 2 * TILE].any()


def test_another_season_redoes_the_tiles_that_are_aligned_by_it(tmp_path):

    def marks(cells):
        formats.SEASON.write(
            tmp_path / "season.json", {"fingerprint": "image", "cells": cells.tolist()}
        )
        near = seasons.Alignment(tmp_path / "season.json", "shift", "image").marks()
        return [near(tile) for tile in Window(0, 0, 1024, 8192).tiles(1024, (1024, 8192))]

    cells = np.full((1, 8, 2), (150, 260))
    before = marks(cells)
    cells[0, 4, 0] += 1
    changed = [
        n for n, pair in enumerate(zip(before, marks(cells), strict=True)) if pair[0] != pair[1]
    ]
    assert {3, 4, 5} <= set(changed) <= {2, 3, 4, 5}


def test_an_experiment_in_a_bucket_scores_as_on_a_disk(tmp_path, trained, bucket):
    items, _, tables = trained
    job = write_job(tmp_path, items, **tables, experiment={})
    local = cropcube.run(job, output=trained[1].parents[1]).experiment
    remote = cropcube.run(job, output=f"{bucket}/study").experiment
    assert remote.scores == local.scores and remote.scores[0].accuracy["pixels"] > 1000
    for name in (*remote.tables, *remote.figures):
        assert (remote.folder / name).read_bytes() == (local.folder / name).read_bytes()
    assert not any(step.computed for step in cropcube.run(job, output=f"{bucket}/study").steps)
