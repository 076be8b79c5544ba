"""The histograms of one site and year: their steps, sources, mask and tile tasks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from cropcube.histograms.bins import Bins
from cropcube.histograms.count import ALGORITHM, CountTask, Series, padded
from cropcube.histograms.masks import CropMask
from cropcube.histograms.parts import FOLDER, Part
from cropcube.histograms.zones import Zoning
from cropcube.job.periods import Period
from cropcube.job.schema import HistogramsTable
from cropcube.job.sites import SiteYear
from cropcube.space.grid import crs_of
from cropcube.space.masks import outline
from cropcube.steps.scenes import SceneList
from cropcube.store.files import fingerprint
from cropcube_catalog.products.profile import Product


def step_days(table: HistogramsTable) -> range:
    return range(table.start, table.end + 1, table.step)


def steps_in(table: HistogramsTable, year: int) -> tuple[Period, ...]:
    """Steps keep their day of the year, as MODIS's do, so their dates move in a leap year."""
    starts = (date(year, 1, 1) + timedelta(day - 1) for day in step_days(table))
    return tuple(Period(start, start + timedelta(table.step - 1)) for start in starts)


def longest_fill(table: HistogramsTable, product: Product) -> int:
    """By default only the steps between the items of a slower product are filled."""
    between = ((product.period_days or 1) - 1) // table.step
    return between if table.fill_gaps is None else table.fill_gaps


@dataclass(frozen=True)
class Season:
    """`unit.area` is the counted grid. `series` and `scene_lists` go by product."""

    unit: SiteYear
    zoning: Zoning
    steps: Sequence[Period]
    series: Sequence[Series]
    scene_lists: Sequence[SceneList]
    mask: CropMask | None
    mask_year: int | None
    mask_list: SceneList | None

    @property
    def bands(self) -> dict[str, Bins]:
        """By the name in the store, which has the product in front where names would clash."""
        uses = Counter(band for series in self.series for band in series.bins)
        return {
            f"{s.source.product.name}_{band}".replace("-", "_") if uses[band] > 1 else band: bins
            for s in self.series
            for band, bins in s.bins.items()
        }

    @property
    def lookahead(self) -> list[int]:
        """For each band, the later steps that a step's items and gap fills can reach into."""
        first, step = self.steps[0].start, (self.steps[0].end - self.steps[0].start).days + 1
        reaches = []
        for series, found in zip(self.series, self.scene_lists, strict=True):
            latest = max(((s.day - first).days % step for s in found.scenes), default=0)
            last_day = latest + (found.query.product.period_days or 1) - 1
            reaches += [last_day // step + series.fill] * len(series.bins)
        return reaches

    @property
    def empty_periods(self) -> list[str]:
        """Each product and step that has no scene, other than those between a slow product's."""
        return [
            f"{found.query.product.name} {step}"
            for found in self.scene_lists
            for step in self.steps
            if found.empty([reaching(step, found.query.product)])
        ]

    def tasks(self) -> list[CountTask]:
        """They are fingerprinted when asked for, since the job's own map is made on the way."""
        grid, tiles = self.unit.area.grid, self.zoning.tiles
        settings = [(series.bins, series.fill) for series in self.series]
        recipe = fingerprint(ALGORITHM, crs_of(grid), grid.affine[:6], self.steps, settings)
        regions = {tile: outline(tile) for tile in tiles}
        sources = (series.source.by_tile(regions) for series in self.series)
        whole, tasks = self.mask and self.mask.stamped(), []
        for (tile, zones), *parts in zip(tiles.items(), *sources, strict=True):
            mask = whole and whole.near(tile)
            inputs = [self.zoning.marks[tile], mask and mask.identity, [mark for _, mark in parts]]
            part = Part(self.unit.folder / FOLDER, tile, fingerprint(recipe, tile, inputs))
            own = [replace(s, source=own) for s, (own, _) in zip(self.series, parts, strict=True)]
            tasks.append(CountTask(part, grid, zones, mask, own, self.steps))
        return tasks


def bins_of(table: HistogramsTable, found: SceneList) -> Mapping[str, Bins]:
    bands = found.query.product.bands
    return {
        name: Bins.of(name, bands[name], table.bins, table.ranges.get(name))
        for name in found.query.bands
    }


def slots_of(
    found: SceneList, slots: Sequence[Period], steps: Sequence[Period], fill: int
) -> list[list[int]]:
    """For each step, and each that its gaps are filled from, the cube's slots with its scenes."""
    return [
        [n for n, slot in enumerate(slots) if _meet(slot, step) and found.falls_in(slot, step)]
        for step in padded(steps, fill)
    ]


def _meet(one: Period, other: Period) -> bool:
    return one.start <= other.end and other.start <= one.end


def reaching(step: Period, product: Product) -> Period:
    """The days on which an item can start and still reach into the step."""
    return Period(step.start - timedelta((product.period_days or 1) - 1), step.end)
