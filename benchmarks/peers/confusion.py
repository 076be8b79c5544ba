"""A map against CDL codes on another grid: GDAL's warp and a bincount, by strips on every core."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import rasterio
from rasterio.vrt import WarpedVRT

_ROWS = 512
_CLASS_OF_CODE = np.array([0, 1, 3, 3, 3, 2, *[3] * 250], np.uint8)


def count(map: str, reference: str) -> list:
    """Reference classes by mapped ones."""

    def strip(top: int) -> np.ndarray:
        with rasterio.open(map) as mapped, rasterio.open(reference) as labels:
            grid = {key: getattr(mapped, key) for key in ("crs", "transform", "width", "height")}
            window = (top, min(top + _ROWS, mapped.height)), (0, mapped.width)
            with WarpedVRT(labels, **grid) as warped:
                pairs = (4 * _CLASS_OF_CODE)[warped.read(1, window=window)]
            return np.bincount((pairs + mapped.read(1, window=window)).ravel(), minlength=16)

    with rasterio.open(map) as mapped, ThreadPoolExecutor(os.cpu_count()) as threads:
        counts = sum(threads.map(strip, range(0, mapped.height, _ROWS)))
    return counts.reshape(4, 4)[1:, 1:].tolist()
