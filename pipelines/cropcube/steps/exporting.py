"""A job's map as COGs: one for classes and one for confidence, or tiles of each and a mosaic."""

import math
from dataclasses import dataclass

from cropcube.areas.class_map import ClassMap
from cropcube.engines.results import StartPool, results_of
from cropcube.errors import InputError
from cropcube.job.schema import MapTable
from cropcube.job.sites import SiteYear
from cropcube.report.pictures import map_picture, png
from cropcube.space.grid import shape_of
from cropcube.space.windows import Window
from cropcube.steps.tiled import TiledOutput, TileTask
from cropcube.store import formats, mosaic
from cropcube.store.cog import MapTags, read_map_header, write_cog
from cropcube.store.files import fingerprint, stamp
from cropcube.store.tiles import TileStore
from cropcube_catalog.paths import AnyPath, for_each, names_under, remove, write_bytes

THUMBNAIL = "map.png"
_STEMS = {"class": "map", "confidence": "confidence"}
_FORMS = (".tif", mosaic.SUFFIX, mosaic.FOLDER)
NAMES = (THUMBNAIL, *(stem + form for stem in _STEMS.values() for form in _FORMS))
_WRITTEN = ".map-files.json"
_SIDE, _MOST_TILES = 16_384, 1024


@dataclass(frozen=True)
class _CogTask:
    store: TileStore
    variable: str
    tiles: tuple[Window, ...]
    path: AnyPath
    tags: MapTags
    window: Window

    def __call__(self) -> None:
        if not self.store.exists():  # or else every tile would read as empty
            raise InputError(
                f"a worker does not find {self.store.path}; give an output that all machines reach"
            )
        write_cog(self.store, self.variable, self.tiles, self.path, self.tags, self.window)


def map_path(unit: SiteYear, table: MapTable, variable: str = "class") -> AnyPath:
    """The COG, or the mosaic if the map is very large."""
    is_tiled = math.prod(shape_of(unit.area.grid)) > table.cog_pixels
    return unit.folder / (_STEMS[variable] + (mosaic.SUFFIX if is_tiled else ".tif"))


def opened(path: AnyPath) -> ClassMap:
    grid, tags = read_map_header(path)
    if tags is None:
        raise InputError(f"{path} is no longer the job's map; delete it and run again")
    return ClassMap(path, grid, tags.exactly(grid))


def is_whole(
    unit: SiteYear, table: MapTable, output: TiledOutput[TileTask], present: set[str]
) -> bool:
    """Whether none of the files is missing. `present` are the names in the map's folder."""
    paths = [map_path(unit, table, variable) for variable in _STEMS]
    if not {THUMBNAIL, *(path.name for path in paths)} <= present:
        return False
    folders = [path.with_suffix(mosaic.FOLDER) for path in paths if path.suffix == mosaic.SUFFIX]
    wanted = set(_parts(output, table).values()) if folders else set()
    return all(wanted.issubset(names_under(folder)) for folder in folders)


def export(
    unit: SiteYear,
    table: MapTable,
    output: TiledOutput[TileTask],
    tags: MapTags,
    start_pool: StartPool,
) -> None:
    """Workers write the COGs that are missing or out of date. The thumbnail follows."""
    folder, paths = unit.folder, {v: map_path(unit, table, v) for v in _STEMS}
    present = {path.name for path in folder.iterdir()}

    def mark() -> str:
        files = [*paths.values(), folder / THUMBNAIL]
        stamps = [found[1:] for found in for_each(folder, stamp, files)]
        return fingerprint(output.fingerprint, table.cog_pixels, stamps)

    # New labels for the same map are common, and the COGs are most of the work.
    is_current = formats.MAP.made_from(folder / _WRITTEN, mark()) is not None
    if is_current and is_whole(unit, table, output, present):
        return
    (folder / _WRITTEN).unlink(missing_ok=True)
    is_tiled, grid = paths["class"].suffix == mosaic.SUFFIX, output.store.layout.grid
    parts = _parts(output, table) if is_tiled else {}
    tasks = [task for v, path in paths.items() for task in _pending(output, v, path, parts, tags)]
    with start_pool() as pool:
        list(results_of(pool, tasks, f"export {unit.title}", "COG"))
    for variable, path in paths.items():
        tiles = path.with_suffix(mosaic.FOLDER)
        unused = (
            [path.with_suffix(".tif")] if is_tiled else [tiles.with_suffix(mosaic.SUFFIX), tiles]
        )
        unused = [each for each in unused if each.name in present]
        if is_tiled:
            named = {window: f"{tiles.name}/{name}" for window, name in parts.items()}
            write_bytes(path, mosaic.mosaic_of(grid, variable, tags, named))
            unused += [file for file in tiles.iterdir() if file.name not in parts.values()]
        for_each(folder, remove, unused)
    write_bytes(folder / THUMBNAIL, png(map_picture(paths["class"])))
    formats.MAP.write(folder / _WRITTEN, {"fingerprint": mark()})


def _parts(output: TiledOutput[TileTask], table: MapTable) -> dict[Window, str]:
    """Each COG tile is named after its inputs, so one that exists is whole and up to date.

    The mosaic of the earlier map then stays true until the new one takes its place.
    """
    layout = output.store.layout
    whole = Window.whole(shape_of(layout.grid))
    side = min(_SIDE, 1 << (math.isqrt(table.cog_pixels).bit_length() - 1))
    while math.prod(math.ceil(length / side) for length in whole.shape) > _MOST_TILES:
        side *= 2
    ours = formats.MAP.version, layout.fingerprint
    return {
        window: f"{window.name}-{fingerprint(ours, window, under)[:16]}.tif"
        for window in whole.tiles(side, whole.shape)
        if any(under := output.under(window))
    }


def _pending(
    output: TiledOutput[TileTask],
    variable: str,
    path: AnyPath,
    parts: dict[Window, str],
    tags: MapTags,
) -> list[_CogTask]:
    store, shape = output.store, shape_of(output.store.layout.grid)
    files = {Window.whole(shape): path}
    if parts:
        written = set(names_under(folder := path.with_suffix(mosaic.FOLDER)))
        files = {window: folder / name for window, name in parts.items() if name not in written}
    tasks = []
    for window, file in files.items():
        held = (t for t in window.tiles(store.layout.tile, shape) if t in output.fingerprints)
        tasks.append(_CogTask(store, variable, tuple(held), file, tags, window))
    return tasks
