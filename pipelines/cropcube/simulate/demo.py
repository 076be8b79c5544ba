"""The demo's archive and job: from a simulated Illinois to a simulated Heihe, and county yields."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from cropcube.reading.datasets import open_dataset
from cropcube.simulate.labels import write_labels
from cropcube.simulate.landsat import simulate_landsat
from cropcube.simulate.region import Region
from cropcube.simulate.yields import simulate_yields
from cropcube.space.grid import LONLAT, transformer
from cropcube.tables.read import read_table
from cropcube.tables.write import write_table

_YEAR, _YIELD_YEARS = 2021, range(2014, 2022)
_US = Region("illinois", -89.4, 40.4, 640, seed=1)
# Fields of two hectares in place of sixty, and a season that is two weeks later.
_CHINA = Region("heihe", 125.6, 49.2, 384, field_size=150, season_shift=15, seed=2)
_COUNTIES = Region("counties", -93.0, 42.0, 2400, field_size=1200, seed=3)

JOB = f"""\
name = "demo"
description = "SIMULATED data: the imagery, fields, labels and yields are invented, so these figures say nothing about real land."
years = [{_YEAR}]
output = "."

[sites.illinois]
crs = "EPSG:5070"
bounds = {list(_US.bounds("EPSG:5070"))}

[sites.heihe]
boundary = "simulated/heihe.geojson"
zone_field = "name"
crs = "{_CHINA.label_crs}"

[sites.counties]
boundary = "simulated/yield/counties.geojson"
zone_field = "code"
years = {list(_YIELD_YEARS)}

[imagery]
catalog = "simulated/items.json"
product = "landsat"

[labels]
source = "simulated/labels"
classes = "cdl-corn-soy"

[models.default]
sites = ["illinois"]
steps = 150

[map]
sites = ["heihe"]

[assess]
sample = {{ size = 800, per_zone = true }}  # the demo labels it from the simulated truth

[histograms]
sites = ["counties"]
products = [{{ product = "modis-13a1", catalog = "simulated/yield/items.json" }}]
start = 129
end = 273
step = 16
name_field = "name"
mask = {{ source = "simulated/yield/masks/{{year}}.tif", crop = 5 }}

[yield]
table = "simulated/yield/yields.csv"
model = "departure"
models = ["ridge"]
"""  # noqa: E501


def simulate_demo(folder: Path) -> None:
    """Write the inputs of `JOB` and of the tutorial into what will be the folder `simulated`."""
    simulate_landsat(folder, [_US, _CHINA], [_YEAR])
    for region in (_US, _CHINA):
        write_labels(folder / "labels" / f"{region.name}.tif", region, _YEAR)
    west, south, east, north = _CHINA.bbox
    halves = {"west": (west, _CHINA.lon), "east": (_CHINA.lon, east)}
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": shapely.geometry.mapping(shapely.box(left, south, right, north)),
        }
        for name, (left, right) in halves.items()
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (folder / "heihe.geojson").write_text(json.dumps(collection))
    places = np.random.default_rng(0).uniform((west, south), (east, north), (60, 2)).round(6)
    survey = pd.DataFrame(places, columns=["lon", "lat"])
    crops = _crops_at(places, folder)
    write_table(folder / "field-points.csv", survey.assign(datum="wgs84", crop=crops))
    simulate_yields(
        folder / "yield", _COUNTIES, _YIELD_YEARS, products=["13A1"], season=("05-01", "10-01")
    )


def label_sample(sheet: Path, folder: Path) -> bool:
    """Do the work of a field crew, unless the sheet has labels. Returns whether it changed."""
    table = read_table(sheet)
    if (table.text("label") != "").any():
        return False
    crops = _crops_at(table.numbers(["lon", "lat"]), folder)
    write_table(sheet, table.frame.assign(label=crops, notes="simulated"))
    return True


def _crops_at(lonlat: NDArray[np.float64], folder: Path) -> NDArray[np.str_]:
    with open_dataset(str(folder / "labels" / f"{_CHINA.name}.tif")) as truth:
        places = transformer(LONLAT, str(truth.crs)).transform(*lonlat.T)
        codes = np.ravel(list(truth.sample(zip(*places, strict=True))))
    return np.select([codes == 1, codes == 5], ["corn", "soybean"], "other")
