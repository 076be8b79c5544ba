"""Hectares of class 1 by zone with exactextract, which counts parts of pixels."""

import geopandas
import rasterio
from exactextract import exact_extract


def corn(map: str, zones: str, strategy: str = "feature-sequential") -> dict[str, float]:
    weighted = "(coverage_weight=area_cartesian)"
    with rasterio.open(map) as raster:
        shapes = geopandas.read_file(zones).to_crs(raster.crs)
        asked = ["unique", f"frac{weighted}", f"count{weighted}"]
        found = exact_extract(raster, shapes, asked, include_cols=["code"], strategy=strategy)
    rows = (each["properties"] for each in found)
    return {r["code"]: float(r["frac"][r["unique"] == 1].sum() * r["count"] / 1e4) for r in rows}
