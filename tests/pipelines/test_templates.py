import re

import pytest
import shapely

import cropcube
from cropcube.job.load import load_job
from cropcube.job.periods import day_pairs
from cropcube.job.sites import site_years
from cropcube.simulate import Region, simulate_landsat, write_labels
from cropcube_models.inputs import Inputs, match_inputs
from tests import jobs
from tests.servers import serve

TEMPLATES = ["county", "corn-belt", "heihe", "heilongjiang", "conus"]


def listing(id, collection, geometry, keys, **properties):
    """An item whose files do not exist."""
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": id,
        "collection": collection,
        "geometry": shapely.geometry.mapping(geometry),
        "properties": properties,
        "assets": {key: {"href": f"{id}_{key}.tif"} for key in keys},
        "links": [],
    }


def cdl(year, geometry):
    days = {"start_datetime": f"{year}-01-01T00:00:00Z", "end_datetime": f"{year}-12-31T23:59:59Z"}
    kind = {"usda_cdl:type": "cropland", "datetime": None, **days}
    return listing(f"cropland_{year}_0_0_90000", "usda-cdl", geometry, ["cropland"], **kind)


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_template_plans_and_trains_on_sampled_blocks(tmp_path, monkeypatch, name):
    job = cropcube.init(name, tmp_path).job
    units = site_years(load_job(job))
    items = [cdl(year, shapely.box(-125, 24, -66, 50)) for year in range(2008, 2022)]
    for number, unit in enumerate(units, 1):
        id = f"LC08_L2SP_{number:03d}030_{unit.year}07{number:02d}_02_T1"
        ground, keys = unit.area.covered_lonlat.envelope, [*jobs.KEYS.values(), "qa_pixel"]
        items.append(
            listing(
                id, "landsat-c2-l2", ground, keys, datetime=f"{unit.year}-07-{number:02d}T17:00:00Z"
            )
        )
    with serve(tmp_path, items, provider="planetary-computer") as server:
        for key, value in server.env.items():
            monkeypatch.setenv(key, value)
        plan = cropcube.plan(job)
    assert not server.token_requests  # so no pixel was read
    stacks = {stack.title: stack for stack in plan.stacks}
    assert all(stack.read_bytes > 0 and stack.memory_bytes < 2**30 for stack in plan.stacks)
    assert plan.maps and not set(plan.maps) & set(plan.models["default"])
    assert all(stacks[title].tiles <= 12 for title in plan.models["default"])


def test_the_paper_template_has_its_six_models_and_test_sites(tmp_path):
    job = load_job(cropcube.init("paper", tmp_path).job)
    years = [(2016,), (2017,), (2018,), (2019,), (2016, 2017), (2016, 2017, 2018)]
    assert [(m.years, m.preset) for m in job.models.values()] == [(y, "paper") for y in years]
    assert job.experiment.sites[:4] == ("minnesota", "iowa", "ohio", "heihe")
    periods = {unit.site: day_pairs(unit.periods) for unit in site_years(job)}
    for found in periods.values():
        match_inputs(
            Inputs(("red",), periods["illinois"], None, True), Inputs(("red",), found, None, True)
        )


def test_init_never_replaces_a_file(tmp_path):
    (tmp_path / "county.toml").write_text("mine")
    with pytest.raises(cropcube.InputError, match="already exists"):
        cropcube.init("county", tmp_path)
    with pytest.raises(cropcube.InputError, match="choose from conus, corn-belt"):
        cropcube.init("mars", tmp_path)
    assert (tmp_path / "county.toml").read_text() == "mine"


@pytest.mark.slow
def test_the_county_template_runs_against_a_provider_with_cdl_from_stac(tmp_path, monkeypatch):
    region = Region("county", -88.6, 40.9, 1000)
    items = jobs.read_items(simulate_landsat(tmp_path, [region], [2020, 2021], passes=7, rows=1))
    for year in (2020, 2021):
        items.append(cdl(year, shapely.box(*region.bbox)))
        items[-1]["assets"]["cropland"]["href"] = str(
            write_labels(tmp_path / f"{year}.tif", region, year)
        )
    job = cropcube.init("county", tmp_path).job
    text = re.sub(r"bbox = \[.*\]", f"bbox = {list(region.bbox)}", job.read_text())
    job.write_text(text.replace("sample = 6", "sample = 2").replace("[map]", "steps = 150\n[map]"))
    with serve(tmp_path, items, provider="planetary-computer", fail_rate=0.02) as server:
        for key, value in server.env.items():
            monkeypatch.setenv(key, value)
        result = cropcube.run(job)
    assert "landcoverdata/usda-cdl" in server.token_requests
    assert result.maps[0].training_pixels == 0
    assert result.accuracy["overall"] > 0.8
