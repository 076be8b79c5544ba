"""Simulated counties whose soybean yields follow from the fields that MODIS sees."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from cropcube.simulate import covers
from cropcube.simulate.items import write_items
from cropcube.simulate.landscape import Kinds, kinds_at, sample_points
from cropcube.simulate.modis import simulate_modis
from cropcube.simulate.noise import generator, relief
from cropcube.simulate.raster import Raster
from cropcube.simulate.region import Region
from cropcube.space.grid import LONLAT, transformer

_MASK_STEP = 5  # the masks have 150 m pixels
_POTENTIAL, _TREND, _NOISE = 4.0, 0.03, 0.04  # t/ha; the trend is for each year


def simulate_yields(
    folder: Path,
    region: Region,
    years: Sequence[int],
    *,
    counties: int = 6,
    products: Sequence[str] = ("09A1", "13A1", "11A2", "15A2H"),
    season: tuple[str, str] = ("04-01", "11-01"),
    seed: int = 0,
) -> Path:
    """Write what a yield job needs for `counties` by `counties` zones, and return `folder`.

    It holds `items.json` (MODIS), `counties.geojson` (fields `code` and `name`), `masks/YEAR.tif`
    (CDL's codes; soybean is 5) and `yields.csv` (t/ha).

    Each year has its own drought, which strikes patches of light soil. A field's yield rises ever
    more slowly with its vigour, so a county's depends on the spread of its pixels and not only on
    their mean. Place adds a smooth effect that no image shows.
    """
    west, south, east, north = region.bbox
    lons, lats = np.linspace(west, east, counties + 1), np.linspace(south, north, counties + 1)
    row, column = np.divmod(np.arange(counties**2), counties)
    boxes = shapely.box(lons[column], lats[row], lons[column + 1], lats[row + 1])
    codes = [f"{number + 1:05d}" for number in range(len(boxes))]
    place = 1 + 0.12 * relief("place", seed, 2.0 * column / counties, 2.0 * row / counties)

    fine = Raster.around(region.coverage(region.label_crs), region.label_crs)
    height, width = (side // _MASK_STEP + 1 for side in fine.shape)
    raster = replace(fine, pixel=fine.pixel * _MASK_STEP, height=height, width=width)
    county = _county_of(raster, lons, lats)

    items, lines = [], ["zone,year,yield,unit"]
    for year in years:
        rng = generator("yields", seed, year)
        that_year = replace(region, drought=rng.uniform(0.05, 0.9))
        catalog = simulate_modis(
            folder, [that_year], [year], products=products, season=season, seed=seed, lean=True
        )
        items += json.loads(catalog.read_text())["features"]
        kinds = np.empty(raster.shape, np.uint16)
        for window, x, y in sample_points(that_year, raster, per_side=1):
            kinds[window] = kinds_at(that_year, year, x[0], y[0])
        cdl = covers.CDL_CODES[kinds]
        raster.write(folder / "masks" / f"{year}.tif", cdl, nodata=None, block=512)
        soy = (cdl == covers.SOYBEAN.code) & (county >= 0)
        fields = np.bincount(county[soy], minlength=len(boxes))
        total = np.bincount(county[soy], _field_yield(kinds[soy]), len(boxes))
        found = total / np.maximum(fields, 1) * place + _TREND * (year - min(years))
        found += rng.normal(0, _NOISE, len(boxes))
        lines += [f"{codes[n]},{year},{found[n]:.3f},t/ha" for n in np.flatnonzero(fields)]
    write_items(folder, items)
    (folder / "yields.csv").write_text("\n".join(lines) + "\n")
    features = [
        {
            "type": "Feature",
            "properties": {"code": code, "name": f"Simulated {number}"},
            "geometry": shapely.geometry.mapping(box),
        }
        for number, (code, box) in enumerate(zip(codes, boxes, strict=True), 1)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (folder / "counties.geojson").write_text(json.dumps(collection))
    return folder


def _county_of(
    raster: Raster, lons: NDArray[np.float64], lats: NDArray[np.float64]
) -> NDArray[np.intp]:
    """The number of the county under each pixel, or -1."""
    centres = np.meshgrid(np.arange(raster.width) + 0.5, np.arange(raster.height) + 0.5)
    lon, lat = transformer(raster.crs, LONLAT).transform(*raster.transform @ centres)
    row, column, side = np.digitize(lat, lats) - 1, np.digitize(lon, lons) - 1, len(lons) - 1
    inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < side)
    return np.where(inside, row * side + column, -1)


def _field_yield(kinds: Kinds) -> NDArray[np.float64]:
    sowing, vigour, _, _ = covers.traits_of(kinds)
    tonnes: NDArray[np.float64] = _POTENTIAL * (1 - 0.7 * np.exp(-4 * vigour)) * (1 - 0.1 * sowing)
    return tonnes
