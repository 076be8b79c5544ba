"""What follows a job's map.zarr: as COG tiles, in a bucket, and after a kill.

The maps are simulated, and written to the store in place of a model's.
"""

import io
import itertools
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_array_equal

import cropcube
from cropcube.areas import outlines
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError
from cropcube.job.load import load_job
from cropcube.job.schema import MapTable
from cropcube.job.sites import site_years
from cropcube.reading.datasets import open_dataset
from cropcube.space.masks import cut_into_tiles, mask_of
from cropcube.space.windows import Window
from cropcube.steps import assessing, finishing
from cropcube.steps.masking import Mask
from cropcube.steps.tiled import TiledOutput, TileTask
from cropcube.store.cog import MapTags
from cropcube.store.files import fingerprint
from cropcube.store.layout import Layout, Variable
from cropcube.store.tiles import TileStore
from cropcube_catalog.paths import copy, files_under, path_of, write_bytes
from cropcube_models.classes import SCHEMES
from tests.jobs import write_job
from tests.pipelines.test_areas import write_shapes

ZONES = {"a": shapely.box(0, 0, 50, 80), "b": shapely.box(50, 0, 100, 30)}
SINGLE = MapTable(polygons=True)
TILED = MapTable(polygons=True, cog_pixels=128**2)


class Study:
    """Two years of a job, whose maps are `values`."""

    def __init__(self, folder, output, classes="cdl-corn-soy", **assess):
        folder.mkdir(exist_ok=True)
        area = {"boundary": write_shapes(folder / "zones.geojson", ZONES), "zone_field": "name"}
        tables = {"years": [2020, 2021], "output": str(output), "area": area, "assess": assess}
        self.units = site_years(load_job(write_job(folder, folder / "items.json", **tables)))
        self.folder, self.scheme, self.values = self.units[0].folder, SCHEMES[classes], {}
        area = self.units[0].area
        shape = tuple(area.grid.shape)
        for unit in self.units:
            coarse = np.random.default_rng(unit.year).integers(0, 99, shape, np.uint8)
            fields = coarse.repeat(7, 0).repeat(9, 1)[: shape[0], : shape[1]]
            inside = mask_of(area.boundary, Window.whole(shape))
            self.values[unit.year] = (fields % len(self.scheme.names) + 1) * inside

    def output(self, unit):
        values, variables = self.values[unit.year], ("class", "confidence")
        layout = Layout(unit.area.grid, 64, dict.fromkeys(variables, Variable("uint8")))
        store = TileStore(unit.folder / "map.zarr", layout)
        tiles = cut_into_tiles(unit.area.boundary, values.shape, 64)
        tasks = [TileTask(store, t, fingerprint(values[t.slices].tobytes())) for t in tiles]
        store.create()
        for task in (output := TiledOutput(store, tasks)).pending():
            part = values[task.tile.slices]
            store.write(task.tile, {"class": part, "confidence": part * 30}, task.fingerprint)
        return output

    def finish(self, table, start_pool=thread_pool, years=2):
        spec = SimpleNamespace(classes=self.scheme, provenance={}, arch="compact")
        found = []
        for unit in self.units[:years]:
            site, model = SimpleNamespace(unit=unit, labels=None), SimpleNamespace(spec=spec)
            found.append(finishing.finish(site, self.output(unit), model, table, start_pool, []))
        return found, assessing.rotations(self.units[:years], table, start_pool)


@pytest.fixture(autouse=True)
def never_trained(monkeypatch):
    monkeypatch.setattr(
        finishing, "map_tags", lambda spec, *_: MapTags(spec.classes, shapely.Polygon())
    )


def pixels(path):
    with open_dataset(str(path)) as dataset:
        return dataset.read(1)


def test_tiles_anywhere_give_what_one_cog_on_a_disk_does(tmp_path, location):
    location = path_of(location)
    wanted = {"sample": {"size": 60}}
    plain = Study(tmp_path / "plain", tmp_path / "plain/out", **wanted)
    study = Study(tmp_path / "tiled", location / "out", **wanted)
    (single, _), (rotation,) = plain.finish(SINGLE)
    (tiled, next_tiled), (tiled_rotation,) = done = study.finish(TILED)
    assert (single.path.name, tiled.path.name) == ("map.tif", "map.vrt")
    assert replace(tiled, path=single.path) == single and tiled_rotation.changes == rotation.changes
    assert_array_equal(pixels(tiled.path), study.values[2020])
    assert_array_equal(pixels(study.folder / "confidence.vrt"), study.values[2020] * 30)
    assert len(files_under(study.folder / "map.tiles")) < 9  # none lies wholly outside the area
    for name in ("map.png", "areas.csv", "polygons.parquet", "sample.design.json"):
        assert (study.folder / name).read_bytes() == (plain.folder / name).read_bytes()
    assert study.finish(TILED, None) == done

    sheet = pd.read_excel(io.BytesIO((study.folder / "sample.xlsx").read_bytes()))
    text = sheet.assign(label=["corn", "soybean", "other"] * 20).to_csv(index=False)
    write_bytes(reference := study.folder / "labelled.csv", text.encode())
    one, many = str(single.path), str(tiled.path)
    estimates = cropcube.area(many, reference=str(reference), out=str(location / "areas.csv"))
    assert estimates.areas == cropcube.area(one, reference=str(reference)).areas
    assert estimates.areas[0]["points"] == 60 and b"(all),corn" in estimates.out.read_bytes()
    assert cropcube.assess(many, one).accuracy["overall"] == 1
    assert cropcube.assess(one, many).accuracy["overall"] == 1
    drawn = cropcube.sample(many, str(location / "again.csv"), size=60)
    assert drawn.design.read_bytes() == (plain.folder / "sample.design.json").read_bytes()
    crossed = cropcube.rotation([many, str(next_tiled.path)])
    assert crossed.title == "2020/map.vrt to 2021/map.vrt"
    assert [each["pixels"] for each in crossed.changes] == [c["pixels"] for c in rotation.changes]
    fields = cropcube.polygons(many, str(location / "fields.gpkg"))
    assert fields.classes["corn"].pixels == single.pixels["corn"]
    assert fields.path.read_bytes().startswith(b"SQLite")
    mask = Mask.open(tiled.path, ["corn"], study.units[0].area.grid)
    inside = mask.labels.read(Window.whole(study.values[2020].shape)) == 1
    assert_array_equal(inside, study.values[2020] == 1)
    with pytest.raises(InputError, match=r"very large map is .*map\.vrt"):
        cropcube.area(str(study.folder / "map.tif"))


