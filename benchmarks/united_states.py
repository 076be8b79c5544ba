"""A simulated conterminous US: a ragged outline, counties, and a year of Landsat items over it.

The items lie where the satellites fly, each in its own UTM zone. Their files do not exist.
"""

from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.simulate.items import Json, asset
from cropcube.space.grid import LONLAT, transformer

YEAR = 2022
# fmt: off
_CORNERS = (
    (-124.7, 48.4), (-122.8, 49), (-95.2, 49), (-89.6, 48), (-92.1, 46.7), (-84.4, 46.5),
    (-82.4, 43), (-83.3, 41.7), (-79, 42.8), (-79, 43.3), (-76.3, 43.5), (-74.9, 45), (-71.3, 45),
    (-69.2, 47.4), (-67.8, 47), (-67, 44.8), (-70.7, 43.1), (-70, 41.7), (-74, 40.6), (-76, 37.1),
    (-75.6, 35.3), (-80.9, 32), (-81.4, 30.4), (-80, 26.7), (-80.6, 25.1), (-82.7, 27.7),
    (-83.9, 30), (-89.4, 30.2), (-89.3, 29.1), (-94, 29.7), (-97.2, 27.8), (-97.2, 25.9),
    (-99.1, 26.4), (-101.4, 29.8), (-103.2, 29), (-106.5, 31.8), (-111, 31.3), (-114.8, 32.5),
    (-117.1, 32.5), (-118.4, 34), (-120.6, 34.6), (-124.3, 40.3), (-124, 46.2),
)
_BANDS = {"blue": "SR_B2", "green": "SR_B3", "red": "SR_B4", "nir08": "SR_B5", "swir16": "SR_B6",
          "swir22": "SR_B7", "qa_pixel": "QA_PIXEL"}
# fmt: on
_PATHS, _ROWS, _CYCLE = 233, 248, 16  # of the Worldwide Reference System, and its days
_INCLINATION = np.radians(98.2)
_SCENE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) * (92_500, 90_000)  # metres


def outline(doublings: int = 12, islands: int = 1000) -> BaseGeometry:
    """43 corners, with each edge bent in the middle again and again, and islands along them."""
    rng = np.random.default_rng(0)
    ring = np.array([complex(*corner) for corner in _CORNERS])
    for _ in range(doublings):
        edges = np.roll(ring, -1) - ring
        bends = 1j * rng.uniform(-0.25, 0.25, len(ring)) / (1 + abs(edges))
        ring = np.column_stack([ring, ring + edges * (0.5 + bends)]).ravel()
    points = np.column_stack([ring.real, ring.imag])
    land = shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
    centres = shapely.points(rng.choice(points, islands) + rng.normal(0, 0.15, (islands, 2)))
    dots = shapely.buffer(centres, rng.uniform(0.002, 0.02, islands))
    return land.union(shapely.union_all(dots))


def counties(land: BaseGeometry, count: int = 3100) -> NDArray[np.object_]:
    """Random cells, with a vertex every 500 m or so of their borders."""
    shapely.prepare(land)
    seeds = np.random.default_rng(0).uniform(land.bounds[:2], land.bounds[2:], (3 * count, 2))
    seeds = seeds[shapely.contains_xy(land, *seeds.T)][:count]
    cells = shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=land, only_edges=True)
    borders = shapely.union(shapely.segmentize(cells, 0.005), land.boundary)
    faces = shapely.get_parts(shapely.polygonize([borders]))
    faces = faces[shapely.contains(land, shapely.point_on_surface(faces))]
    owners = shapely.STRtree(shapely.points(seeds)).nearest(shapely.point_on_surface(faces))
    order = np.argsort(owners)
    return np.asarray(
        shapely.multipolygons(faces[order], np.unique(owners[order], return_inverse=True)[1])
    )


def write_shapes(path: Path, shapes: NDArray[np.object_]) -> None:
    import pyogrio.raw

    codes = np.array([f"{number:05d}" for number in range(len(shapes))], object)
    wkb = shapely.to_wkb(shapes)
    pyogrio.raw.write(str(path), wkb, [codes], ["zone"], geometry_type="Unknown", crs=LONLAT)


