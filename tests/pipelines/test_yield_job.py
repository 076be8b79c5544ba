"""Jobs that go from simulated MODIS to forecasts, and the masks that they may use."""

import json
import subprocess
import sys
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rasterio.warp
import shapely

import cropcube
from cropcube.engines import ray as ray_engine
from cropcube.engines.mapper import local_pool
from cropcube.histograms.mask_sources import mask_year
from cropcube.job.histograms import MaskTable
from cropcube.simulate import Region, simulate_modis, simulate_yields
from cropcube_catalog.products import product_named
from tests import jobs, stac_schemas
from tests.pipelines.test_templates import cdl, listing
from tests.servers import serve

YEARS = list(range(2014, 2022))
FARMLAND = Region("counties", -93.0, 42.0, 1200, field_size=1200, seed=3)


@pytest.fixture(scope="module")
def counties(tmp_path_factory):
    folder, season = tmp_path_factory.mktemp("counties"), ("06-20", "09-01")
    simulate_yields(folder, FARMLAND, YEARS, counties=4, products=["13A1"], season=season)
    table = pd.read_csv(folder / "yields.csv", dtype=str)
    table[table.year < "2021"].to_csv(folder / "known.csv", index=False)
    return folder


def yield_job(folder, counties, mask=(), years=YEARS, **settings):
    histograms = {"products": "modis-13a1", "start": 177, "end": 241, "step": 16}
    histograms["mask"] = {"source": counties / "masks/{year}.tif", "crop": 5, **dict(mask)}
    tables = {
        "years": years,
        "area": {"boundary": counties / "counties.geojson", "zone_field": "code"},
        "histograms": histograms,
        "yield": {"table": counties / "known.csv", "model": "departure", "models": [], **settings},
    }
    return jobs.write_job(folder, counties / "items.json", composite=None, **tables)


def test_a_job_forecasts_publishes_and_resumes(tmp_path, counties, shared):
    job = yield_job(tmp_path, counties)
    assert not cropcube.status(job).complete and cropcube.plan(job).zones == 16
    result = cropcube.run(job)
    truth = pd.read_csv(counties / "yields.csv", dtype={"zone": str}).set_index(["zone", "year"])
    latest = [each for each in result.yields.forecasts if each.year == 2021]
    assert len(latest) == 16 and all(each.observed is None for each in latest)
    errors = [each.predicted - truth.loc[each.zone, 2021]["yield"] for each in latest]
    assert np.sqrt(np.mean(np.square(errors))) < truth["yield"].std()

    # The simulated masks are equal-area, with pixels of 2.25 ha.
    with rasterio.open(counties / "masks" / "2021.tif") as mask:
        to_lonlat = rasterio.warp.transform
        lon, lat = to_lonlat(mask.crs, "EPSG:4326", *mask.xy(*np.nonzero(mask.read(1) == 5)))
    mapped = 2.25 * shapely.contains_xy(shapely.box(*FARMLAND.bbox), lon, lat).sum()
    assert sum(each.hectares for each in latest) == pytest.approx(mapped, rel=0.01)
    assert [each.production for each in latest] == pytest.approx(
        [each.predicted * each.hectares for each in latest]
    )

    path = tmp_path / "out" / "stac" / "yields" / "test-yield.json"
    item = json.loads(path.read_text())
    stac_schemas.validate(item, shared)
    assert item["properties"]["cropcube:simulated"]
    assert all((path.parent / asset["href"]).is_file() for asset in item["assets"].values())
    outlines = item["assets"]["zones"]
    table = pd.read_parquet(path.parent / outlines["href"])
    assert [column["name"] for column in outlines["table:columns"]] == list(table)
    assert len(table) == outlines["table:row_count"] == len(result.yields.forecasts)
    assert table.zone.min() == "00001"

    assert cropcube.status(job).complete
    line = [sys.executable, "-m", "cropcube", "run", str(job), "--json"]
    again = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)
    assert [step["computed"] for step in again["steps"]] == [0] * 9
    assert again["yields"]["scores"]["departure"]["rmse"] == result.yields.scores["departure"].rmse


def test_a_forecast_within_the_season_uses_only_masks_that_exist(tmp_path, counties):
    with pytest.raises(cropcube.InputError, match="mask of 2014 does not exist on 2014-08-15"):
        cropcube.run(yield_job(tmp_path, counties, {"lag": 0}, until="08-15"))
    with pytest.raises(cropcube.InputError, match="covers the area in 2013"):
        cropcube.run(yield_job(tmp_path, counties, until="08-15"))
    assert not (tmp_path / "out").exists()
    result = cropcube.run(yield_job(tmp_path, counties, years=YEARS[1:], until="08-15"))
    store = jobs.load(result.histograms.path)
    assert store.mask_in_season and store.mask_year.values.tolist() == YEARS[:-1]


@pytest.mark.parametrize(
    ("mask", "forecast", "expected"),
    [
        ({"crop": 24}, None, 2021),
        ({"crop": 24}, date(2021, 3, 1), 2020),
        ({"crop": 24}, date(2021, 2, 1), 2019),  # 2020's comes out in February
        ({"crop": "Soybean"}, date(2021, 8, 1), 2019),  # 2020's soybean fields now hold corn
        ({"crop": [1, 5]}, date(2021, 8, 1), 2020),
        ({"crop": 5, "lag": 1}, date(2021, 8, 1), 2020),
        ({"crop": 5, "year": 2010}, date(2021, 8, 1), 2010),
    ],
)
def test_the_year_of_a_seasons_mask(mask, forecast, expected):
    assert mask_year(MaskTable(source="cdl", **mask), 2021, forecast) == expected


