"""The driver's memory over many tiles and zones: `python -m benchmarks.zonal_scale`.

The map is simulated. Its tiles are small, since the driver's work does not depend on their size.
Then polygons are asked of a mosaic of nine billion pixels, to time their refusal.
"""

import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

import cropcube
from benchmarks.north_dakota import DATA
from cropcube.areas.class_map import ClassMap
from cropcube.areas.drawing import draw
from cropcube.areas.rotation import rotation_of
from cropcube.areas.tally import tally
from cropcube.engines.runner import thread_pool
from cropcube.space.area import Area
from cropcube.space.windows import Window
from cropcube.store.cog import MapTags
from cropcube.store.mosaic import mosaic_of
from cropcube_models.allocation import Wanted
from cropcube_models.classes import SCHEMES

TILE, ACROSS, ZONES = 32, 100, 3000
TAGS = MapTags(SCHEMES["cdl-corn-soy"], shapely.Polygon())


class Simulated(ClassMap):
    def tiles(self, window: Window) -> Iterator[Window]:
        return window.tiles(TILE, self.whole.shape)

    def read(self, window: Window) -> NDArray[np.uint8]:
        return np.random.default_rng([window.top, window.left]).integers(1, 4, window.shape, "u1")


def peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


@contextmanager
def timed(title: str) -> Iterator[None]:
    started = time.process_time()
    yield
    print(f"{title}: {time.process_time() - started:.1f} core-s; peak so far {peak()} MiB")


def many_zones() -> None:
    """In degrees, where pixels differ in area and each task carries the most."""
    side = TILE * ACROSS
    grid = GeoBox((side, side), Affine(58 / side, 0, -125, 0, -25 / side, 50), "EPSG:4326")
    box, seeds = (
        shapely.box(0, 0, side, side),
        np.random.default_rng(0).uniform(0, side, (ZONES, 2)),
    )
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.MultiPoint(seeds)))
    shapes = shapely.segmentize(shapely.intersection(cells, box), 1)
    area = Area(grid, box, box, {str(number): shape for number, shape in enumerate(shapes)})
    map = Simulated(Path("simulated"), grid, TAGS)
    vertices = shapely.get_num_coordinates(shapes).sum()
    print(f"{ACROSS**2:,} tiles, {ZONES:,} zones of {vertices:,} vertices: {peak()} MiB to begin")
    with timed("count"):
        counts = tally(map, area, thread_pool)
    with timed("draw 90,000 points"):
        draw(counts, Wanted(None, 30), per_zone=True, seed=0, start_pool=thread_pool)
    del counts
    with timed("rotation"):
        rotation_of({"a": map, "b": map}, {"a": area}, "ha", thread_pool)


def too_many_polygons(folder: Path) -> None:
    """Every tile of the mosaic is the same file: one county's real CDL, repeated."""
    with rasterio.open(DATA / "cdl/CDL_2014_17105.tif") as source:
        patch = source.read(1)[400:912, 500:1012]
    classes = np.select([patch == 1, patch == 5], [1, 2], 3).astype(np.uint8)
    grid, side = GeoBox((73_728, 122_880), Affine.scale(30, -30), "EPSG:5070"), 8192
    (folder / "map.tiles").mkdir()
    with rasterio.open(
        folder / "map.tiles/one.tif", "w", "GTiff", side, side, 1, grid.crs.wkt, grid.affine,
        "uint8", tiled=True, blockxsize=512, blockysize=512, compress="deflate", zlevel=1,
    ) as target:  # fmt: skip
        target.write(np.tile(classes, (side // 512,) * 2), 1)
    whole = Window.whole((grid.height, grid.width))
    parts = dict.fromkeys(whole.tiles(side, whole.shape), "map.tiles/one.tif")
    (folder / "map.vrt").write_bytes(mosaic_of(grid, "class", TAGS, parts))
    with timed("polygons"):
        try:
            cropcube.polygons(folder / "map.vrt", folder / "fields.gpkg")
        except cropcube.InputError as error:
            print(error)


if __name__ == "__main__":
    many_zones()
    with tempfile.TemporaryDirectory() as name:
        too_many_polygons(Path(name))