def items(land: BaseGeometry, count: int = 10**6, drift: float = 1000) -> list[Json]:
    """The first `count` scenes of the year from Landsat 8 and 9, which fly eight days apart.

    Each lies some `drift` metres off its nominal place, so that no two are alike.
    """
    shapely.prepare(land)
    rng, found = np.random.default_rng(0), []
    places = [
        (path, row, *place)
        for path in range(8, 50)
        for row in range(24, 45)
        if land.intersects(_on_globe(*(place := _frame(path, row))))
    ]
    for day, satellite, (path, row, epsg, corners) in product(range(365), (8, 9), places):
        # The path to the west is flown seven days later.
        if len(found) < count and (day - 7 * path) % _CYCLE == 8 * (satellite - 8):
            time = datetime(YEAR, 1, 1, 14, tzinfo=UTC) + timedelta(day, 371 * path + 24 * row)
            drifted = corners + rng.normal(0, drift, 2)
            found.append(_item(satellite, path, row, time, epsg, drifted))
    return found


def _centre(path: int, row: float) -> tuple[float, float]:
    """Path 1 crosses the equator at 64.6 degrees west, in row 60. The ground turns meanwhile."""
    angle = (60 - row) / _ROWS * 2 * np.pi
    turned = np.arctan(-np.tan(angle) * np.cos(_INCLINATION)) + angle * _CYCLE / _PATHS
    latitude = np.arcsin(np.sin(angle) * np.sin(_INCLINATION))
    return -64.6 - (path - 1) * 360 / _PATHS + np.degrees(turned), np.degrees(latitude)


def _frame(path: int, row: int) -> tuple[int, NDArray[np.float64]]:
    """A scene's UTM zone, and its corners there."""
    epsg = 32601 + int((_centre(path, row)[0] + 180) // 6)
    project = transformer(LONLAT, f"EPSG:{epsg}").transform
    here, before = (np.array(project(*_centre(path, each))) for each in (row, row - 0.1))
    east, north = (before - here) / np.hypot(*(before - here))
    return epsg, here + _SCENE @ [(north, -east), (east, north)]


def _on_globe(epsg: int, corners: NDArray[np.float64]) -> BaseGeometry:
    return shapely.Polygon(np.transpose(transformer(f"EPSG:{epsg}", LONLAT).transform(*corners.T)))


def _item(
    satellite: int, path: int, row: int, time: datetime, epsg: int, corners: NDArray[np.float64]
) -> Json:
    name = f"LC0{satellite}_L2SP_{path:03d}{row:03d}_{time:%Y%m%d}"
    files = f"{name}_{time + timedelta(7):%Y%m%d}_02_T1"
    folder = f"http://127.0.0.1:9/simulated/{YEAR}/{path:03d}/{row:03d}/{files}"
    west, south = (corners.min(axis=0) // 30 * 30 - 15).tolist()
    width, height = (np.ptp(corners, axis=0) // 30 + 3).astype(int).tolist()
    footprint = _on_globe(epsg, corners)
    band = {"data_type": "uint16", "nodata": 0, "spatial_resolution": 30}
    reflectance = band | {"scale": 2.75e-5, "offset": -0.2}
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": [
            f"https://stac-extensions.github.io/{extension}/v1.1.0/schema.json"
            for extension in ("projection", "raster", "eo")
        ],
        "id": f"{name}_02_T1",
        "collection": "landsat-c2-l2",
        "bbox": footprint.bounds,
        "geometry": shapely.geometry.mapping(footprint),
        "properties": {
            "datetime": f"{time:%Y-%m-%dT%H:%M:%SZ}",
            "platform": f"landsat-{satellite}",
            "eo:cloud_cover": 40.0,
            "landsat:collection_category": "T1",
            "landsat:wrs_path": f"{path:03d}",
            "landsat:wrs_row": f"{row:03d}",
            "proj:epsg": epsg,
            "proj:shape": [height, width],
            "proj:transform": [30, 0, west, 0, -30, south + 30 * height],
            "cropcube:simulated": True,
        },
        "assets": {
            key: asset(
                f"{folder}/{files}_{layer}.TIF", ["data"], reflectance if "SR" in layer else band
            )
            for key, layer in _BANDS.items()
        },
        "links": [],
    }
