"""Areas by zone against exactextract, command against command: `python -m benchmarks.areas`.

The large maps are the real CDL of one county, repeated over the real counties of Illinois.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from benchmarks.measure import measure

DATA = Path(os.environ.get("CROPCUBE_DATA", Path(__file__).parents[2] / "shared")) / "data"
COUNTY = DATA.resolve() / "cdl/CDL_2014_17105.tif"
ZONES = DATA.resolve() / "boundaries/us_counties_il_in_ia.geojson"
STATE = {
    "EPSG:5070": Affine(30, 0, 375_015, 0, -30, 2_205_015),
    "EPSG:4326": Affine(0.00034, 0, -91.6, 0, -0.00027, 42.6),
}
SHAPE = (21_000, 12_500)
# Its quickest way that we found. On degrees it weighs cells by their area on a sphere.
PEER = """
import json, sys
import geopandas, rasterio
from exactextract import exact_extract
path, zones, where, strategy = sys.argv[1:]
with rasterio.open(path) as map:
    shapes = geopandas.read_file(zones, where=where).to_crs(map.crs)
    weight = "area_spherical_m2" if map.crs.is_geographic else "area_cartesian"
    asked = ["unique", f"frac(coverage_weight={weight})", f"count(coverage_weight={weight})"]
    found = exact_extract(map, shapes, asked, include_cols=["GEO_ID"], strategy=strategy)
rows = (each["properties"] for each in found)
corn = {r["GEO_ID"]: float(r["frac"][r["unique"] == 1].sum() * r["count"] / 1e4) for r in rows}
json.dump(corn, open("peer.json", "w"))
"""


def write_state(path: Path, crs: str) -> Path:
    with rasterio.open(COUNTY) as source:
        patch = source.read(1)[400:1000, 500:1500]
    classes = np.select([patch == 1, patch == 5], [1, 2], 3).astype(np.uint8)
    height, width = SHAPE
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, crs, STATE[crs], "uint8", nodata=0, tiled=True,
        blockxsize=512, blockysize=512, compress="deflate", zlevel=3,
    ) as target:  # fmt: skip
        target.write(np.tile(classes, (height // 600 + 1, width // 1000 + 1))[:height, :width], 1)
    return path


def compare(title: str, map: Path, classes: str, where: str, folder: Path) -> None:
    options = ["--classes", classes, "--zones", str(ZONES), "--zone-field", "GEO_ID"]
    command = [sys.executable, "-m", "cropcube", "area", str(map), *options, "--where", where]
    ours = measure(["sh", "-c", '"$@" --json > ours.json', "sh", *command], folder)
    peer = min(
        (
            measure([sys.executable, "-c", PEER, str(map), str(ZONES), where, strategy], folder)
            for strategy in ("feature-sequential", "raster-sequential")
        ),
        key=lambda usage: usage.wall,
    )
    theirs = json.loads((folder / "peer.json").read_text())
    zones = json.loads((folder / "ours.json").read_text())["areas"][1:]
    gap = max(abs(z["classes"]["corn"]["counted"] / theirs[z["zone"]] - 1) for z in zones)
    print(
        f"{title}: cropcube {ours.wall:.2f} s ({ours.cpu:.1f} core-s, {ours.memory >> 20} MiB), "
        f"exactextract {peer.wall:.2f} s ({peer.cpu:.1f} core-s, {peer.memory >> 20} MiB): "
        f"{peer.wall / ours.wall:.1f}x. Corn differs by at most {gap:.3%} in {len(zones)} zones"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, numbered = Path(name), "corn=1,soybean=2,other=3"
        for crs in STATE:
            map = write_state(folder / "state.tif", crs)
            compare(f"Illinois in {crs}", map, numbered, "STATE = '17'", folder)
        compare("One county", COUNTY, "cdl-corn-soy", "STATE = '17' AND COUNTY = '105'", folder)


if __name__ == "__main__":
    main()
