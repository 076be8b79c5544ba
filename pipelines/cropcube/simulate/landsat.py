"""Landsat 8 and 9 Collection 2 Level-2 scenes of a simulated landscape."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import rotate
from shapely.geometry.base import BaseGeometry

from cropcube.simulate import covers
from cropcube.simulate.items import Json, asset, item, season_dates, write_items
from cropcube.simulate.landscape import Ground
from cropcube.simulate.noise import generator, grain
from cropcube.simulate.raster import Raster
from cropcube.simulate.region import PIXEL, Region
from cropcube.simulate.sky import CLOUD_REFLECTANCE, Mask, Sky, cloud_shares

_SCALE, _OFFSET = 2.75e-5, -0.2
# Band: asset key and OLI band number.
_BANDS = {
    "blue": ("blue", 2),
    "green": ("green", 3),
    "red": ("red", 4),
    "nir": ("nir08", 5),
    "swir1": ("swir16", 6),
    "swir2": ("swir22", 7),
}
_FILL, _LAND, _WATER, _DILATED, _CLOUD, _SHADOW = 1, 21824, 21952, 21762, 22280, 23888
_NOISE, _ROW_BIAS = 0.003, 0.0008  # reflectance
_TILT = 12  # degrees between the ground track and grid north
_OVERLAP = 0.17  # of a row, shared with the next
_MARGIN = 16  # pixels by which a scene's extent may wander
_THREADS = 4  # at most, since each holds a pass in memory


@dataclass(frozen=True)
class _Pass:
    region: Region
    start: datetime
    satellite: int
    path: int
    cloud: float
    seed: int


@dataclass(frozen=True)
class _Scene:
    """One row of a pass."""

    row: int
    time: datetime
    window: tuple[slice, slice]
    raster: Raster
    footprint: BaseGeometry
    outside: Mask


def simulate_landsat(
    folder: Path,
    regions: Sequence[Region],
    years: Sequence[int],
    *,
    passes: int = 14,
    season: tuple[str, str] = ("04-01", "10-31"),
    cloud: float = 0.3,
    zones: int = 2,
    rows: int = 2,
    block: int = 256,
    seed: int = 0,
) -> Path:
    """Write a Landsat archive and return the path of its ItemCollection.

    Scenes are cut down to the regions. Landsat 8 and 9 take turns, whatever the year.

    Args:
        passes: For each region and year, in the middles of equal parts of the season.
        season: The first and last day, as MM-DD.
        cloud: The mean share of pixels flagged as cloud, dilated cloud or shadow.
        zones: With 2, passes alternate between the region's UTM zone and the nearest other.
        rows: How many overlapping WRS rows each pass is cut into.
        block: The side of the files' internal tiles.
        seed: Chooses the clouds and noise. `Region.seed` chooses the landscape.
    """
    if zones not in (1, 2) or rows < 1:
        raise ValueError(f"zones must be 1 or 2 and rows at least 1, not {zones} and {rows}")
    items: list[Json] = []
    with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
        for region, paths in zip(regions, _paths(regions), strict=True):
            for year in years:
                schedule = _schedule(region, year, paths[:zones], passes, season, cloud, seed)
                for zone, crs in enumerate(region.zones[:zones]):
                    raster = Raster.around(region.coverage(crs), crs, 1 + _MARGIN)
                    ground = Ground.survey(region, year, raster, per_side=2)
                    write = partial(_write_pass, folder, raster, ground, rows, block)
                    for written in pool.map(write, schedule[zone::zones]):
                        items += written
    return write_items(folder, sorted(items, key=lambda item: item["properties"]["datetime"]))


def _paths(regions: Sequence[Region]) -> list[tuple[int, int]]:
    """Two WRS paths for each region: about the real ones, but never shared, so that ids differ."""
    free, chosen = list(range(1, 233, 2)), []
    if len(regions) > len(free):
        raise ValueError(f"One archive holds at most {len(free)} regions")
    for region in regions:
        real = (-64.6 - region.lon + 0.27 * region.lat) % 360 / 360 * 233 + 1
        path = free.pop(int(np.abs(np.array(free) - real).argmin()))
        chosen.append((path, path + 1))
    return chosen


def _schedule(
    region: Region,
    year: int,
    paths: Sequence[int],
    passes: int,
    season: tuple[str, str],
    cloud: float,
    seed: int,
) -> list[_Pass]:
    first, last = season_dates(year, season)
    days = (last - first).days + 1
    if not 1 <= passes <= days:
        raise ValueError(f"A season of {days} days holds 1 to {days} passes, not {passes}")
    # Half past ten in local solar time, as a time of day in UTC.
    overpass = timedelta(seconds=round((10.5 - region.lon / 15) % 24 * 3600))
    start = datetime.combine(first, time(), UTC) + overpass
    shares = cloud_shares(generator(seed, region.name, year), passes, cloud)
    return [
        _Pass(
            region,
            start=start + timedelta(days=int((n + 0.5) * days / passes)),
            satellite=8 + n // len(paths) % 2,
            path=paths[n % len(paths)],
            cloud=share,
            seed=seed,
        )
        for n, share in enumerate(shares)
    ]


def _cut(rng: np.random.Generator, flight: _Pass, raster: Raster, rows: int) -> list[_Scene]:
    """Cut the tilted swath that covers the region into overlapping rows, north to south."""
    centre = raster.outline.centroid
    upright = rotate(flight.region.coverage(raster.crs), _TILT, centre)
    west, south, east, north = upright.bounds
    length = (north - south) / (rows - (rows - 1) * _OVERLAP)
    first_row = max(1, round(60 - flight.region.lat / 1.44) - rows // 2)
    scenes = []
    for n in range(rows):
        top = north - n * length * (1 - _OVERLAP)
        frame = rotate(shapely.box(west, top - length, east, top), -_TILT, centre)
        left, bottom, right, upper = frame.bounds
        trim = [int(pixels) for pixels in rng.integers(_MARGIN, size=4)]
        window = (
            slice(
                max(trim[0], math.floor((raster.north - upper) / PIXEL)),
                min(raster.height - trim[1], math.ceil((raster.north - bottom) / PIXEL)),
            ),
            slice(
                max(trim[2], math.floor((left - raster.west) / PIXEL)),
                min(raster.width - trim[3], math.ceil((right - raster.west) / PIXEL)),
            ),
        )
        part = raster.window(*window)
        footprint = frame.intersection(part.outline)
        taken = flight.start + timedelta(seconds=24 * n)
        scenes.append(_Scene(first_row + n, taken, window, part, footprint, part.outside(frame)))
    return scenes


def _write_pass(
    folder: Path, raster: Raster, ground: Ground, rows: int, block: int, flight: _Pass
) -> list[Json]:
    rng = generator(flight.seed, flight.region.name, flight.start)
    scenes = _cut(rng, flight, raster, rows)
    sky = Sky.draw(rng, raster, flight.cloud)

    def write(scene: _Scene, layer: str, pixels: NDArray[np.uint16], nodata: int | None) -> None:
        path = folder / _href(flight, scene, layer)
        scene.raster.write(
            path, pixels, nodata=nodata, block=block, predictor=True, pixel_is_point=True
        )

    qa = np.full(raster.shape, _LAND, np.uint16)
    qa[ground.water] = _WATER
    qa[sky.fringe] = _DILATED
    qa[sky.shadow] = _SHADOW
    qa[sky.cloud] = _CLOUD
    for scene in scenes:
        write(scene, "QA_PIXEL", np.where(scene.outside, np.uint16(_FILL), qa[scene.window]), None)

    day = flight.start.timetuple().tm_yday - flight.region.season_shift
    spectra = dict(zip(covers.BANDS, covers.spectra(day), strict=True))
    light = sky.light * ground.texture
    for band, (_, number) in _BANDS.items():
        # Atmospheric correction leaves an error of a few percent that differs from pass to pass.
        signal = ground.paint(spectra[band] * np.float32(rng.normal(1, 0.025) / _SCALE))
        signal *= light
        signal += sky.opacity * (CLOUD_REFLECTANCE[band] / _SCALE)
        signal += grain(rng, raster.shape) * (_NOISE / _SCALE)
        for n, scene in enumerate(scenes):
            # Rows are corrected one by one, so they disagree slightly where they overlap.
            bias = _ROW_BIAS * (n % 2 - 0.5) * (rows > 1)
            stored = (signal[scene.window] + (bias - _OFFSET) / _SCALE).astype(np.uint16)
            stored[scene.outside] = 0
            write(scene, f"SR_B{number}", stored, 0)

    return [
        _item(flight, scene, 100 * float(sky.cloud[scene.window].mean(where=~scene.outside)))
        for scene in scenes
    ]


def _name(flight: _Pass, scene: _Scene) -> str:
    return f"LC{flight.satellite:02d}_L2SP_{flight.path:03d}{scene.row:03d}_{scene.time:%Y%m%d}"


def _href(flight: _Pass, scene: _Scene, layer: str) -> str:
    product = f"{_name(flight, scene)}_{scene.time + timedelta(days=7):%Y%m%d}_02_T1"
    return f"{product}/{product}_{layer}.TIF"


def _item(flight: _Pass, scene: _Scene, cloud_cover: float) -> Json:
    stored = {"data_type": "uint16", "spatial_resolution": 30}
    reflectance = {**stored, "nodata": 0, "scale": _SCALE, "offset": _OFFSET}
    assets = {
        key: asset(_href(flight, scene, f"SR_B{number}"), ["data", "reflectance"], reflectance)
        | {"eo:bands": [{"name": f"OLI_B{number}", "common_name": key}]}
        for key, number in _BANDS.values()
    }
    assets["qa_pixel"] = asset(
        _href(flight, scene, "QA_PIXEL"),
        ["cloud", "cloud-shadow", "snow-ice", "water-mask"],
        {**stored, "nodata": _FILL, "unit": "bit index"},
    )
    properties = {
        "datetime": f"{scene.time:%Y-%m-%dT%H:%M:%S.%fZ}",
        "platform": f"landsat-{flight.satellite}",
        "instruments": ["oli", "tirs"],
        "gsd": 30,
        "eo:cloud_cover": round(cloud_cover, 2),
        "landsat:cloud_cover_land": round(cloud_cover, 2),
        "landsat:collection_category": "T1",
        "landsat:collection_number": "02",
        "landsat:correction": "L2SP",
        "landsat:wrs_type": "2",
        "landsat:wrs_path": f"{flight.path:03d}",
        "landsat:wrs_row": f"{scene.row:03d}",
        "proj:epsg": int(scene.raster.crs.removeprefix("EPSG:")),
    }
    item_id = f"{_name(flight, scene)}_02_T1"
    return item(item_id, "landsat-c2-l2", scene.raster, scene.footprint, properties, assets)
