"""A map's classes as polygons with their true ground area, in GeoPackage or GeoParquet."""

import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cropcube.areas.class_map import ClassMap
from cropcube.areas.tracing import Corners, corners_of, polygons_from
from cropcube.errors import InputError
from cropcube.space import grid as grids
from cropcube.space.ground import Ground
from cropcube.space.windows import Window
from cropcube_catalog.paths import AnyPath, staged

SUFFIXES = (".gpkg", ".parquet")
MOST_CORNERS = 50_000_000  # each takes about 150 bytes on the way to a file
_THREADS = 4


class TooManyCornersError(InputError):
    pass


@dataclass(frozen=True, eq=False)
class Outlines:
    """`shapes` are in the map's CRS. `hectares` are those of their pixels; NaN with no CRS."""

    crs: str | None
    shapes: NDArray[np.object_]
    classes: NDArray[np.object_]
    pixels: NDArray[np.int64]
    hectares: NDArray[np.float64]


def wanted_classes(map: ClassMap, names: Sequence[str]) -> list[str]:
    """As the map spells them; by default all but "other". Raises InputError."""
    known = {name.casefold(): name for name in map.names}
    if unknown := [name for name in names if name.casefold() not in known]:
        raise InputError(f"{map.path} has no class {unknown[0]!r}; it has {', '.join(map.names)}")
    chosen = {name.casefold() for name in names} or known.keys() - {"other"}
    return [name for key, name in known.items() if key in chosen]


def outline_map(
    map: ClassMap, names: Sequence[str], min_hectares: float = 0, simplify: float = 0
) -> Outlines:
    """`simplify` is how far an outline may move, in pixels. Raises InputError."""
    numbers = [map.names.index(name) + 1 for name in names]
    found, count, tiles = [], 0, list(map.tiles(map.whole))
    random.Random(0).shuffle(tiles)  # so that a refusal need not wait for an empty part to be read
    with ThreadPoolExecutor(_THREADS) as threads:
        for corners in threads.map(partial(_corners, map, numbers), tiles):
            found.append(corners)
            if (count := count + sum(len(each) for each in corners)) > MOST_CORNERS:
                threads.shutdown(cancel_futures=True)
                raise TooManyCornersError(
                    f"the outlines of {map.path} have over {MOST_CORNERS:,} corners; outline "
                    "fewer classes, or a part of the map"
                )
    by_class = [polygons_from(tiles) for tiles in zip(*found, strict=True)]
    shapes = np.concatenate(by_class)
    classes = np.repeat(np.array(names, object), [len(each) for each in by_class])
    pixels = shapely.area(shapes).round().astype(np.int64)
    hectares = np.asarray(pixels * _hectares_a_pixel(map, shapes), np.float64)
    kept = ~(hectares < min_hectares)
    shapes = shapely.simplify(shapes[kept], simplify) if simplify else shapes[kept]
    shapes = shapely.transform(shapes, lambda xy: np.column_stack(map.grid.affine @ tuple(xy.T)))
    crs = map.crs if map.grid.crs else None
    return Outlines(crs, shapes, classes[kept], pixels[kept], hectares[kept])


def _corners(map: ClassMap, numbers: Sequence[int], tile: Window) -> list[Corners]:
    """A tile owns the top left corner of each pixel; the last ones own the far edges too."""
    bottom = tile.bottom + (tile.bottom == map.grid.height)
    right = tile.right + (tile.right == map.grid.width)
    classes = map.read(Window(tile.top - 1, tile.left - 1, bottom, right))
    return [corners_of((classes == n).view(np.uint8), tile.top, tile.left) for n in numbers]


def _hectares_a_pixel(map: ClassMap, shapes: NDArray[np.object_]) -> NDArray[np.float64] | float:
    """A pixel's area changes in a straight line, so that at the centroid is the mean."""
    if map.grid.crs is None or not len(shapes):
        return np.nan
    ground = Ground.of(map.grid, map.whole)
    if ground.uniform is not None:
        return ground.uniform
    centres = shapely.get_coordinates(shapely.centroid(shapes)) - 0.5
    return ground.at(centres[:, 1], centres[:, 0])


def write_outlines(path: AnyPath, outlines: Outlines) -> None:
    """A GeoPackage in the map's CRS, or GeoParquet in longitude and latitude."""
    columns: dict[str, NDArray[Any]] = {
        "id": np.arange(1, len(outlines.shapes) + 1),
        "class": outlines.classes,
        "hectares": outlines.hectares,
        "pixels": outlines.pixels,
    }
    if path.suffix.lower() == ".parquet":
        import pyarrow as pa

        from cropcube.store.geoparquet import write_geoparquet

        lonlat = grids.reproject(outlines.shapes, str(outlines.crs), grids.LONLAT)
        geometry = pa.array(shapely.to_wkb(shapely.orient_polygons(lonlat)), pa.binary())
        names = pa.array(outlines.classes, pa.string())
        write_geoparquet(path, pa.table({**columns, "class": names, "geometry": geometry}))
        return
    import warnings

    from pyogrio.raw import write

    with staged(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        geometry = shapely.to_wkb(outlines.shapes)
        fields = list(columns.values()), list(columns)
        write(
            file,
            geometry,
            *fields,
            layer="polygons",
            driver="GPKG",
            geometry_type="Polygon",
            crs=outlines.crs,
        )
