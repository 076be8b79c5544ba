"""The footprint and grid of a GeoTIFF that has no STAC item."""

import warnings
from pathlib import Path

import rasterio
import shapely
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.warp import transform

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.scenes import Json

_POINTS_PER_EDGE = 20


def describe_raster(path: Path) -> tuple[Json, Json]:
    """The file's outline in longitude and latitude, and its STAC projection fields."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"),
            rasterio.open(path) as file,
        ):
            crs, affine, shape, bounds = file.crs, file.transform, file.shape, file.bounds
    except RasterioError:
        crs = None
    if not crs:
        raise CatalogError(
            f"{path} is not a georeferenced GeoTIFF; download it again, or exclude its scene."
        )
    frame = shapely.box(*bounds)
    ring = shapely.get_coordinates(frame.segmentize(frame.length / (4 * _POINTS_PER_EDGE)))
    longitudes, latitudes = transform(crs, "EPSG:4326", ring[:, 0], ring[:, 1])
    outline = [list(point) for point in zip(longitudes, latitudes, strict=True)]
    epsg = crs.to_epsg(confidence_threshold=90)
    return {"type": "Polygon", "coordinates": [outline]}, {
        **({"proj:code": f"EPSG:{epsg}"} if epsg else {"proj:wkt2": crs.to_wkt()}),
        "proj:transform": affine[:6],
        "proj:shape": shape,
    }
