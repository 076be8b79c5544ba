"""The true land cover of a simulated region, as a file like the Cropland Data Layer."""

from pathlib import Path

import numpy as np

from cropcube.simulate.covers import CDL_CODES
from cropcube.simulate.landscape import kinds_at, sample_points
from cropcube.simulate.raster import Raster
from cropcube.simulate.region import Region


def write_labels(path: Path, region: Region, year: int) -> Path:
    """Write the CDL code of the cover at each pixel's centre as a uint8 GeoTIFF.

    The grid is CDL's own (EPSG:5070) in the conterminous US, and the region's UTM zone
    elsewhere. As in Planetary Computer's CDL, there is no nodata tag.
    """
    raster = Raster.around(region.coverage(region.label_crs), region.label_crs)
    codes = np.empty(raster.shape, np.uint8)
    for window, x, y in sample_points(region, raster, per_side=1):
        codes[window] = CDL_CODES[kinds_at(region, year, x[0], y[0])]
    raster.write(path, codes, nodata=None, block=512)
    return path
