"""Whole jobs against a loopback server that behaves as the recorded providers do."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose

import cropcube
from tests import jobs
from tests.jobs import (
    CLEAR,
    CLOUD,
    CORNER,
    build,
    landsat_item,
    load,
    own_grid,
    read_items,
    write_items,
    write_job,
)
from tests.servers import serve

YEAR_ROUND = {"periods": [["01-01", "12-31"]]}


@pytest.fixture(scope="module")
def clean(tmp_path_factory, archive):
    return build(tmp_path_factory.mktemp("clean"), archive)


def use(server, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("kind", ["api_url", "items_url"])
def test_http_gives_the_same_as_local_files(tmp_path, archive, clean, kind):
    with serve(archive.parent, read_items(archive), page_size=7) as server:
        xr.testing.assert_equal(build(tmp_path, getattr(server, kind)), clean)


def test_failures_and_expiring_tokens_change_nothing_and_leak_nothing(
    tmp_path, archive, clean, monkeypatch
):
    faults = {"provider": "planetary-computer", "token_reads": 60, "fail_rate": 0.05}
    with serve(archive.parent, read_items(archive), **faults) as server:
        use(server, monkeypatch)
        job = write_job(tmp_path, "planetary-computer", compute={"tile": 128})
        ran = subprocess.run([sys.executable, "-m", "cropcube", "run", job], capture_output=True)
    assert ran.returncode == 0, ran.stderr
    assert server.failures > 20 and len(server.token_requests) > 5
    xr.testing.assert_equal(load(tmp_path / "out/2021/composite.zarr"), clean)
    for data in (ran.stdout, ran.stderr, *jobs.snapshot(tmp_path).values()):
        assert b"sig=" not in data and b"secret" not in data


@pytest.mark.parametrize("provider", ["earth-search", "usgs-landsatlook"])
def test_requester_pays_needs_the_jobs_consent(tmp_path, archive, clean, monkeypatch, provider):
    items = read_items(archive)
    for each in items:
        each["collection"] = "landsat-c2l2-sr" if "usgs" in provider else each["collection"]
    with serve(archive.parent, items, provider=provider) as server:
        use(server, monkeypatch)
        with pytest.raises(cropcube.InputError, match="requester_pays"):
            build(tmp_path, provider)
        xr.testing.assert_equal(build(tmp_path, provider, imagery={"requester_pays": True}), clean)


@pytest.mark.parametrize("fault", ["html", 404])
def test_a_scene_that_stays_unreadable_is_named_or_skipped_on_request(tmp_path, fault):
    items = [landsat_item(tmp_path, f"2021-07-0{day}", [[9000]]) for day in (1, 2, 3)]
    tables = {"area": own_grid((1, 1)), "composite": YEAR_ROUND}
    with serve(tmp_path, items) as server:
        server.broken[Path(items[1]["assets"]["red"]["href"]).name] = fault
        with pytest.raises(cropcube.InputError, match=f"scene {items[1]['id']}, asset red"):
            build(tmp_path, server.api_url, **tables)
        result = build(tmp_path, server.api_url, imagery={"exclude": items[1]["id"]}, **tables)
    assert result.clear_count.item() == 2


def test_blocks_under_cloud_are_never_fetched(tmp_path):
    values = np.random.default_rng(0).integers(1, 65535, (1024, 1024))
    qa = np.where(np.arange(1024) < 256, CLEAR, CLOUD)
    items = [landsat_item(tmp_path, "2021-07-01", values, qa)]
    with serve(tmp_path, items) as server:
        build(tmp_path, server.api_url, area=own_grid(values.shape), compute={"tile": 1024})
    assert server.bytes_sent < 0.28 * sum(file.stat().st_size for file in tmp_path.glob("*.tif"))


def test_files_that_only_gdal_reads_come_over_http_too(tmp_path):
    values = np.random.default_rng(0).integers(1, 65535, (300, 600))
    items = [landsat_item(tmp_path, "2021-07-01", values, compress="lzw", tiled=False)]
    with serve(tmp_path, items) as server:
        result = build(tmp_path, server.api_url, area=own_grid(values.shape), composite=YEAR_ROUND)
    assert (result.swir2[0] == values).all()


def recorded(shared, path, folder, stored, day):
    """A recorded item moved onto a tiny test grid, with `stored` (array, pixel size) by asset."""
    found = json.loads((shared / "providers" / path).read_text())
    found = found.get("features", [found])[0]
    for key, (values, size) in stored.items():
        at = CORNER @ Affine.scale(size / 30)
        made = jobs.item(folder, found["id"], {key: values}, {}, at=at)
        asset = {
            k: v for k, v in found["assets"][key].items() if not k.startswith(("proj:", "alt"))
        }
        found["assets"][key] = asset | made["assets"][key]
    found["properties"] = {
        k: v for k, v in found["properties"].items() if not k.startswith("proj:")
    }
    found["properties"]["datetime"] = f"{day}T17:00:00Z"
    found["assets"] = {key: found["assets"][key] for key in stored}
    return found | {"geometry": made["geometry"], "bbox": None}


@pytest.mark.parametrize(
    ("path", "keys", "value"),
    [
        ("planetary-computer/sentinel-2-l2a/item-baseline-02.12.json", ("B04", "SCL"), 500),
        ("planetary-computer/sentinel-2-l2a/items-page-baseline-05.11.json", ("B04", "SCL"), 1500),
        (
            "earth-search/sentinel-2-c1-l2a/S2B_T24MUV_20250731T130245_L2A.json",
            ("red", "scl"),
            1500,
        ),
    ],
)
def test_sentinel_2_has_one_scale_whatever_its_baseline(tmp_path, shared, path, keys, value):
    red = np.uint16([[value, 0, value, value], [value] * 4])
    stored = {keys[0]: (red, 10), keys[1]: (np.uint8([[4, 9]]), 20)}
    items = write_items(tmp_path, [recorded(shared, path, tmp_path, stored, "2021-07-01")])
    area = own_grid((2, 4), at=CORNER @ Affine.scale(1 / 3))
    imagery = {"product": "sentinel-2", "bands": "red"}
    result = build(tmp_path, items, True, area=area, imagery=imagery, composite=YEAR_ROUND)
    assert_allclose(result.red[0], [[0.05, *[np.nan] * 3], [0.05, 0.05, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("path", "product", "stored", "expected"),
    [
        (
            "usgs-landsatlook/landsat-c2l2-sr/LC09_L2SP_092068_20230607_20230609_02_T1_SR.json",
            "landsat",
            {"red": np.uint16([[18639, 18639]]), "qa_pixel": np.uint16([[CLEAR, 23888]])},
            0.3125725,
        ),
        (
            "nasa-cmr-stac/HLSL30_2.0/item.json",
            "hls",
            {"B04": np.int16([[-120, 800]]), "Fmask": np.uint8([[96, 8]])},
            -0.012,
        ),
    ],
)
def test_items_that_declare_no_scale_give_reflectance(
    tmp_path, shared, path, product, stored, expected
):
    found = recorded(shared, path, tmp_path, {k: (v, 30) for k, v in stored.items()}, "2021-07-01")
    tables = {"area": own_grid((1, 2)), "imagery": {"product": product, "bands": "red"}}
    result = build(tmp_path, write_items(tmp_path, [found]), True, composite=YEAR_ROUND, **tables)
    assert_allclose(result.red[0, 0], [expected, np.nan])


def test_a_reprocessed_scene_counts_once(tmp_path):
    old = landsat_item(tmp_path / "old", "2021-07-01", [[2000]])
    new = landsat_item(tmp_path / "new", "2021-07-01", [[3000]])
    old["id"], new["id"] = (
        f"LC08_L2SP_027030_20210701_{day}_02_T1" for day in (20210710, 20220101)
    )
    items = write_items(tmp_path, [new, old, landsat_item(tmp_path, "2021-07-17", [[5000]])])
    result = build(
        tmp_path, items, area=own_grid((1, 1)), composite={**YEAR_ROUND, "reducer": "mean"}
    )
    assert (result.red.item(), result.clear_count.item()) == (4000, 2)