def test_a_table_of_other_zones_is_refused_before_any_counting(tmp_path, counties):
    (tmp_path / "other.csv").write_text("zone,year,yield\nx,2019,3\nx,2020,3\n")
    with pytest.raises(cropcube.InputError, match=r"^\[yield\]"):
        cropcube.run(yield_job(tmp_path, counties, table="other.csv"))
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_jobs_own_map_is_a_mask(tmp_path, archive, monkeypatch):
    monkeypatch.setattr(ray_engine, "ray_pool", lambda *_: local_pool())
    season = ("06-20", "06-30")
    modis = simulate_modis(tmp_path, [jobs.REGION], [jobs.YEAR], products=["13A1"], season=season)
    histograms = {"products": {"product": "modis-13a1", "catalog": modis}, "start": 177, "end": 177}
    histograms["mask"] = {"source": "map", "crop": "corn"}
    tables = {"labels": archive.with_name("cdl.tif"), "models": {"m": {"steps": 40}}, "map": {}}
    job = jobs.write_job(tmp_path, archive, histograms=histograms, **tables)
    assert cropcube.status(job).steps[-2].left == 1
    result = cropcube.run(job)
    mapped = result.maps[0].pixels["corn"] * 0.09
    # The zone's edge follows MODIS's pixels, which are large against this area.
    assert mapped > 500 and result.histograms.crop_hectares["2021"] == pytest.approx(
        mapped, rel=0.1
    )
    assert result.histograms.pixels["2021"] > 10
    assert cropcube.status(job).complete


def modis_listings(years, ground):
    for year in years:
        for prefix, name in [("MOD", "09A1"), ("MOD", "13A1"), ("MYD", "11A2"), ("MCD", "15A2H")]:
            product = product_named(f"modis-{name}")
            keys = [product.asset_keys(n, "")[0] for n in product.layers(product.default_bands)]
            day = f"{date.fromordinal(date(year, 1, 1).toordinal() + 176)}T00:00:00Z"
            id = f"{prefix}{name}.A{year}177.h11v04.061"
            yield listing(id, f"modis-{name}-061", ground, keys, datetime=day)


def plan_template(folder, name, ground, monkeypatch):
    items = [
        *modis_listings(range(2010, 2023), ground),
        *(cdl(y, ground) for y in range(2008, 2022)),
    ]
    with serve(folder, items, provider="planetary-computer") as server:
        for key, value in server.env.items():
            monkeypatch.setenv(key, value)
        plan = cropcube.plan(cropcube.init(name, folder).job)
    assert not server.token_requests  # so no pixel was read
    assert all(stack.memory_bytes < 2**30 for stack in plan.stacks)
    return plan


@pytest.mark.slow
def test_the_soybean_template_plans_with_real_counties_and_quick_stats(
    tmp_path, shared, monkeypatch
):
    source = shared / "data" / "boundaries" / "us_counties_il_in_ia.geojson"
    _, _, shapes, fields = pyogrio.raw.read(source, columns=["id", "STATE", "NAME"])
    pyogrio.raw.write(
        tmp_path / "counties.shp", shapes, fields, ["GEOID", "STATEFP", "NAME"], crs="EPSG:4269",
        geometry_type="MultiPolygon",
    )  # fmt: skip
    with zipfile.ZipFile(tmp_path / "cb_2020_us_county_500k.zip", "w") as archive:
        for path in tmp_path.glob("counties.*"):
            archive.write(path, path.name)
    (tmp_path / "nass").mkdir()
    for path in (shared / "data" / "yield" / "nass").glob("soybean_*.csv"):
        (tmp_path / "nass" / path.name).write_bytes(path.read_bytes())
    plan = plan_template(tmp_path, "us-soy-yield", shapely.box(-98, 36, -83, 45), monkeypatch)
    assert (plan.zones, len(plan.stacks)) == (102 + 92 + 99, 11)


@pytest.mark.slow
def test_the_ningxia_template_plans_with_chinese_names(tmp_path, shared, monkeypatch):
    source = shared / "data" / "boundaries" / "china_adm2_heilongjiang_ningxia.geojson"
    _, _, shapes, (names,) = pyogrio.raw.read(source, columns=["ADM2_ZH"], bbox=(104, 35, 108, 40))
    orchards = shapely.to_wkb(shapely.buffer(shapely.centroid(shapely.from_wkb(shapes)), 0.02))
    for name, wkb in [("ningxia-counties", shapes), ("wolfberry", orchards)]:
        path = tmp_path / f"{name}.geojson"
        pyogrio.raw.write(path, wkb, [names], ["name"], crs="EPSG:4326", geometry_type="Unknown")
    rows = [(name, year, 1000 + year) for name in names for year in range(2010, 2020)]
    pd.DataFrame(rows, columns=["地区", "年份", "产量"]).to_excel(
        tmp_path / "wolfberry.xlsx", index=False
    )
    plan = plan_template(tmp_path, "ningxia-yield", shapely.box(103, 34, 109, 41), monkeypatch)
    assert (plan.zones, len(plan.stacks), plan.warnings) == (5, 10, [])
