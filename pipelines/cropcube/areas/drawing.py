"""Drawing a stratified random sample of a map, and the sheet on which it is labelled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cropcube.areas import zones
from cropcube.areas.class_map import groups_of
from cropcube.areas.design import SUFFIX, Design, Stratum
from cropcube.areas.tally import CountTask, Tally
from cropcube.engines.results import StartPool, in_order
from cropcube.errors import InputError
from cropcube.results.maps import SampleResult
from cropcube.space import grid as grids
from cropcube.tables.write import write_table
from cropcube_catalog.paths import AnyPath
from cropcube_models.allocation import MAX_POINTS, Wanted, allocate, expected_precision
from cropcube_models.class_names import canonical


@dataclass(frozen=True, eq=False)
class _FindTask:
    """Finds the rank-th pixel of each cell of a tile."""

    source: CountTask
    cells: NDArray[np.int64]
    ranks: NDArray[np.int64]

    def __call__(self) -> NDArray[np.int64]:
        cells, tile = self.source.cells().ravel(), self.source.tile
        found = np.empty(len(self.cells), np.int64)
        for cell in np.unique(self.cells).tolist():
            found[self.cells == cell] = np.flatnonzero(cells == cell)[
                self.ranks[self.cells == cell]
            ]
        rows, cols = np.divmod(found, tile.shape[1])
        return np.column_stack([rows + tile.top, cols + tile.left])


def draw(counts: Tally, wanted: Wanted, per_zone: bool, seed: int, start_pool: StartPool) -> Design:
    """Strata are the map's classes and unmapped land; with `per_zone`, those of each zone."""
    map, width = counts.map, counts.pixels.shape[1]
    if per_zone and not counts.area.zones:
        raise InputError("a sample for each zone needs zones; give them and their field")
    if seed < 0:
        raise InputError(f"the seed is {seed}; give a whole number of 0 or more")
    pixels, hectares = counts.pixels[..., 0], counts.hectares[..., 0]
    if not pixels[:, 1:].any():
        raise InputError(f"{map.path} has no mapped pixel in the area; check the map and the zones")
    if not per_zone:
        pixels, hectares = pixels.sum(axis=0)[None], hectares.sum(axis=0)[None]
    crops = np.array([canonical(name) != "other" for name in map.names])
    sizes = np.array([allocate(row, crops, wanted) for row in pixels])
    if per_zone:
        sizes[0] = np.minimum(sizes[0], np.ceil(pixels[0] * sizes[1:].sum() / pixels.sum()) + 2)
    if sizes.sum() > MAX_POINTS:
        raise InputError(
            f"the sample would have {sizes.sum():,} points, over the limit of {MAX_POINTS:,}; "
            "ask for less precision or fewer points"
        )

    # Number the pixels of each stratum through the tiles, and draw numbers.
    tiles, cells, owners, amounts = [], [], [], []
    for number, (task, found) in enumerate(counts.by_tile):
        cell = np.flatnonzero(found)
        zone = np.array([0, *task.zones])[cell // width] * per_zone
        tiles.append(np.full(len(cell), number))
        cells.append(cell)
        owners.append(zone * width + cell % width)
        amounts.append(found.ravel()[cell])
    order = np.argsort(np.concatenate(owners), kind="stable")
    tile, cell, amount = (np.concatenate(parts)[order] for parts in (tiles, cells, amounts))
    random, used = np.random.default_rng(seed), np.flatnonzero(pixels)
    firsts = np.cumsum(pixels) - pixels.ravel()
    drawn = np.concatenate(
        [firsts[s] + random.choice(pixels.flat[s], sizes.flat[s], replace=False) for s in used]
    )
    stratum = np.repeat(np.arange(len(used)), sizes.ravel()[used])
    entry = np.searchsorted(np.cumsum(amount), drawn, side="right")
    rank = drawn - (np.cumsum(amount) - amount)[entry]

    groups = groups_of(tile[entry])
    tasks = [
        _FindTask(counts.by_tile[tile[entry[g[0]]]][0], cell[entry[g]], rank[g]) for g in groups
    ]
    places = np.empty((len(drawn), 2), np.int64)
    places[np.concatenate(groups)] = np.vstack(in_order(tasks, start_pool, "draw"))

    shuffled = random.permutation(len(drawn))
    rows, cols = places[shuffled].T
    to_lonlat = grids.transformer(map.crs, grids.LONLAT).transform
    lonlat = np.column_stack(to_lonlat(*(map.grid.affine @ (cols + 0.5, rows + 0.5)))).round(8)
    names = [None, *counts.area.zones]
    strata = tuple(
        Stratum(names[s // width], s % width, int(pixels.flat[s]), float(hectares.flat[s]))
        for s in used.tolist()
    )
    frame, sizes = zones.lifted(counts.area), counts.ground.at(rows, cols)
    return Design(map.tags.classes, frame, strata, stratum[shuffled], lonlat, sizes)


def check_free(sheet: AnyPath) -> None:
    """A sheet may hold days of labelling, and its design cannot be drawn again from a new map."""
    for path in (sheet, sheet.with_suffix(SUFFIX)):
        if path.exists():
            raise InputError(f"{path} exists and may belong to labelled points; use another name")


def write_sheet(design: Design, sheet: AnyPath) -> None:
    lon, lat = design.lonlat.T
    columns = {"id": design.ids, "lon": lon, "lat": lat, "datum": "wgs84", "label": "", "notes": ""}
    write_table(sheet, pd.DataFrame(columns))


def export(design: Design, sheet: AnyPath, accuracy: float) -> SampleResult:
    """Write the design, then a sheet that tells nothing of the map."""
    check_free(sheet)
    design.save(sheet.with_suffix(SUFFIX))
    write_sheet(design, sheet)
    strata, names = design.described(), design.scheme.names
    groups = {zone: n for n, zone in enumerate(dict.fromkeys(s["zone"] for s in strata))}
    pixels, points = np.zeros((2, len(groups), len(names) + 1), np.int64)
    for each in strata:
        place = groups[each["zone"]], each["number"]
        pixels[place], points[place] = each["pixels"], each["points"]
    margins = expected_precision(pixels, points, accuracy).tolist()
    precision = {name: margin for name, margin in zip(names, margins, strict=True) if margin >= 0}
    return SampleResult(sheet, sheet.with_suffix(SUFFIX), len(design.lonlat), strata, precision)
