"""Zone histograms of a MODIS tile by other means. They share one tuned reader, and differ in how
they count: `python -m benchmarks.peers.zonal_recipes RECIPE ITEMS ZONES OUTPUT.npz STEPS`."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import rasterio
import rasterio.features
import rasterio.mask
import shapely
from affine import Affine

SIDE, BINS, DAYS, PROCESSES = 2400, 32, range(97, 298, 8), 2
MISSING = -32768
_VISIBLE, _INFRARED = (-0.01, 0.47), (-0.01, 0.79)
_STATE, _RELIABILITY = "sur_refl_state_500m", "500m_16_days_pixel_reliability"
# The product, asset, quality asset, valid stored values, scale and range of each band.
BANDS = [
    *(
        ("MOD09A1", f"sur_refl_b0{n}", _STATE, (-100, 16000), 1e-4, ends)
        for n, ends in enumerate([_VISIBLE, _INFRARED, _VISIBLE, _VISIBLE, *[_INFRARED] * 3], 1)
    ),
    ("MOD13A1", "500m_16_days_NDVI", _RELIABILITY, (-2000, 10000), 1e-4, (-0.2, 1)),
    ("MOD13A1", "500m_16_days_EVI", _RELIABILITY, (-2000, 10000), 1e-4, (-0.2, 1)),
    ("MYD11A2", "LST_Day_1km", "QC_Day", (7500, 32767), 0.02, (260, 340)),
    ("MYD11A2", "LST_Night_1km", "QC_Night", (7500, 32767), 0.02, (245, 309)),
    ("MCD15A2H", "Lai_500m", "FparLai_QC", (0, 100), 0.1, (0, 8)),
    ("MCD15A2H", "Fpar_500m", "FparLai_QC", (0, 100), 0.01, (0, 1)),
]
CLEAR = {
    "MOD09A1": lambda qa: ((flags := qa & 0b1011000000111) == 0) | (flags == 3),
    "MOD13A1": lambda qa: (qa == 0) | (qa == 1),
    "MYD11A2": lambda qa: qa & 2 == 0,
    "MCD15A2H": lambda qa: (((cloud := qa & 0b11000) == 0) | (cloud == 0b11000)) & (qa < 128),
}

File = tuple[str, int, str]  # product, day and asset
Counter = Callable[[np.ndarray], np.ndarray]  # from (band, y, x) to (zone, band, bin)


def _paths(catalog: Path) -> dict[File, Path]:
    return {
        (item["id"].split(".")[0], int(item["id"].split(".")[1][5:]), key): catalog.parent
        / a["href"]
        for item in json.loads(catalog.read_text())["features"]
        for key, a in item["assets"].items()
    }


def _layers(read: Callable[[File], np.ndarray], day: int, held: dict) -> list[np.ndarray]:
    """A step's 13 masked bands as stored integers. `held` keeps what later steps need."""

    def masked(band: tuple, day: int) -> np.ndarray:
        product, key, quality, (low, high), *_ = band
        if (day, quality) not in held:
            held[day, quality] = CLEAR[product](read((product, day, quality)))
        if (day, key) not in held:
            values = read((product, day, key)).astype(np.int16, copy=False)
            values[~held[day, quality] | (values < low) | (values > high)] = MISSING
            held[day, key] = values
        return held[day, key]

    def between(band: tuple, day: int) -> np.ndarray:
        before, after = masked(band, day - 8), masked(band, day + 8)
        mean = (before + after + 1) >> 1
        mean[(before == MISSING) | (after == MISSING)] = MISSING
        return mean

    slow = (day - 1) % 16
    layers = [(between if b[0] == "MOD13A1" and slow else masked)(b, day) for b in BANDS]
    for key in [key for key in held if key[0] < day or "16_days" not in key[1]]:
        del held[key]
    return layers


