"""Archives as people make them by hand give the right pixels, or a message."""

import json
import shutil

import numpy as np
import pytest
import shapely
from affine import Affine

import cropcube
from tests.jobs import (
    CORNER,
    build,
    landsat_item,
    own_grid,
    snapshot,
    write_items,
    write_job,
    write_raster,
)
from tests.servers import serve

ONES = np.full((32, 128), 9000)
AREA = own_grid(ONES.shape)


@pytest.mark.parametrize(
    "properties",
    [
        {"proj:shape": [128, 32]},
        {"proj:code": "EPSG:32614"},
        {"proj:code": "UTM 15"},
        {"proj:transform": [30, 0]},
        {"proj:code": None, "proj:shape": None, "proj:transform": None},
        {"landsat:collection_category": "t1"},
        {"datetime": "2021-07-01T00:00:00Z"},
    ],
)
def test_sloppy_properties_lose_no_pixel(tmp_path, properties):
    item = landsat_item(tmp_path, "2021-07-01", ONES)
    item["properties"] |= properties
    result = build(tmp_path, write_items(tmp_path, [item]), area=AREA, compute={"tile": 32})
    assert (result.red[1] == 9000).all()


def test_two_chips_of_one_scene_are_parts_not_versions(tmp_path):
    places = {"a": CORNER, "b": CORNER @ Affine.translation(64, 0)}
    items = [
        landsat_item(tmp_path / n, "2021-07-01", ONES[:, :64], at=at) for n, at in places.items()
    ]
    items[1]["id"] += "_east"
    assert (build(tmp_path, write_items(tmp_path, items), area=AREA).clear_count[1] == 1).all()


def test_a_files_own_nodata_is_missing_and_a_stacked_file_is_refused(tmp_path):
    items = write_items(
        tmp_path, [landsat_item(tmp_path, "2021-07-01", [[65535, 9000]], nodata=65535)]
    )
    assert build(tmp_path, items, area=own_grid((1, 2))).red.values[1, 0].tolist() == [0, 9000]
    write_raster(next(tmp_path.glob("*_red.tif")), np.ones((6, 1, 2), np.uint16))
    with pytest.raises(cropcube.InputError, match=r"asset red: .* has 6 bands"):
        build(tmp_path, items, area=own_grid((1, 2)))


def test_the_margin_is_no_part_of_the_area(tmp_path):
    item = landsat_item(tmp_path, "2021-07-01", np.full((64, 64), 9000))
    items = write_items(tmp_path, [item])
    west, south, east, north = shapely.geometry.shape(item["geometry"]).bounds
    inside = {"bbox": [west + 0.005, south + 0.005, east - 0.005, north - 0.005]}
    gaps = cropcube.plan(write_job(tmp_path, items, area=inside)).stacks[0].gaps
    assert [gap.period for gap in gaps] == ["2021-04-01/2021-06-30"]
    with pytest.raises(cropcube.InputError, match="some lie beside it"):
        build(tmp_path, items, area={"bbox": [east + 0.01, south, east + 0.02, north]})


def test_an_all_cloudy_result_and_a_saved_scene_list_are_announced(tmp_path, capsys):
    items = write_items(tmp_path, [landsat_item(tmp_path, "2021-07-01", ONES, qa=22280)])
    build(tmp_path, items, area=AREA)
    assert "no pixel is clear" in capsys.readouterr().err
    build(tmp_path, items, area=AREA)
    assert "--refresh" in capsys.readouterr().err


@pytest.mark.parametrize("lost", ["red/c", "red"])
def test_deleted_data_are_computed_again(tmp_path, lost):
    items = write_items(tmp_path, [landsat_item(tmp_path, "2021-07-01", ONES)])
    build(tmp_path, items, area=AREA)
    shutil.rmtree(tmp_path / "out/2021/composite.zarr" / lost)
    assert not cropcube.status(tmp_path / "job.toml").complete
    assert (build(tmp_path, items, area=AREA).red[1] == 9000).all()


def test_a_cubes_slot_goes_to_the_period_of_its_scenes(tmp_path):
    items = [landsat_item(tmp_path, "2021-05-01", ONES)]  # in the slot of 25 April to 2 May
    tables = {"area": AREA, "cube": {}, "composite": {"source": "cube"}}
    result = build(tmp_path, write_items(tmp_path, items), **tables)
    assert result.clear_count.values[:, 0, 0].tolist() == [0, 1, 0, 0, 0, 0, 0]
    items.append(landsat_item(tmp_path, "2021-04-28", ONES))
    with pytest.raises(cropcube.InputError, match="both sides of an edge"):
        build(tmp_path / "again", write_items(tmp_path, items), **tables)


@pytest.mark.parametrize("name", ["key", "jwt"])
def test_other_kinds_of_signature_are_not_stored(tmp_path, name):
    item = landsat_item(tmp_path, "2021-07-01", ONES)
    with serve(tmp_path, signature=f"{name}=hidden") as server:
        for asset in item["assets"].values():
            asset["href"] = f"{server.href(asset['href'])}?{name}=hidden"
        assert (build(tmp_path, write_items(tmp_path, [item]), area=AREA).red[1] == 9000).all()
    assert not any(b"hidden" in data for data in snapshot(tmp_path / "out").values())


def test_a_feature_that_lost_its_polygon_is_named(tmp_path):
    shapes = {"Boone": shapely.box(-94, 42, -93.9, 42.1).__geo_interface__, "Story": None}
    features = [
        {"type": "Feature", "properties": {"name": n}, "geometry": g} for n, g in shapes.items()
    ]
    (tmp_path / "a.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    with pytest.raises(cropcube.InputError, match=r"feature 2 .*Story.* no polygon"):
        cropcube.plan(write_job(tmp_path, "none", area={"boundary": "a.json"}))
