"""Maps as cloud-optimised GeoTIFFs, and what cropcube records in them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from shapely.geometry.base import BaseGeometry

from cropcube.reading.datasets import grid_of, open_dataset
from cropcube.results import Json
from cropcube.space.grid import crs_of, reproject, shape_of
from cropcube.space.windows import Window
from cropcube.store import formats, private
from cropcube.store.tiff import Tags, tags_of, write_tiff
from cropcube_catalog.paths import AnyPath, staged
from cropcube_models.classes import ClassScheme

if TYPE_CHECKING:
    from cropcube.store.tiles import TileStore

_TAG = "CROPCUBE"


@dataclass(frozen=True)
class MapTags:
    classes: ClassScheme
    trained_on: BaseGeometry  # in the map's CRS: ground that must not count in its accuracy
    key: str | None = None  # set while that holds whole cells: of the exact ground, if it is kept

    def exactly(self, grid: GeoBox) -> "MapTags":
        """For assessing, never for writing: with field data's own places, if they are kept here."""
        kept = self.key and private.recall(self.key)
        return MapTags(self.classes, _ground(kept, grid)) if kept else self

    def to_json(self, crs: str | None = None) -> str:
        record = {"classes": self.classes.to_json(), "trained_on": self.trained_on.wkt}
        return json.dumps(formats.MAP.tagged({"crs": crs, "key": self.key, **record}))

    @property
    def colors(self) -> list[tuple[int, ...]]:
        """RGBA by class number."""
        return [(0, 0, 0, 0), *((*rgb(each.color), 255) for each in self.classes.classes)]

    @property
    def named(self) -> dict[str, str]:
        return {f"CLASS_{number}": name for number, name in enumerate(self.classes.names, 1)}

    def metadata(self, grid: GeoBox, variable: str) -> dict[str, str]:
        own = {_TAG: self.to_json(crs_of(grid) if grid.crs else None)}
        return own | (self.named if variable == "class" else {})


def read_map_header(path: AnyPath) -> tuple[GeoBox, MapTags | None]:
    """A raster's grid, and its tags if cropcube wrote it."""
    with open_dataset(str(path)) as dataset:
        grid, text = grid_of(dataset), dataset.tags().get(_TAG)
    if text is None:
        return grid, None
    record = json.loads(text)
    formats.MAP.check(record, path)
    classes = ClassScheme.from_json(record["classes"])
    return grid, MapTags(classes, _ground(record, grid), record.get("key"))


def _ground(record: Json, grid: GeoBox) -> BaseGeometry:
    ground, crs = shapely.from_wkt(str(record["trained_on"])), record.get("crs")
    if crs and grid.crs and grid.crs != crs:  # gdalwarp carries the tags over
        return shapely.make_valid(reproject(ground, crs, crs_of(grid)))
    return ground


def rgb(color: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(color.removeprefix("#")))


def write_cog(
    store: "TileStore",
    variable: str,
    tiles: Iterable[Window],
    path: AnyPath,
    tags: MapTags,
    window: Window | None = None,
) -> None:
    """Stream `class` or `confidence` into a COG, which appears at `path` only when it is whole.

    `tiles` are those that the store holds. `window` is the part to write, by default all.
    """
    from cropcube.store.pyramid import BLOCK, commonest, mean, pyramid

    grid, held = store.layout.grid, set(tiles)
    window = window or Window.whole(shape_of(grid))

    def read(part: Window) -> NDArray[np.uint8]:
        part = part.shifted(window.top, window.left)
        if held.isdisjoint(part.tiles(store.layout.tile, shape_of(grid))):
            return np.zeros(part.shape, np.uint8)
        return np.asarray(store.read([variable], part)[0])

    header = _described(grid, window, variable, tags, BLOCK)
    with (
        pyramid(read, window.shape, commonest if variable == "class" else mean) as levels,
        staged(path) as name,
        name.open("wb") as file,
    ):
        write_tiff(file, header, levels)
    # GDAL would go on showing the statistics of the file that was here.
    path.with_name(f"{path.name}.aux.xml").unlink(missing_ok=True)


def _described(grid: GeoBox, window: Window, variable: str, tags: MapTags, block: int) -> Tags:
    """GDAL spells the georeference, colours and metadata, in a file of one pixel."""
    place = grid.affine @ Affine.translation(window.left, window.top)
    form = {"tiled": True, "blockxsize": block, "blockysize": block, "compress": "deflate"}
    crs = crs_of(grid) if grid.crs else None
    with rasterio.MemoryFile() as memory:
        with memory.open(
            "GTiff", 1, 1, 1, crs, place, "uint8", 0, sparse_ok=True, endianness="little", **form
        ) as target:
            target.set_band_description(1, variable)
            target.update_tags(**tags.metadata(grid, variable))
            if variable == "class":
                target.write_colormap(1, dict(enumerate(tags.colors)))
                target.update_tags(1, **tags.named)
        return tags_of(memory.read())
