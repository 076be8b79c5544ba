"""Which scenes a tile gets, against pixel centres moved one by one, and which are left out."""

import json
import pickle
from datetime import UTC, date, datetime

import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

import cropcube
from cropcube.job.load import load_job
from cropcube.space.area import MARGIN, Area
from cropcube.space.boundary import Boundary
from cropcube.space.masks import cut_into_tiles, mask_of, outline
from cropcube.space.windows import Window
from cropcube.steps.footprints import reaches, scenes_by_tile
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube_catalog.scenes import Scene
from tests.jobs import landsat_item, own_grid, write_items, write_job

GRID = GeoBox((120, 160), Affine(3000, 0, 0, 0, -3000, 2_200_000), "EPSG:5070")
TILES = {tile: outline(tile) for tile in Window.whole((120, 160)).tiles(8, (120, 160))}


def scene(crs, at, shape, footprint=None):
    if footprint is None:
        corners = np.transpose(at @ (np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * shape[::-1]).T)
        move = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform
        footprint = shapely.Polygon(np.transpose(move(*corners.T)))
    time, geometry = datetime(2021, 7, 1, tzinfo=UTC), json.loads(shapely.to_geojson(footprint))
    return Scene("", None, "", time, date(2021, 7, 1), "", 0, geometry, crs, at[:6], shape, 0, {})


def test_a_tile_gets_the_scenes_that_hold_its_pixels_and_no_distant_one():
    rng, scenes = np.random.default_rng(0), []
    for zone, east in rng.choice([(32614, 700_000), (32615, 250_000), (32616, -100_000)], 30):
        corner = rng.uniform((east, 4_400_000), (east + 200_000, 4_800_000))
        at = (
            Affine.translation(*corner)
            @ Affine.rotation(rng.choice([0, 12]))
            @ Affine.scale(30, -30)
        )
        scenes.append(scene(f"EPSG:{zone}", at, tuple(rng.integers(300, 7000, 2).tolist())))
    found = scenes_by_tile(scenes, GRID, TILES)
    assert sum(map(len, found)) > 300
    centres = GRID.affine @ (np.indices(GRID.shape)[::-1] + 0.5)
    for number, each in enumerate(scenes):
        move = pyproj.Transformer.from_crs(5070, each.crs, always_xy=True).transform
        columns, rows = ~Affine(*each.transform) @ move(*centres)
        beyond = np.max([-columns, -rows, columns - each.shape[1], rows - each.shape[0]], axis=0)
        for tile, numbers in zip(TILES, found, strict=True):
            nearest = beyond[tile.slices].min() / 100  # in the grid's pixels
            assert nearest < 1 if number in numbers else nearest > 0


@pytest.mark.parametrize(
    ("crs", "at"),
    [
        ("EPSG:32601", Affine(30, 0, 400_000, 0, -30, 100_000)),
        ("no such CRS", Affine.identity()),
        ("EPSG:32615", Affine(30, 0, 1e12, 0, -30, 0)),
        ("EPSG:32615", Affine(30, 0, np.nan, 0, -30, 0)),
        ("EPSG:32615", Affine.scale(0)),
        ("EPSG:32615", Affine.scale(1e9)),
    ],
)
def test_a_stated_grid_that_is_wrong_loses_no_ground(crs, at):
    true = scene("EPSG:32615", Affine(30, 0, 400_000, 0, -30, 4_600_000), (2000, 2000))
    wrong = scene(crs, at, (2000, 2000), shapely.geometry.shape(true.footprint))
    right, doubted = reaches([true, wrong], GRID)
    assert right.area == pytest.approx(400, rel=0.01) and doubted.covers(right)


def ragged(seed, radius, vertices):
    lengths = radius * np.random.default_rng(seed).uniform(0.9, 1, vertices)
    points = (1 + 1j) * radius + lengths * np.exp(2j * np.pi * np.arange(vertices) / vertices)
    return shapely.Polygon(np.column_stack([points.real, points.imag]))


@pytest.mark.parametrize("seed", range(4))
def test_a_detailed_region_is_cut_into_the_pixels_that_it_holds(seed):
    region, mask = ragged(seed, 32, 2100), np.zeros((64, 64), int)
    for tile, piece in cut_into_tiles(region, mask.shape, 32).items():
        mask[tile.slices] += mask_of(piece, tile)
    assert (mask == shapely.contains_xy(region, *(np.indices(mask.shape)[::-1] + 0.5))).all()


def test_a_ragged_coast_keeps_its_whole_margin():
    angles = np.linspace(0, 2 * np.pi, 12_000, endpoint=False)
    radii = 900_000 + np.random.default_rng(0).uniform(0, 900, len(angles))
    coast = shapely.Polygon(np.column_stack([radii * np.cos(angles), 2e6 + radii * np.sin(angles)]))
    area = Area.of_boundary(Boundary(coast, "EPSG:5070", {}), "EPSG:5070", 30, MARGIN)
    vertices = shapely.points(shapely.get_coordinates(area.boundary)[::10])
    widths = shapely.distance(vertices, area.covered.boundary)
    assert MARGIN - 5 < widths.min() < MARGIN * 1.25 and area.covered.covers(area.boundary)


@pytest.fixture
def items(tmp_path):
    return [landsat_item(tmp_path, f"{year}-07-01", np.full((32, 32), 9)) for year in (2021, 2022)]


def test_a_task_carries_no_outline_of_a_scene(tmp_path, items):
    sizes = []
    for step in (1, 1e-5):
        dense = shapely.geometry.shape(items[0]["geometry"]).segmentize(step)
        catalog = write_items(tmp_path, [items[0] | {"geometry": shapely.geometry.mapping(dense)}])
        job = load_job(write_job(tmp_path, catalog, area=own_grid((32, 32))))
        (task,) = plan_job(job, SceneList.find).sites[0].composite_output.tasks
        sizes.append(len(pickle.dumps(task)))
    assert sizes[0] == sizes[1]


def test_only_an_id_that_removed_a_scene_is_listed_as_excluded(tmp_path, items, capfd):
    items.append(landsat_item(tmp_path, "2021-07-17", np.full((32, 32), 9)))
    imagery = {"exclude": [items[1]["id"], items[2]["id"], "LC08_MISSPELT"]}
    job = write_job(
        tmp_path, write_items(tmp_path, items), area=own_grid((32, 32)), imagery=imagery
    )
    for _ in ("searched", "frozen"):
        cropcube.run(job)
        item = json.loads(next(tmp_path.glob("out/stac/composites/test-*")).read_text())
        assert item["properties"]["cropcube:excluded_scenes"] == [items[2]["id"]]
        assert "MISSPELT" not in (tmp_path / "out/report.html").read_text()
        assert "LC08_MISSPELT, which no search found" in capfd.readouterr().err


def test_an_item_with_few_assets_and_no_collection_is_named(tmp_path, items, capfd):
    bare = items[0] | {"collection": None, "properties": {"datetime": "2021-07-09T17:00:00Z"}}
    few = bare | {"id": "half-copied", "assets": {"red": bare["assets"]["red"]}}
    other = bare | {"id": "terrain", "assets": {"elevation": {"href": "dem.tif"}}}
    job = write_job(
        tmp_path, write_items(tmp_path, [items[0], few, other]), area=own_grid((32, 32))
    )
    assert cropcube.plan(job).stacks[0].scenes == 1
    assert "passed over half-copied: " in capfd.readouterr().err
