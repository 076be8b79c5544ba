"""Hand-made MODIS archives, zones and jobs for histograms. Shapes are given in pixels."""

from datetime import date, timedelta

import numpy as np
import pyogrio
import shapely
from affine import Affine
from shapely.affinity import affine_transform

import cropcube
from tests import jobs

SINUSOIDAL = "+proj=sinu +R=6371007.181 +units=m +no_defs"
PIXEL = 463.312716528
CORNER = Affine(PIXEL, 0, -16_672 * PIXEL, 0, -PIXEL, 10_080 * PIXEL)  # in Iowa, on a tile of 16


def ndvi_items(folder, values, years=(2021,), days=(177,), at=CORNER):
    """MOD13A1 with the same clear values on each of the days of the year."""
    layers = {
        "500m_16_days_NDVI": np.asarray(values, np.int16),
        "500m_16_days_pixel_reliability": np.zeros(np.shape(values), np.int8),
    }
    items = []
    for first in (date(year, 1, 1) + timedelta(day - 1) for year in years for day in days):
        last = first + timedelta(15)
        times = {"start_datetime": f"{first}T00:00:00Z", "end_datetime": f"{last}T23:59:59Z"}
        id, properties = f"MOD13A1.A{first:%Y%j}.h11v04.061", {"datetime": None, **times}
        items.append(jobs.item(folder, id, layers, properties, "modis-13A1-061", SINUSOIDAL, at))
    return jobs.write_items(folder, items)


def write_polygons(path, shapes, at=CORNER):
    placed = [affine_transform(shape, at.to_shapely()) for shape in shapes.values()]
    fields = [np.array(list(shapes), object), np.array([f"县 {code}" for code in shapes], object)]
    path.unlink(missing_ok=True)
    pyogrio.raw.write(
        path, shapely.to_wkb(placed), fields, ["code", "name"], crs=SINUSOIDAL,
        geometry_type="Unknown",
    )  # fmt: skip
    return path


def write_job(folder, zones, histograms=(), at=CORNER, **tables):
    """One step of NDVI from the folder's items."""
    area = {"boundary": write_polygons(folder / "zones.gpkg", zones, at), "zone_field": "code"}
    products = [{"product": "modis-13a1", "bands": "ndvi"}]
    settings = {"products": products, "start": 177, "end": 177, "step": 16, **dict(histograms)}
    tables = {"area": area, "composite": None, "histograms": settings, **tables}
    return jobs.write_job(folder, folder / "items.json", **tables)


def counted(job):
    return jobs.load(cropcube.run(job).histograms.path)
