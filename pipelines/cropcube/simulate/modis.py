"""MODIS 6.1 land products of a simulated landscape, on the true sinusoidal lattice."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import product as combinations
from pathlib import Path

import numpy as np

from cropcube.simulate import covers
from cropcube.simulate.items import Json, asset, item, season_dates, write_items
from cropcube.simulate.landscape import Ground
from cropcube.simulate.modis_products import PRODUCTS, Product, View
from cropcube.simulate.noise import generator, grain
from cropcube.simulate.raster import Raster
from cropcube.simulate.region import Region
from cropcube.simulate.sky import CLOUD_REFLECTANCE, Sky, cloud_shares
from cropcube.space.grid import LONLAT, transformer
from cropcube_catalog.products import product_named

_SINUSOIDAL = (
    'PROJCS["unnamed",GEOGCS["Unknown datum based upon the custom spheroid",'
    'DATUM["Not specified (based on custom spheroid)",SPHEROID["Custom spheroid",6371007.181,0]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433,AUTHORITY["EPSG","9122"]]],'
    'PROJECTION["Sinusoidal"],PARAMETER["longitude_of_center",0],PARAMETER["false_easting",0],'
    'PARAMETER["false_northing",0],UNIT["Meter",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
)
_WEST, _NORTH = -20015109.354, 10007554.677
_TILE = 2400
_PIXEL = 1111950.519667 / _TILE
_PLATFORMS = {"MOD": "terra", "MYD": "aqua", "MCD": "terra,aqua"}
_NOISE = 0.003  # reflectance
_NOT_PRODUCED = 3  # for quality layers that have no fill value


@dataclass(frozen=True)
class _Window:
    """Rows and columns of the worldwide 463 m lattice. All are even, to suit 1 km products."""

    top: int
    bottom: int
    left: int
    right: int

    def raster(self, coarseness: int) -> Raster:
        return Raster(
            _SINUSOIDAL,
            west=_WEST + self.left * _PIXEL,
            north=_NORTH - self.top * _PIXEL,
            pixel=_PIXEL * coarseness,
            height=(self.bottom - self.top) // coarseness,
            width=(self.right - self.left) // coarseness,
        )

    def within(self, outer: "_Window", coarseness: int) -> tuple[slice, slice]:
        top, bottom = ((row - outer.top) // coarseness for row in (self.top, self.bottom))
        left, right = ((column - outer.left) // coarseness for column in (self.left, self.right))
        return slice(top, bottom), slice(left, right)


def simulate_modis(
    folder: Path,
    regions: Sequence[Region],
    years: Sequence[int],
    *,
    products: Sequence[str] = ("09A1", "13A1", "11A2", "15A2H"),
    season: tuple[str, str] = ("04-01", "10-31"),
    size: int | None = None,
    cloud: float = 0.15,
    seed: int = 0,
    lean: bool = False,
) -> Path:
    """Write a MODIS archive and return the path of its ItemCollection.

    There is one item for each product, period and MODIS tile. It is cut down to the regions in
    that tile, with fill between them.

    Args:
        season: Periods that start on or between these two days (MM-DD) are written.
        size: The side of the square around each region's centre, in 463 m pixels, rounded up
            to an even number. With None it is just enough to cover the region.
        cloud: The mean share of pixels flagged as cloud, next to cloud or shadow.
        seed: Chooses the clouds and noise. `Region.seed` chooses the landscape.
        lean: Writes only the layers that cropcube reads.
    """
    if unknown := sorted(set(products) - set(PRODUCTS)):
        raise ValueError(f"Cannot simulate {', '.join(unknown)}; choose from {', '.join(PRODUCTS)}")
    if size is not None and size < 1:
        raise ValueError(f"size must be at least one pixel, not {size}")
    tiles: dict[tuple[int, int], dict[Region, _Window]] = defaultdict(dict)
    for region in regions:
        for tile, part in _split(_window(region, size)):
            tiles[tile][region] = part
    items: list[Json] = []
    for (tile, parts), year, name in combinations(tiles.items(), years, products):
        product = _lean(name) if lean else PRODUCTS[name]
        starts = _periods(product, year, season)
        items += _write_series(folder, name, product, tile, parts, starts, cloud, seed)
    return write_items(folder, items)


def _lean(name: str) -> Product:
    profile, product = product_named(f"modis-{name}"), PRODUCTS[name]
    keys = {profile.asset_keys(layer, "")[0] for layer in profile.layers(profile.default_bands)}
    return replace(product, layers={key: at for key, at in product.layers.items() if key in keys})


def _window(region: Region, size: int | None) -> _Window:
    if size is None:
        west, south, east, north = region.coverage(_SINUSOIDAL).bounds
        return _Window(
            top=2 * math.floor((_NORTH - north) / _PIXEL / 2),
            bottom=2 * math.ceil((_NORTH - south) / _PIXEL / 2),
            left=2 * math.floor((west - _WEST) / _PIXEL / 2),
            right=2 * math.ceil((east - _WEST) / _PIXEL / 2),
        )
    x, y = transformer(LONLAT, _SINUSOIDAL).transform(region.lon, region.lat)
    side = size + size % 2
    top, left = (2 * round((m / _PIXEL - side / 2) / 2) for m in (_NORTH - y, x - _WEST))
    return _Window(top, top + side, left, left + side)


def _split(window: _Window) -> Iterator[tuple[tuple[int, int], _Window]]:
    """The parts of a window by MODIS tile, (h, v)."""
    for v in range(window.top // _TILE, (window.bottom - 1) // _TILE + 1):
        for h in range(window.left // _TILE, (window.right - 1) // _TILE + 1):
            top, bottom = max(window.top, v * _TILE), min(window.bottom, (v + 1) * _TILE)
            left, right = max(window.left, h * _TILE), min(window.right, (h + 1) * _TILE)
            yield (h, v), _Window(top, bottom, left, right)


def _periods(product: Product, year: int, season: tuple[str, str]) -> list[date]:
    first, last = season_dates(year, season)
    starts = (date(year, 1, 1) + timedelta(days) for days in range(0, 365, product.days))
    return [start for start in starts if first <= start <= last]


def _write_series(
    folder: Path,
    name: str,
    product: Product,
    tile: tuple[int, int],
    parts: dict[Region, _Window],
    starts: list[date],
    cloud: float,
    seed: int,
) -> Iterator[Json]:
    if not starts:
        return
    year, windows = starts[0].year, parts.values()
    whole = _Window(
        top=min(window.top for window in windows),
        bottom=max(window.bottom for window in windows),
        left=min(window.left for window in windows),
        right=max(window.right for window in windows),
    )
    raster = whole.raster(product.coarseness)
    rasters = {region: part.raster(product.coarseness) for region, part in parts.items()}
    grounds = {region: Ground.survey(region, year, rasters[region], 3) for region in parts}
    shares = cloud_shares(generator(seed, name, year), len(starts), cloud)
    for start, share in zip(starts, shares, strict=True):
        layers = {
            key: np.full(raster.shape, _NOT_PRODUCED if at.fill is None else at.fill, at.dtype)
            for key, at in product.layers.items()
        }
        for region, part in parts.items():
            rng = generator(seed, name, tile, start, region.name)
            day = start.timetuple().tm_yday + product.days / 2 - region.season_shift
            view = _view(rng, grounds[region], Sky.draw(rng, rasters[region], share), day)
            measured = product.measure(view)
            for key, layer in product.layers.items():
                stored = np.rint(measured[key] / layer.scale) if layer.scale else measured[key]
                layers[key][part.within(whole, product.coarseness)] = stored
        entry = _item(name, product, tile, start, raster)
        for key, pixels in layers.items():
            path = folder / entry["assets"][key]["href"]
            raster.write(path, pixels, nodata=product.layers[key].fill, block=512)
        yield entry


def _view(rng: np.random.Generator, ground: Ground, sky: Sky, day: float) -> View:
    light = sky.light * ground.texture
    height, width = light.shape
    reflectance = {
        band: ground.paint(values) * light
        + sky.opacity * np.float32(CLOUD_REFLECTANCE[band])
        + grain(rng, (height, width)) * np.float32(_NOISE)
        for band, values in zip(covers.BANDS, covers.spectra(day), strict=True)
    }
    warmth = 0.5 + 0.5 * math.cos(2 * math.pi * (day - 200) / 365) + rng.normal(0, 0.04)
    return View(reflectance, sky, ground.water, warmth)


def _item(name: str, product: Product, tile: tuple[int, int], start: date, raster: Raster) -> Json:
    h, v = tile
    short_name, end = product.prefix + name, start + timedelta(product.days - 1)
    item_id = f"{short_name}.A{start:%Y%j}.h{h:02d}v{v:02d}.061.{end + timedelta(2):%Y%j}034638"
    assets = {
        # As on Planetary Computer, the items do not tell the fill values.
        key: asset(
            f"{short_name}/{h:02d}/{v:02d}/{start:%Y%j}/{item_id}_{key}.tif",
            ["data"],
            {"data_type": layer.dtype, "spatial_resolution": 500 * product.coarseness}
            | ({"scale": layer.scale} if layer.scale else {}),
        )
        for key, layer in product.layers.items()
    }
    properties = {
        "datetime": None,
        "start_datetime": f"{start}T00:00:00Z",
        "end_datetime": f"{end}T23:59:59Z",
        "platform": _PLATFORMS[product.prefix],
        "instruments": ["modis"],
        "modis:horizontal-tile": h,
        "modis:vertical-tile": v,
        "modis:tile-id": f"51{h:03d}{v:03d}",
        "proj:epsg": None,
        "proj:wkt2": _SINUSOIDAL,
    }
    return item(item_id, f"modis-{name}-061", raster, raster.outline, properties, assets)
