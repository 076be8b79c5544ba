"""A Zarr map to a COG, held whole in memory, with GDAL on every core."""

import rasterio
import zarr


def write(store: str, like: str) -> None:
    classes = zarr.open_array(f"{store}/class", mode="r")[:]
    with (
        rasterio.open(like) as source,
        rasterio.open(
            "out.tif", "w", "COG", source.width, source.height, 1, source.crs, source.transform,
            "uint8", nodata=0, compress="deflate", level=3, overview_resampling="mode",
            num_threads="all_cpus",
        ) as target,
    ):  # fmt: skip
        target.write(classes, 1)
