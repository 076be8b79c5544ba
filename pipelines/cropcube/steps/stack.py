"""Composites and cubes. Both reduce the clear observations of each period, a tile to a task."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError
from cropcube.job.periods import Period
from cropcube.job.schema import StackTable
from cropcube.reading.keys import from_keys
from cropcube.reducers import indices
from cropcube.reducers.gaps import fill_gaps
from cropcube.reducers.table import REDUCERS, Reducer
from cropcube.report.previews import save_sample
from cropcube.space.area import Area
from cropcube.space.grid import shape_of
from cropcube.space.masks import cut_into_tiles, mask_of, outline
from cropcube.space.windows import Window
from cropcube.steps.observations import Observations
from cropcube.steps.tiled import TiledOutput, TileTask
from cropcube.store.files import fingerprint
from cropcube.store.layout import Layout, Variable
from cropcube.store.tiles import TileStore
from cropcube_catalog.paths import AnyPath
from cropcube_catalog.products.profile import Band

ALGORITHM = 1  # raise it when the same inputs would give other pixels
TILE_BYTES = (
    448 * 2**20
)  # a whole tile is held until it is written, so that a failure harms nothing
MAX_TILE_BYTES = 4 * 2**30
MAX_TILES = 1_000_000

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Layer:
    """One product of a stack, and the names of its variables."""

    source: Observations
    variables: Mapping[str, str]  # by band
    count: str
    filled: str

    @property
    def bands(self) -> dict[str, Band]:
        return {band: self.source.product.bands[band] for band in self.variables}


def name_layers(sources: Sequence[tuple[Observations, Sequence[str]]]) -> list[Layer]:
    """Variables are named after their bands, with the product in front where names would clash."""
    uses = Counter(band for _, bands in sources for band in bands)
    prefixes = [source.product.name.replace("-", "_") + "_" for source, _ in sources]
    if len(set(prefixes)) < len(prefixes):
        raise InputError(
            "[cube] lists a product twice; choose its bands and platforms in one table"
        )
    layers = []
    for prefix, (source, bands) in zip(prefixes, sources, strict=True):
        own = prefix if len(sources) > 1 else ""
        variables = {band: prefix + band if uses[band] > 1 else band for band in bands}
        layers.append(Layer(source, variables, f"{own}clear_count", f"{own}filled"))
    return layers


@dataclass(frozen=True)
class StackTask(TileTask):
    piece: BaseGeometry | None
    layers: Sequence[Layer]
    settings: StackTable

    def __call__(self) -> bool:
        """Returns whether any pixel was clear."""
        arrays = self.store.layout.blank(self.tile.shape)
        wanted = None if self.piece is None else mask_of(self.piece, self.tile)
        for layer in self.layers:
            self._reduce(layer, wanted, arrays)
            if self.settings.fill_gaps:
                self._fill_gaps(layer, arrays)
        for name in self.settings.indices:
            self._index(name, arrays)
        save_sample(self, arrays)
        self.store.write(self.tile, arrays, self.fingerprint)
        return any(arrays[layer.count].any() for layer in self.layers)

    def _reduce(self, layer: Layer, wanted: NDArray[np.bool_] | None, arrays: Arrays) -> None:
        reducer = Reducer(self.settings.reducer, self.settings.percentile or 0)
        bands, periods = layer.bands, self.store.layout.periods
        groups = reducer.band_groups(bands)
        for part, period, group, stack in layer.source.stacks(self.tile, wanted, periods, groups):
            place = (period, *part.within(self.tile))
            keys, counts = reducer(stack, {band: bands[band] for band in group})
            for band, values in zip(group, keys, strict=True):
                target = arrays[layer.variables[band]][place]
                from_keys(values, bands[band], target)
            # Bands can differ in their fill; the count is that of the band seen least often.
            least, counts = arrays[layer.count][place], counts.reshape(part.shape)
            if group == groups[0]:
                least[...] = counts
            else:
                np.minimum(counts, least, out=least, casting="unsafe")

    def _fill_gaps(self, layer: Layer, arrays: Arrays) -> None:
        periods = self.store.layout.periods
        days = np.array([(p.start.toordinal() + p.end.toordinal()) / 2 for p in periods])
        flags = arrays[layer.filled].reshape(len(periods), -1)
        for name, band in layer.bands.items():
            if not band.categorical:
                values = arrays[layer.variables[name]].reshape(flags.shape)
                fill_gaps(values, band.fill, days, self.settings.fill_gaps, flags)

    def _index(self, name: str, arrays: Arrays) -> None:
        index = indices.index_named(name)
        layer = _layer_with(self.layers, index.bands, name)
        inputs = [(arrays[layer.variables[b]].ravel(), layer.bands[b]) for b in index.bands]
        target = arrays[name].ravel()
        for start in range(0, len(target), 2**15):  # floats for a few rows at a time stay in cache
            part = slice(start, start + 2**15)
            target[part] = index.stored(*(physical(values[part], band) for values, band in inputs))


def physical(values: NDArray[Any], band: Band) -> NDArray[np.float64]:
    return np.where(values == band.fill, np.nan, values * band.scale + band.offset)


def plan_stack(
    path: AnyPath,
    area: Area,
    periods: tuple[Period, ...],
    axis: str,
    layers: Sequence[Layer],
    settings: StackTable,
    tile: int | None,
) -> TiledOutput[StackTask]:
    layout = Layout(area.grid, 0, _variables(layers, settings, periods), periods, axis)
    layout = _tiled(layout, tile or default_tile(area.covered.area, layout.bytes_a_pixel))
    store = TileStore(path, layout)
    working = store.working()
    pieces = cut_into_tiles(area.covered, shape_of(area.grid), layout.tile)
    regions = {tile: outline(tile) if piece is None else piece for tile, piece in pieces.items()}
    recipe = (
        ALGORITHM,
        layout.fingerprint,
        settings.model_dump(include={*StackTable.model_fields}),
    )
    tasks = []
    parts = (layer.source.by_tile(regions) for layer in layers)
    for (window, piece), *sources in zip(pieces.items(), *parts, strict=True):
        mark = fingerprint(recipe, window, piece and piece.wkb_hex, [mark for _, mark in sources])
        own = [replace(one, source=part) for one, (part, _) in zip(layers, sources, strict=True)]
        tasks.append(StackTask(working, window, mark, piece, own, settings))
    return TiledOutput(store, tasks)


def default_tile(pixels: float, bytes_a_pixel: int) -> int:
    """Large tiles decode fewer blocks twice; a small area still needs several, to use the cores."""
    for side, least in ((2048, 4096**2), (1536, 4096**2), (1024, 2048**2), (512, 0)):
        if pixels >= least and side**2 * bytes_a_pixel <= TILE_BYTES:
            return side
    return 256


def _tiled(layout: Layout, tile: int) -> Layout:
    largest = Window(0, 0, min(tile, layout.grid.height), min(tile, layout.grid.width))
    if (size := largest.size * layout.bytes_a_pixel) > MAX_TILE_BYTES:
        raise InputError(
            f"a tile of {tile} pixels would take {size / 2**30:.0f} GiB; lower tile in [compute]"
        )
    if layout.grid.width * layout.grid.height > MAX_TILES * tile**2:
        raise InputError(f"the grid has over {MAX_TILES:,} tiles; raise tile in [compute]")
    return replace(layout, tile=tile)


def _variables(
    layers: Sequence[Layer], settings: StackTable, periods: Sequence[Period]
) -> dict[str, Variable]:
    if settings.reducer not in REDUCERS:
        raise InputError(f"unknown reducer {settings.reducer!r}; choose from {', '.join(REDUCERS)}")
    # No sensor passes over one place 16 times a day.
    counter = "uint8" if max((p.end - p.start).days for p in periods) < 16 else "uint16"
    variables = {}
    for layer in layers:
        _layer_with([layer], REDUCERS[settings.reducer].needs, settings.reducer)
        for name, band in layer.bands.items():
            attrs = {"units": band.unit, "product": layer.source.product.name}
            variable = Variable(band.dtype, band.fill, band.scale, band.offset, attrs)
            variables[layer.variables[name]] = variable
        variables[layer.count] = Variable(counter, attrs={"long_name": "clear observations"})
        if settings.fill_gaps:
            flag = {"flag_values": [0, 1], "flag_meanings": "not_filled interpolated"}
            variables[layer.filled] = Variable("uint8", attrs=flag)
    for name in settings.indices:
        index = indices.index_named(name)
        if name in variables:
            raise InputError(f"{name} is already a band of the imagery; take it out of indices")
        _layer_with(layers, index.bands, name)
        variables[name] = Variable("int16", indices.FILL, index.scale, attrs={"units": "1"})
    return variables


def _layer_with(layers: Sequence[Layer], bands: Sequence[str], user: str) -> Layer:
    for layer in layers:
        if set(bands) <= set(layer.variables):
            return layer
    raise InputError(f"{user} needs a product with the bands {' and '.join(bands)}")
