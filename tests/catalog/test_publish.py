import json
import shutil
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pyproj
import pystac
import pytest
from shapely.geometry import box, mapping

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.products import product_named
from cropcube_catalog.publish.catalog import Catalog, item_path
from cropcube_catalog.publish.folder import Folder
from cropcube_catalog.publish.items import Link
from cropcube_catalog.publish.models import model_item
from cropcube_catalog.publish.rasters import Place, map_item, stack_item
from tests.stac_schemas import validate

GROUND = mapping(box(-94, 41, -93, 42))
PLACE = Place("EPSG:5070", (30, 0, 15, 0, -30, 3015), (100, 200), GROUND)
SEASON = (date(2020, 4, 1), date(2020, 10, 15))
CLASSES = [("玉米", "#ffd400"), ("Dbl Crop WinWht/Soybeans", "#267300"), ("大豆", "#999999")]
BANDS = {name: product_named("landsat").bands[name] for name in ("red", "nir")}
FILES = ("2020/composite.zarr", "2020/cube.zarr", "2020/map.zarr", "2020/map.tif", "2020/c.tif")


def results(place=PLACE, name="iowa-2020"):
    scene = Link("derived_from", "https://example.test/items/a?sig=secret", "a")
    periods = ["2020-04-01/2020-06-20", "2020-07-01/2020-10-15"]
    times = ["2020-04-06", "2020-04-14T12:00:00-05:00"]
    sources = [
        Link("derived_from", item_path(kind, name), None) for kind in ("composites", "models")
    ]
    figures = {"cropcube:kappa": np.float32(0.5), "cropcube:f1": {"玉米": float("nan")}}
    cogs = {"map": FILES[3], "confidence": FILES[4]}
    where = (place, *SEASON)
    model = ("w", "s", "unet", 9, list(BANDS), 2, CLASSES)
    return [
        stack_item(name, "composites", *where, FILES[0], BANDS, "period", periods, {}, [scene]),
        stack_item(name, "cubes", *where, FILES[1], BANDS, "time", times, {}, []),
        model_item(name, place.geometry, *SEASON, *model, {}, []),
        map_item(name, *where, FILES[2], cogs, "t.png", CLASSES, figures, sources),
    ]


def written(items):
    files = {}

    class Recording(Folder):
        def write(self, path, content):
            files[path] = content
            super().write(path, content)

    with tempfile.TemporaryDirectory() as folder:
        Catalog(Recording(folder)).add(items, "job", "A job")
    return files


def parsed(content):
    return json.loads(content, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("place", "name"),
    [
        (PLACE, "iowa-2020"),
        (
            Place(
                pyproj.CRS("+proj=sinu +R=6371007.181").to_wkt(),
                (463.3, 0, 0, 0, -463.3, 0, 0, 0, 1),
                (3, 3),
                mapping(box(179, -17, 181, -16)),
            ),
            "黑河 / 2020",
        ),
    ],
)
def test_every_document_meets_the_schemas(place, name, shared):
    files = written(results(place, name))
    assert len(files) == 9
    for content in files.values():
        validate(parsed(content), shared)


def test_the_validator_can_fail(shared):
    item = results()[0]
    item["properties"]["proj:epsg"] = 5070
    with pytest.raises(AssertionError, match="projection"):
        validate(item, shared)


@pytest.mark.parametrize("name", ["iowa-2020", "../黑河 #1?", "collection"])
def test_pystac_follows_every_link_after_the_folder_moves(tmp_path, name):
    files = written(results(name=name)) | dict.fromkeys((*FILES, "w", "s", "t.png"), b"")
    for path, content in files.items():
        (tmp_path / "old" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "old" / path).write_bytes(content)
    shutil.move(tmp_path / "old", tmp_path / "new")

    catalog = pystac.read_file(tmp_path / "new" / "catalog.json")
    items = {item.collection_id: item for item in catalog.get_items(recursive=True)}
    assert sorted(items) == ["composites", "cubes", "maps", "models"]
    for item in items.values():
        assert item.id == name
        assert item.get_collection().id == item.collection_id
        assert all(Path(asset.get_absolute_href()).exists() for asset in item.assets.values())
    sources = items["maps"].get_stac_objects("derived_from")
    assert [source.collection_id for source in sources] == ["composites", "models"]


def test_a_file_is_written_after_those_that_it_lists():
    order = list(written(results()))
    assert order[-1] == "catalog.json"
    assert order.index("stac/maps/iowa-2020.json") < order.index("stac/maps/collection.json")


def test_the_grid_classes_and_figures_are_recorded():
    files = written(results())
    properties = parsed(files["stac/maps/iowa-2020.json"])["properties"]
    assert properties["proj:bbox"] == [15, 15, 6015, 3015]
    assert (properties["cropcube:kappa"], properties["cropcube:f1"]) == (0.5, {"玉米": None})
    assert [(c["value"], c["name"], c["title"]) for c in properties["classification:classes"]] == [
        (1, "class-1", "玉米"),
        (2, "Dbl-Crop-WinWht-Soybeans", "Dbl Crop WinWht/Soybeans"),
        (3, "class-3", "大豆"),
    ]
    time = parsed(files["stac/cubes/iowa-2020.json"])["properties"]["cube:dimensions"]["time"]
    assert time["extent"] == ["2020-04-06T00:00:00Z", "2020-04-14T17:00:00Z"]
    assert not any(b"secret" in content for content in files.values())


def test_a_box_across_the_antimeridian_has_west_above_east():
    place = Place("EPSG:3832", PLACE.transform, PLACE.shape, mapping(box(179, -17, 181, -16)))
    assert results(place)[0]["bbox"] == [179, -17, -179, -16]


def test_two_items_with_one_id_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(CatalogError, match="named iowa-2020"):
        Catalog.at(str(tmp_path)).add(results() + results(), "job", "A job")
    assert not list(tmp_path.iterdir())
