"""Maps as cloud-optimised GeoTIFFs, and what cropcube records in them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import rasterio
import rasterio.shutil
import shapely
from odc.geo.geobox import GeoBox
from shapely.geometry.base import BaseGeometry

from cropcube.reading.datasets import gdal_settings, grid_of, open_dataset
from cropcube.space.grid import crs_of, reproject
from cropcube.space.windows import Window
from cropcube_catalog.paths import scratch
from cropcube_models.classes import ClassScheme

if TYPE_CHECKING:
    from cropcube.store.tiles import TileStore

FORMAT_VERSION = 1
_TAG = "CROPCUBE"


@dataclass(frozen=True)
class MapTags:
    classes: ClassScheme
    trained_on: BaseGeometry  # in the map's CRS: ground that must not count in its accuracy

    def to_json(self, crs: str | None = None) -> str:
        record = {"classes": self.classes.to_json(), "trained_on": self.trained_on.wkt}
        return json.dumps({"format": FORMAT_VERSION, "crs": crs, **record})


def read_map_header(path: Path) -> tuple[GeoBox, MapTags | None]:
    """A raster's grid, and its tags if cropcube wrote it."""
    with open_dataset(str(path)) as dataset:
        grid, text = grid_of(dataset), dataset.tags().get(_TAG)
    if text is None:
        return grid, None
    record = json.loads(text)
    classes = ClassScheme.from_json(record["classes"])
    ground, crs = shapely.from_wkt(record["trained_on"]), record.get("crs")
    if crs and grid.crs and grid.crs != crs:  # gdalwarp carries the tags over
        ground = shapely.make_valid(reproject(ground, crs, crs_of(grid)))
    return grid, MapTags(classes, ground)


def rgb(color: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(color.removeprefix("#")))


def write_cog(
    store: "TileStore", variable: str, tiles: Iterable[Window], path: Path, tags: MapTags
) -> None:
    """Stream `class` or `confidence` into a COG, which appears at `path` only when it is whole."""
    grid, is_class = store.layout.grid, variable == "class"
    with scratch(path) as folder, gdal_settings():
        with rasterio.open(
            folder / "tiles.tif",
            "w",
            driver="GTiff",
            height=grid.height,
            width=grid.width,
            count=1,
            dtype="uint8",
            crs=crs_of(grid) if grid.crs else None,
            transform=grid.affine,
            nodata=0,
            tiled=True,
            sparse_ok=True,
            compress="zstd",
            zstd_level=1,
            bigtiff="if_safer",
        ) as target:
            target.set_band_description(1, variable)
            target.update_tags(**{_TAG: tags.to_json(crs_of(grid) if grid.crs else None)})
            if is_class:
                classes = dict(enumerate(tags.classes.classes, 1))
                colors = {number: (*rgb(each.color), 255) for number, each in classes.items()}
                target.write_colormap(1, {0: (0, 0, 0, 0), **colors})
                names = {f"CLASS_{number}": each.name for number, each in classes.items()}
                target.update_tags(**names)
                target.update_tags(1, **names)
            for tile in tiles:
                target.write(store.read([variable], tile)[0], 1, window=tile.slices)
        rasterio.shutil.copy(
            folder / "tiles.tif",
            folder / "cog.tif",
            driver="COG",
            compress="deflate",
            level=3,
            overview_resampling="mode" if is_class else "average",
            bigtiff="if_safer",
        )
        (folder / "cog.tif").replace(path)
    # GDAL would go on showing the statistics of the file that was here.
    path.with_name(f"{path.name}.aux.xml").unlink(missing_ok=True)
