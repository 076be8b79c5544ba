"""What grows where: a function of ground position and year that every sensor looks at."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cropcube.simulate import covers
from cropcube.simulate.noise import Coordinates, Floats, draw, relief
from cropcube.simulate.raster import Raster
from cropcube.simulate.region import Region
from cropcube.space.grid import transformer

Kinds = NDArray[np.uint16]
Integers = NDArray[np.intp]

_ROAD_SPACING, _ROAD_WIDTH = 1600, 26  # metres
_PATCH = 256  # pixels worked on at a time
_CONTROL_POINTS = 9  # along a patch's side; between them the projection is as good as linear


def kinds_at(region: Region, year: int, x: Coordinates, y: Coordinates) -> Kinds:
    """The kind of land at points given in the region's own UTM zone.

    The ground is ruled into square sections. Each is cut into a west and an east part, and
    each part into one, two or three fields.
    """
    side, seed = 2 * region.field_size, region.seed
    column, row = np.floor(x / side), np.floor(y / side)
    east, north = x / side - column, y / side - row
    columns = np.arange(int(column.min()), int(column.max()) + 1)[None, :, None]
    rows = np.arange(int(row.min()), int(row.max()) + 1)[:, None, None]
    section = ((row - rows.min()) * columns.size + column - columns.min()).astype(np.intp)

    parts = np.arange(2)
    divide = 0.3 + 0.4 * draw("divide", seed, rows, columns)
    first_cut = 0.25 + 0.4 * draw("first cut", seed, rows, columns, parts)
    second_cut = first_cut + 0.2 + 0.5 * draw("second cut", seed, rows, columns, parts)
    second_cut[second_cut > 0.88] = 1
    first_cut[(first_cut > 0.6) & (second_cut == 1)] = 1
    part = 2 * section + (east > divide.take(section))
    field = 3 * part + (north > first_cut.take(part)) + (north > second_cut.take(part))
    kinds: Kinds = _fields(region, year, rows, columns).take(field)

    # Rivers follow one contour of the terrain, with woods on their banks and on the hills.
    terrain = relief("terrain", seed, (x + y / 2) / 7000, (y - x / 2) / 7000)
    terrain += 0.11 * relief("bends", seed, x / 800, y / 800)
    wild = covers.TRAITS // 2 + covers.TRAITS // 16
    kinds[(np.abs(terrain + 0.3) < 0.028) | (terrain > 0.78)] = (
        covers.first_kind(covers.FOREST) + wild
    )
    spacing = side * max(1, round(_ROAD_SPACING / side))
    for along in (x, y):
        on_road = along - np.floor(along / spacing) * spacing < _ROAD_WIDTH
        kinds[on_road] = covers.first_kind(covers.ROAD) + wild
    kinds[(np.abs(terrain + 0.3) < 0.007) | (terrain < -0.86)] = (
        covers.first_kind(covers.WATER) + wild
    )
    return kinds


def _fields(region: Region, year: int, rows: Integers, columns: Integers) -> Kinds:
    """The kinds of the six possible fields of each section, shaped (rows, columns, 6)."""
    field = (region.seed, rows, columns, np.arange(6))
    use, choice = draw("use", *field), draw("choice", *field, year)
    corn_turn = (draw("rotation", *field) < 0.5) == (year % 2 == 0)
    rules = (
        (draw("town", *field[:3]) < 0.02, covers.TOWN),
        (use < 0.10, covers.GRASS),
        (use < 0.13, covers.FOREST),
        (use < 0.15, covers.RICE),
        (choice < 0.09, covers.WHEAT),
        (corn_turn ^ (choice > 0.86), covers.CORN),
    )
    cover = np.select(
        [applies for applies, _ in rules],
        [covers.first_kind(cover) for _, cover in rules],
        covers.first_kind(covers.SOYBEAN),
    )
    # Weather is shared by a district, which gives each district good and bad years.
    x, y = (2 * region.field_size * index / 40_000 for index in (columns, rows))
    weather = 0.5 + 0.49 * relief(f"weather {year}", region.seed, x, y)
    vigour = 0.6 * draw("vigour", *field, year) + 0.4 * weather
    if region.drought:
        water = 0.5 + 0.5 * relief("light soil", region.seed, 9 * x, 9 * y)
        vigour = np.where(water < region.drought * (1 - weather), 0.2 * vigour, vigour)
    traits = covers.pack_traits(
        sowing=draw("sowing", *field, year),
        vigour=vigour,
        variety=draw("variety", *field, year),
        soil=draw("soil", *field),
    )
    kinds: Kinds = (cover + traits).astype(np.uint16)
    return kinds


def sample_points(
    region: Region, raster: Raster, per_side: int
) -> Iterator[tuple[tuple[slice, slice], Coordinates, Coordinates]]:
    """Patch by patch: the window, and x and y of evenly spread points inside its pixels.

    x and y are in the region's own UTM zone, shaped (per_side**2, height, width).
    """
    to_ground = transformer(raster.crs, region.zones[0]).transform
    control = np.linspace(0, _PATCH, _CONTROL_POINTS)
    points = (np.arange(per_side)[:, None] + 0.5) / per_side + np.arange(_PATCH)
    weights = np.maximum(0, 1 - np.abs(points[..., None] - control) / control[1])
    for top in range(0, raster.height, _PATCH):
        for left in range(0, raster.width, _PATCH):
            height, width = min(_PATCH, raster.height - top), min(_PATCH, raster.width - left)
            eastings = raster.west + (left + control) * raster.pixel
            northings = raster.north - (top + control) * raster.pixel
            down, across = weights[:, None, :height], weights[None, :, :width].swapaxes(2, 3)
            x, y = (
                (down @ exact @ across).reshape(-1, height, width)
                for exact in to_ground(*np.meshgrid(eastings, northings))
            )
            yield (slice(top, top + height), slice(left, left + width)), x, y


@dataclass(frozen=True)
class Ground:
    """A year's landscape on one raster, ready to be painted for any date."""

    index: NDArray[np.int32]  # a pure pixel's kind, or KINDS plus its column in `mixtures`
    mixtures: Kinds  # (points, mixed pixels)
    texture: Floats  # brightness within fields, around 1
    water: NDArray[np.bool_]

    @classmethod
    def survey(cls, region: Region, year: int, raster: Raster, per_side: int) -> Self:
        index = np.empty(raster.shape, np.int32)
        texture = np.empty(raster.shape, np.float32)
        water = np.empty(raster.shape, np.bool_)
        mixtures, used = [], covers.KINDS
        for window, x, y in sample_points(region, raster, per_side):
            kinds = kinds_at(region, year, x, y)
            mixed = (kinds != kinds[0]).any(axis=0)
            mixtures.append(kinds[:, mixed])
            index[window] = kinds[0]
            index[window][mixed] = used + np.arange(mixed.sum())
            used += int(mixed.sum())
            water[window] = (covers.CDL_CODES[kinds] == covers.WATER.code).all(axis=0)
            x, y = x.mean(axis=0), y.mean(axis=0)
            texture[window] = (
                1
                + 0.06 * relief("swales", region.seed, (x + y) / 370, (x - y) / 370)
                + 0.04 * relief("patches", region.seed, x / 70, y / 70)
            )
        return cls(index, np.ascontiguousarray(np.hstack(mixtures)), texture, water)

    def paint(self, values: Floats) -> Floats:
        """A picture from one value for each kind. A mixed pixel gets the mean of its parts."""
        mixed = np.zeros(self.mixtures.shape[1], np.float32)
        for kinds in self.mixtures:
            mixed += values.take(kinds)
        return np.concatenate([values, mixed / len(self.mixtures)])[self.index]
