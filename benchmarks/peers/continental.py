"""Search a STAC API with pystac-client, and lay a lazy stack over a continent.

The stack is not reduced, and its chunks are far too large to compute: both spare the peers work.
"""

import sys

import pyogrio.raw
import shapely
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry
from pystac_client import Client

BANDS = ["blue", "green", "red", "nir08", "swir16", "swir22", "qa_pixel"]
CHUNK = 16_384


def main(peer: str, url: str, boundary: str, year: str) -> None:
    land = shapely.from_wkb(pyogrio.raw.read(boundary)[2][0])
    near = land.simplify(0.05, preserve_topology=False).buffer(0.4, quad_segs=1).simplify(0.1)
    search = Client.open(url).search(
        collections=["landsat-c2-l2"], intersects=near, datetime=year, limit=250
    )
    hull = Geometry(land.convex_hull, "EPSG:4326").to_crs("EPSG:5070", resolution=0.5)
    grid = GeoBox.from_geopolygon(hull, resolution=30)
    if peer == "odc":
        import odc.stac

        chunks = dict.fromkeys("xy", CHUNK)
        stack = odc.stac.load(
            search.items(), BANDS, geobox=grid, groupby="solar_day", chunks=chunks
        )
    else:
        import stackstac

        items, bounds = list(search.items_as_dicts()), tuple(grid.boundingbox)
        stack = stackstac.stack(
            items, BANDS, epsg=5070, resolution=30, bounds=bounds, chunksize=CHUNK, properties=False
        )
    print(dict(stack.sizes))


if __name__ == "__main__":
    main(*sys.argv[1:])
