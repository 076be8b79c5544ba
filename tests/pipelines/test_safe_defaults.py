"""What a default must not do: give a wrong map, lose work, or tell where people farm."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from odc.geo.geobox import GeoBox

import cropcube
from cropcube import spectra, yields
from cropcube.learning.seen import seen_at, trained_on
from cropcube.reading.field_options import FieldOptions
from cropcube.reading.labels import Labels
from cropcube.space.grid import LONLAT, transformer
from cropcube.store.cog import read_map_header
from cropcube_models.classes import SCHEMES
from tests.jobs import CORNER, write_raster

GRID = GeoBox((160, 160), CORNER, "EPSG:32615")
FIELD = np.indices(GRID.shape)[1] // 8 % 2 == 0
PHOTO = np.where(FIELD, np.c_[[60, 140, 50]][..., None], np.c_[[150, 120, 110]][..., None])
QUICK = {"classes": "binary", "arch": "pixel", "steps": 1}


def lonlat(pixels):
    to_lonlat = transformer("EPSG:32615", LONLAT).transform
    return np.column_stack(to_lonlat(*CORNER @ np.transpose(pixels)))


def points(path, places, labels=("target", "other")):
    pd.DataFrame(places, columns=["lon", "lat"]).assign(label=labels).to_csv(path, index=False)
    return path


def test_a_model_and_its_map_do_not_tell_where_in_a_cell_field_points_lie(tmp_path):
    image, recorded = write_raster(tmp_path / "a.tif", np.uint8(PHOTO)), []
    cells = np.floor(lonlat([(30, 30), (120, 50)]) * 100)
    for within in (0.3, 0.8):
        field = points(tmp_path / "field.csv", (cells + within) / 100)
        model = cropcube.train(image, field, tmp_path / "model", **QUICK).model
        map = cropcube.predict(model, image, tmp_path / "map.tif").map
        seen = json.loads((model / "model.json").read_text())["provenance"]["seen"]
        seen = [entry | {"key": None} for entry in seen]  # the training's fingerprint
        recorded.append((seen, read_map_header(map)[1].trained_on))
        with pytest.raises(cropcube.InputError, match="trained on every labelled place"):
            cropcube.assess(map, field)
    assert recorded[0] == recorded[1]
    far = points(tmp_path / "far.csv", lonlat([(30, 150), (120, 150)]))
    assert cropcube.assess(map, far).training_pixels == 0

    cropcube.train(image, field, model, exact_places=True, **QUICK)
    assert read_map_header(cropcube.predict(model, image, map).map)[1].trained_on.area < 50 * 900


@given(st.lists(st.tuples(st.floats(-9, 169), st.floats(-9, 169)), min_size=1), st.booleans())
def test_cells_leave_out_all_that_exact_places_do(pixels, are_fields):
    shapes = shapely.points(lonlat(pixels))
    shapes = shapely.buffer(shapes, 0.007) if are_fields else shapes
    specs = (
        type("Spec", (), {"provenance": {"seen": seen_at(shapes, None, exact=exact)}})
        for exact in (True, False)
    )
    exact, cells = (trained_on(spec, GRID, None, None) for spec in specs)
    assert exact.difference(cells).area < 1e-6


def test_another_bit_depth_needs_its_scale(tmp_path):
    mask = write_raster(tmp_path / "mask.tif", np.uint8(FIELD))
    photo = write_raster(tmp_path / "8.tif", np.uint8(PHOTO))
    deep = write_raster(tmp_path / "12.tif", np.uint16(PHOTO * 16))
    for learnt, other, scale in ((photo, deep, 1 / 4095), (deep, photo, 0.0016)):
        model = cropcube.train(learnt, mask, tmp_path / "model", **QUICK).model
        with pytest.raises(cropcube.InputError, match="bits and no scale"):
            cropcube.predict(model, other, tmp_path / "map.tif")
        assert cropcube.predict(model, other, tmp_path / "map.tif", scale=scale).map.exists()
    with pytest.raises(cropcube.InputError, match=r"12\.tif, its values have 16 bits"):
        cropcube.train([deep, photo], mask, tmp_path / "mixed", **QUICK)


def test_a_survey_of_one_corner_does_not_label_the_rest(tmp_path):
    fields = shapely.buffer(
        shapely.points(lonlat([(4 * n + 5, 3 * n + 5) for n in range(12)])), 4e-4
    )
    pd.DataFrame({"wkt": shapely.to_wkt(fields)}).to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(cropcube.InputError, match=r'span \d% of the image.*"none"'):
        Labels.from_files([str(path)], GRID, SCHEMES["binary"])
    assert Labels.from_files([str(path)], GRID, SCHEMES["binary"], None, FieldOptions("none")).files


@pytest.mark.parametrize(
    "command",
    [
        lambda out: cropcube.train(samples="a.csv", out=out / "model"),
        lambda out: cropcube.predict("model", "a.tif", out / "map.tif"),
        lambda out: cropcube.init("corn-belt", out / "job.toml"),
        lambda out: cropcube.demo(out / "demo"),
        lambda out: spectra.train("a.csv", out=out / "model"),
        lambda out: yields.train("a.zarr", "a.csv", out=out / "model"),
        lambda out: yields.evaluate("a.zarr", "a.csv", 2020, out=out / "results"),
    ],
)
def test_an_output_under_a_file_is_refused_before_any_work(tmp_path, command):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(cropcube.InputError, match="notes is a file"):
        command(tmp_path / "notes")