def steps(catalog: Path, days: range) -> Iterator[np.ndarray]:
    """Each step as (band, y, x). Every file is read once, and whole."""
    paths, held = _paths(catalog), {}

    def read(file: File) -> np.ndarray:
        with rasterio.open(paths[file]) as source:
            return source.read(1)

    for day in days:
        layers = _layers(read, day, held)
        side = len(layers[0])
        yield np.stack([v if len(v) == side else v.repeat(2, 0).repeat(2, 1) for v in layers])


def file_loop(catalog: Path, zones: list, days: range) -> np.ndarray:
    """The everyday way: clip every file to every zone. Files stay open and their blocks cached.

    Temperatures are counted in their own 1 km pixels, which is less work.
    """
    paths, edges, found = _paths(catalog), [_edges(band) for band in BANDS], []
    opened = cache(lambda file: rasterio.open(paths[file]))

    def clip(zone: shapely.Geometry, file: File) -> np.ndarray:
        return rasterio.mask.mask(opened(file), [zone], crop=True)[0].ravel()

    with rasterio.Env(GDAL_CACHEMAX=2**30):
        for zone in zones:
            read, held = partial(clip, zone), {}
            found.append([_histograms(_layers(read, day, held), edges) for day in days])
    return np.array(found).swapaxes(1, 2)


def _edges(band: tuple) -> np.ndarray:
    return np.linspace(*band[5], BINS + 1)


def _bin_tables() -> list[np.ndarray]:
    """The bin of every stored value, or BINS: a look-up is far faster than a search."""
    tables = []
    for band in BANDS:
        values, edges = np.arange(2**16).astype(np.int16) * band[4], _edges(band)
        table = np.searchsorted(edges[1:-1], values, side="right").astype(np.uint8)
        table[(values < edges[0]) | (values > edges[-1])] = BINS
        tables.append(table)
    return tables


def _burnt(zones: list, at: Affine, side: int) -> np.ndarray:
    numbered = [(zone, number) for number, zone in enumerate(zones)]
    return rasterio.features.rasterize(numbered, (side, side), -1, transform=at, dtype="int32")


def clip_loop(zones: list, at: Affine, side: int) -> Counter:
    """Clip each step's 13 bands, already in memory, to each zone, and call numpy.histogram."""
    edges = [_edges(band) for band in BANDS]

    def count(layers: np.ndarray) -> np.ndarray:
        profile = {"count": len(layers), "height": side, "width": side, "nodata": MISSING}
        with rasterio.open("", "w+", driver="MEM", dtype="int16", transform=at, **profile) as step:
            step.write(layers)
            clips = (rasterio.mask.mask(step, [zone], crop=True)[0] for zone in zones)
            return np.array([_histograms(clip.reshape(len(clip), -1), edges) for clip in clips])

    return count


def tuned_loop(zones: list, at: Affine, side: int) -> Counter:
    """The same, with each zone's pixels found once for all steps."""
    burnt, edges = _burnt(zones, at, side).ravel(), [_edges(band) for band in BANDS]
    order = np.argsort(burnt, kind="stable")
    pixels = np.split(order, np.searchsorted(burnt[order], np.arange(len(zones))))[1:]

    def count(layers: np.ndarray) -> np.ndarray:
        flat = layers.reshape(len(layers), -1)
        return np.array([_histograms(flat.take(own, axis=1), edges) for own in pixels])

    return count


def _histograms(values: np.ndarray, edges: list[np.ndarray]) -> list[np.ndarray]:
    pairs = zip(values, BANDS, edges, strict=True)
    return [np.histogram(own * band[4], ends)[0] for own, band, ends in pairs]


def flox_groupby(zones: list, at: Affine, side: int) -> Counter:
    """Zone and bin are joined into one label beforehand, which is flox's fastest path."""
    import pandas as pd
    from flox import groupby_reduce

    tables, base = _bin_tables(), (_burnt(zones, at, side).ravel().astype(np.intp) + 1) * (BINS + 1)
    groups, ones = pd.RangeIndex((len(zones) + 1) * (BINS + 1)), np.ones(base.shape, np.int8)

    def count(layers: np.ndarray) -> np.ndarray:
        found = []
        for table, layer in zip(tables, layers, strict=True):
            labels = base + table.take(layer.ravel().view(np.uint16))
            sums, _ = groupby_reduce(
                ones, labels, func="sum", expected_groups=groups, engine="numba"
            )
            found.append(sums.reshape(-1, BINS + 1)[1:, :BINS])
        return np.stack(found, axis=1)

    return count


