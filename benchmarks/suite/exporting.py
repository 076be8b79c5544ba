"""A job's COG export on its own, since no command does only that."""

from pathlib import Path

import rasterio
import shapely

from cropcube.space.windows import Window
from cropcube.store.cog import MapTags, read_map_header, write_cog
from cropcube.store.layout import Layout, Variable
from cropcube.store.tiles import TileStore
from cropcube_models.classes import scheme_named

_TILE = 2048


def _store(path: Path, like: Path) -> tuple[TileStore, list[Window]]:
    grid, _ = read_map_header(like)
    tiles = list(Window.whole(grid.shape.yx).tiles(_TILE, grid.shape.yx))
    return TileStore(path, Layout(grid, _TILE, {"class": Variable("uint8")})), tiles


def store_map(raster: Path, path: Path) -> None:
    store, tiles = _store(path, raster)
    store.create()
    with rasterio.open(raster) as source:
        for tile in tiles:
            store.write(tile, {"class": source.read(1, window=tile.slices)}, "0")


def export(path: str | Path, like: str | Path, target: str | Path = "out.tif") -> None:
    store, tiles = _store(Path(path), Path(like))
    tags = MapTags(scheme_named("cdl-corn-soy"), shapely.Polygon())
    write_cog(store, "class", tiles, Path(target).absolute(), tags)
