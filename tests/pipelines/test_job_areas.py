"""A job's [assess] table, on simulated maps that stand in for a model's."""

import numpy as np
import pandas as pd
import pytest
import shapely

from cropcube import area
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError
from cropcube.job.load import load_job
from cropcube.job.schema import MapTable
from cropcube.job.sites import site_years
from cropcube.steps import assessing, exporting
from cropcube_models.classes import SCHEMES
from tests.jobs import write_job
from tests.pipelines.test_areas import write_map, write_shapes

ZONES = {"a": shapely.box(0, 0, 50, 80), "b": shapely.box(50, 0, 100, 80)}


def units_of(folder, **assess):
    place = {"boundary": write_shapes(folder / "zones.geojson", ZONES), "zone_field": "name"}
    job = write_job(folder, folder / "items.json", years=[2020, 2021], area=place, assess=assess)
    units = site_years(load_job(job))
    for number, unit in enumerate(units, 1):  # all corn, then all soybean
        grid = unit.area.grid
        write_map(unit.folder / "map.tif", np.full(tuple(grid.shape), number), at=grid.affine)
    return units


def assessed(unit):
    map = exporting.opened(unit.folder / "map.tif")
    assessing.draw_sample(unit, map, thread_pool)
    return assessing.assess_map(unit, map, None, "no labels", thread_pool)


def test_a_sample_is_drawn_once_and_used_when_it_is_labelled(tmp_path):
    unit = units_of(tmp_path, unit="亩", sample={"size": 100})[0]
    first = assessed(unit)
    assert first.accuracy is None and "sample.xlsx has no labels" in first.notes[0]
    assert area(first.path).areas == first.hectares  # the job's boundary, not the whole raster
    before, sheet = assessing.identity(unit), pd.read_excel(unit.folder / "sample.xlsx")
    sheet["label"] = ["玉米"] * 75 + ["大豆"] * 25
    sheet.to_excel(unit.folder / "sample.xlsx", index=False)
    assert assessing.identity(unit) != before

    assessing.write_tables(assessed(unit))
    table = pd.read_csv(unit.folder / "areas.csv")
    assert table.estimate_mu[:4].tolist() == pytest.approx([8100, 2700, 0, 0])
    margin = 1.96 * 10_800 * np.sqrt(0.75 * 0.25 / 99 * (1 - 100 / 8000))
    assert table.margin_95_mu[0] == pytest.approx(margin, rel=1e-4)
    assert table.zone.unique().tolist() == ["(all)", "a", "b"]


def test_field_points_count_only_in_their_year(tmp_path):
    units = units_of(tmp_path, reference="points.csv")
    with pytest.raises(InputError, match="does not exist"):
        assessing.check_references(units, SCHEMES["cdl-corn-soy"])
    place = units[0].area.lonlat.centroid
    (tmp_path / "points.csv").write_text(f"lon,lat,crop\n{place.x},{place.y},corn\n")
    with pytest.raises(InputError, match="year column"):
        assessing.check_references(units, SCHEMES["cdl-corn-soy"])
    (tmp_path / "points.csv").write_text(f"lon,lat,crop,year\n{place.x},{place.y},corn,2021\n")
    assessing.check_references(units, SCHEMES["cdl-corn-soy"])
    early, late = (assessed(unit) for unit in units)
    assert early.accuracy is None and late.accuracy["confusion"][0] == [0, 1, 0]


def test_rotation_tables_are_written_once(tmp_path):
    units = units_of(tmp_path)
    (result,) = assessing.rotations(units, MapTable(), thread_pool)
    table = pd.read_csv(tmp_path / "out/rotation.csv").query("pixels > 0")
    assert table.pixel_count_ha.tolist() == pytest.approx([720, 360, 360])
    assert set(zip(table["from"], table.to, strict=True)) == {("corn", "soybean")}
    assert assessing.rotations(units, MapTable(), None) == [result]


def test_a_wrong_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="not both"):
        units_of(tmp_path, sample={"size": 100, "precision": 0.1})