def exactextract_frac(zones: list, at: Affine, side: int) -> Counter:
    """Binned rasters, 13 to a call. It weights pixels by coverage, so its counts differ."""
    from exactextract import exact_extract
    from exactextract.raster import NumPyRasterSource

    tables, (west, north), (east, south) = _bin_tables(), at @ (0, 0), at @ (side, side)
    features = [{"type": "Feature", "geometry": shapely.geometry.mapping(z)} for z in zones]

    def count(layers: np.ndarray) -> np.ndarray:
        rasters = [
            NumPyRasterSource(
                table.take(layer.view(np.uint16)), west, south, east, north, name=str(n)
            )
            for n, (table, layer) in enumerate(zip(tables, layers, strict=True))
        ]
        counts = np.zeros((len(zones), len(layers), BINS + 1))
        found = exact_extract(rasters, features, ["unique", "frac", "count"])
        for own, feature in zip(counts, found, strict=True):
            stats = feature["properties"]
            for n, row in enumerate(own):
                row[stats[f"{n}_unique"]] = stats[f"{n}_frac"] * stats[f"{n}_count"]
        return counts[..., :BINS].round()

    return count


def cropcube_loop(zones: list, at: Affine, side: int) -> Counter:
    """cropcube's counting alone, on the same arrays as the others."""
    from cropcube.histograms.bins import Bins, zone_runs
    from cropcube_catalog.products.profile import Band

    runs = zone_runs(_burnt(zones, at, side) + 1)
    # An int16's bits are a key with an offset, where 0 is missing, once the sign bit is flipped.
    stored = [Band(assets=("",), dtype="int16", scale=band[4], fill=MISSING) for band in BANDS]
    bins = [Bins(own, *band[5], BINS) for own, band in zip(stored, BANDS, strict=True)]

    def count(layers: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(zones), len(layers), BINS + 2), np.uint32)
        for n, layer in enumerate(layers):
            bins[n].add(layer.ravel().view(np.uint16) ^ 0x8000, runs, counts[:, n])
        return counts[..., :BINS]

    return count


RECIPES = {
    recipe.__name__: recipe
    for recipe in (clip_loop, tuned_loop, flox_groupby, exactextract_frac, cropcube_loop)
}


def _share(recipe: str, catalog: Path, outlines: Path, days: range) -> tuple[np.ndarray, float]:
    """Counts as (zone, band, step, bin), and the CPU seconds spent on all but reading."""
    zones = [
        shapely.geometry.shape(f["geometry"]) for f in json.loads(outlines.read_text())["features"]
    ]
    scene = json.loads(catalog.read_text())["features"][0]["properties"]
    at, side = Affine(*scene["proj:transform"]), scene["proj:shape"][0]
    if recipe == "file_loop":
        return file_loop(catalog, zones, days), float("nan")
    seconds, found = -time.process_time(), []
    count = RECIPES[recipe](zones, at, side)
    seconds += time.process_time()
    for layers in steps(catalog, days):
        seconds -= time.process_time()
        found.append(count(layers).astype(np.uint32))
        seconds += time.process_time()
    return np.stack(found, axis=2), seconds


def write(recipe: str, catalog: str, outlines: str, output: str, steps: int | str) -> None:
    days, count = DAYS[: int(steps)], partial(_share, recipe, Path(catalog), Path(outlines))
    each = -(-len(days) // PROCESSES)
    shares = [days[first : first + each] for first in range(0, len(days), each)]
    with ProcessPoolExecutor(PROCESSES) as pool:
        counts, seconds = zip(*pool.map(count, shares), strict=True)
    np.savez(output, counts=np.concatenate(counts, axis=2), seconds=sum(seconds))


if __name__ == "__main__":
    write(*sys.argv[1:])
