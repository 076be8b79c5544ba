"""A north-up pixel grid, and writing one band on it as a cloud-optimised GeoTIFF."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import Resampling
from shapely.geometry.base import BaseGeometry

from cropcube.simulate.region import PIXEL, snap


@dataclass(frozen=True)
class Raster:
    crs: str
    west: float
    north: float
    pixel: float
    height: int
    width: int

    @classmethod
    def around(cls, shape: BaseGeometry, crs: str, margin: int = 1) -> Self:
        """The 30 m grid on Landsat's lattice that holds `shape` and `margin` more pixels."""
        west, south, east, north = (snap(edge) for edge in shape.bounds)
        height, width = round((north - south) / PIXEL), round((east - west) / PIXEL)
        tight = cls(crs, west, north, PIXEL, height, width)
        return tight.window(slice(-margin, height + margin), slice(-margin, width + margin))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def transform(self) -> Affine:
        return Affine(self.pixel, 0, self.west, 0, -self.pixel, self.north)

    @property
    def outline(self) -> shapely.Polygon:
        south, east = self.north - self.height * self.pixel, self.west + self.width * self.pixel
        return shapely.box(self.west, south, east, self.north)

    def window(self, rows: slice, columns: slice) -> Self:
        return replace(
            self,
            west=self.west + columns.start * self.pixel,
            north=self.north - rows.start * self.pixel,
            height=rows.stop - rows.start,
            width=columns.stop - columns.start,
        )

    def outside(self, convex: shapely.Polygon) -> NDArray[np.bool_]:
        """Which pixel centres lie outside a convex polygon whose corners run anticlockwise."""
        x = self.west + (np.arange(self.width) + 0.5) * self.pixel
        y = self.north - (np.arange(self.height)[:, None] + 0.5) * self.pixel
        mask = np.zeros(self.shape, np.bool_)
        for (x0, y0), (x1, y1) in pairwise(convex.exterior.coords):
            mask |= (x1 - x0) * (y - y0) < (y1 - y0) * (x - x0)
        return mask

    def write(
        self,
        path: Path,
        pixels: NDArray[Any],
        *,
        nodata: int | None,
        block: int,
        predictor: bool = False,
        pixel_is_point: bool = False,
    ) -> None:
        """Write a DEFLATE COG with overviews, tagged as simulated."""
        path.parent.mkdir(parents=True, exist_ok=True)
        factors = [2**n for n in range(1, 7) if max(self.shape) > block * 2 ** (n - 1)]
        with rasterio.open(
            "",
            "w+",
            driver="MEM",
            height=self.height,
            width=self.width,
            count=1,
            dtype=pixels.dtype,
            crs=self.crs,
            transform=self.transform,
            nodata=nodata,
        ) as memory:
            memory.write(pixels[None])
            memory.update_tags(
                CROPCUBE_SIMULATED="true", AREA_OR_POINT="Point" if pixel_is_point else "Area"
            )
            memory.build_overviews(factors, Resampling.nearest)
            rasterio.shutil.copy(
                memory,
                path,
                driver="COG",
                compress="deflate",
                # Noisy pixels come out barely smaller at higher levels, and much more slowly.
                level=1,
                predictor="yes" if predictor else "no",
                blocksize=block,
            )
