"""Class 1 of a map as polygons with hectares, by GDAL's polygonize."""

import numpy as np
import pyogrio.raw
import rasterio
import rasterio.features
import shapely


def write(map: str, target: str) -> None:
    with rasterio.open(map) as file:
        inside = file.read(1) == 1
    found = rasterio.features.shapes(inside.view("uint8"), inside, transform=file.transform)
    shapes = np.array([shapely.geometry.shape(shape) for shape, _ in found])
    fields = [shapely.area(shapes) / 1e4], ["hectares"]
    crs = file.crs.to_string()
    pyogrio.raw.write(target, shapely.to_wkb(shapes), *fields, geometry_type="Polygon", crs=crs)