def test_only_the_cog_tiles_that_changed_are_written(tmp_path):
    study = Study(tmp_path, tmp_path / "out")
    study.finish(TILED, years=1)
    before = files_under(study.folder / "map.tiles")
    study.values[2020][140, 140] = study.values[2020][140, 140] % 3 + 1
    study.finish(TILED, years=1)
    after = files_under(study.folder / "map.tiles")
    assert [name[:7] for name, _ in after.items() - before.items()] == ["128_128"]
    assert len(after) == len(before)

    (lost := study.folder / "map.tiles" / min(after)).unlink()
    with pytest.raises(InputError, match=lost.name):
        cropcube.area(study.folder / "map.vrt")
    study.finish(TILED, years=1)
    assert_array_equal(pixels(study.folder / "map.vrt"), study.values[2020])
    for table, names in ((SINGLE, {"map.tif"}), (TILED, {"map.vrt", "map.tiles"})):
        study.finish(table, years=1)
        assert {path.name for path in study.folder.glob("map.[tv]*")} == names


class KilledError(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("table", [SINGLE, TILED], ids=["single", "tiled"])
def test_a_kill_before_any_write_leaves_nothing_that_passes_for_whole(tmp_path, monkeypatch, table):
    """The map changes, the run dies, and the map may then change back."""
    study = Study(tmp_path, tmp_path / "out", sample={"size": 40})
    names = ["2020/map.png", "2020/areas.csv", "2020/polygons.parquet", "rotation.csv"]
    versions, rename = (study.values[2020], study.values[2021]), Path.replace

    def finished(number):
        study.values[2020] = versions[number]
        (result, _), _ = study.finish(table)
        assert_array_equal(pixels(result.path), versions[number])
        return result, [(tmp_path / "out" / name).read_bytes() for name in names]

    expected = [finished(0), finished(1)]
    for moment in itertools.count():
        finished(0)
        for name in ("sample.xlsx", "sample.design.json"):
            (study.folder / name).unlink()
        study.values[2020], writes = versions[1], itertools.count()
        study.output(study.units[0])

        def dying(path, target, moment=moment, writes=writes):
            if next(writes) >= moment:
                raise KilledError
            return rename(path, target)

        with monkeypatch.context() as patch, pytest.raises((KilledError, StopIteration)) as end:
            patch.setattr(Path, "replace", dying)
            study.finish(table, lambda: thread_pool(1))
            raise StopIteration
        assert finished(moment % 2) == expected[moment % 2]
        assert len(pd.read_excel(study.folder / "sample.xlsx")) == 40
        if end.type is StopIteration:
            break
    assert moment > 15


def test_outlines_as_the_reference_label_all_the_ground(tmp_path, location):
    location = path_of(location)
    field = shapely.box(10, 10, 40, 50)
    copy(write_shapes(tmp_path / "drawn.geojson", {"": field}), location / "drawn.geojson")
    reference = str(location / "drawn.geojson")
    study = Study(tmp_path / "job", location / "out", "binary", reference=reference)
    assessing.check_references(study.units, study.scheme)
    (result,), _ = study.finish(MapTable(), years=1)
    assert np.sum(result.accuracy["confusion"], axis=1).tolist() == [1200, 5500 - 1200]
    assert result.accuracy == cropcube.assess(str(result.path), reference).accuracy
    assert result.reference == "raster" and "outside the outlines" in result.notes[0]


def test_too_many_polygons_leave_the_rest_and_are_not_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(outlines, "MOST_CORNERS", 10)
    study = Study(tmp_path, tmp_path / "out")
    (result,), _ = study.finish(SINGLE, years=1)
    assert "over 10 corners" in result.notes[0] and not list(study.folder.glob("polygons.*"))
    assert study.finish(SINGLE, None, years=1)[0] == [result]
