"""A job's [histograms] turned into seasons to count. It reads no pixel and writes nothing."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, cached_property
from itertools import combinations

from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError, as_input_error
from cropcube.histograms import mask_sources
from cropcube.histograms.count import Series, padded
from cropcube.histograms.masks import CropMask
from cropcube.histograms.season import Season, bins_of, longest_fill, slots_of, steps_in
from cropcube.histograms.zones import Zoning, zoning
from cropcube.job.document import Job
from cropcube.job.histograms import OWN_MAP, MaskTable, day_number
from cropcube.job.periods import Day
from cropcube.job.schema import HistogramsTable, LabelsTable
from cropcube.job.sites import SiteYear, choose, span_of, with_imagery
from cropcube.reading.resampling import Reader
from cropcube.steps.exporting import map_path
from cropcube.steps.labels import cdl_query, find_labels
from cropcube.steps.observations import FromCube, FromScenes
from cropcube.steps.planning import FindScenes, JobPlan, SitePlan
from cropcube.steps.scenes import SceneList, query_for
from cropcube.store.models import model_at
from cropcube_catalog.access import access_for
from cropcube_catalog.hrefs import unsigned
from cropcube_catalog.paths import AnyPath, path_of
from cropcube_catalog.products import product_named
from cropcube_models.spec import read_spec

STORE, ZONES = "histograms.zarr", "zones.parquet"
_TILE = 1024  # one block of the 1 km products, and four of the others
_SLIVER = 1e-5  # degrees; reprojected neighbours overlap by less
_MOST_TILE_BYTES = 2**30


@dataclass(frozen=True)
class HistogramPlan:
    job: Job
    table: HistogramsTable
    seasons: Sequence[Season]

    @property
    def path(self) -> AnyPath:
        return path_of(self.job.output) / STORE

    @property
    def zones_path(self) -> AnyPath:
        return path_of(self.job.output) / ZONES

    @property
    def yield_folder(self) -> AnyPath:
        return path_of(self.job.output) / "yield"

    @property
    def histogram_shape(self) -> tuple[int, int, int]:
        """Bands, steps and bins."""
        return len(self.seasons[0].bands), len(self.seasons[0].steps), self.table.bins

    @cached_property
    def zonings(self) -> dict[str | None, Zoning]:
        return {season.unit.site: season.zoning for season in self.seasons}

    @cached_property
    def zones(self) -> list[str]:
        return sorted(code for each in self.zonings.values() for code in each.lonlat)

    @property
    def outlines(self) -> list[BaseGeometry]:
        known = {code: zone for each in self.zonings.values() for code, zone in each.lonlat.items()}
        return [known[code] for code in self.zones]

    @property
    def names(self) -> list[str] | None:
        known = {code: name for each in self.zonings.values() for code, name in each.names.items()}
        return [known.get(code, "") for code in self.zones] if self.table.name_field else None

    @property
    def years(self) -> list[int]:
        return sorted({season.unit.year for season in self.seasons})

    @property
    def scene_lists(self) -> list[SceneList]:
        return [each for s in self.seasons for each in (*s.scene_lists, s.mask_list) if each]

    @property
    def mask_in_season(self) -> bool:
        """Whether every mask exists by the job's first forecast, or else by its first step."""
        return all(
            mask_sources.appears(season.mask_year)
            <= (_forecast_date(self.job, self.table, season.unit.year) or season.steps[0].end)
            for season in self.seasons
            if season.mask_year
        )

    @property
    def mask_day(self) -> int | None:
        """The day by which every season's mask exists. 1 January of the harvest year is 1."""
        dates = (
            (mask_sources.appears(s.mask_year), s.unit.year) for s in self.seasons if s.mask_year
        )
        days = (day_number(f"{when:%m-%d}") + 365 * (when.year - year) for when, year in dates)
        return max(days, default=None)

    def check(self) -> None:
        """Raise InputError for whatever would stop the run later, before any work is done."""
        for season in self.seasons:
            with as_input_error(f"[histograms] {season.unit.title}: "):
                for found in season.scene_lists:
                    found.require_some(season.steps, season.unit.area)
                if self.table.mask and (season.mask is None or season.mask.is_empty):
                    raise InputError(_why_no_mask(self.table.mask, season))
        with as_input_error("[histograms]: "):
            self._check_zones()
            known = [band for series in self.seasons[0].series for band in series.bins]
            if unknown := sorted(set(self.table.ranges) - set(known)):
                raise InputError(f"ranges names {unknown[0]}; the bands are {', '.join(known)}")

    def _check_zones(self) -> None:
        if twice := [code for code, count in Counter(self.zones).items() if count > 1]:
            raise InputError(f"two sites have a zone {twice[0]}; choose sites with `sites`")
        for (name, one), (other_name, other) in combinations(self.zonings.items(), 2):
            if one.ground.intersection(other.ground).buffer(-_SLIVER).area:
                raise InputError(f"{name} and {other_name} overlap; choose sites with `sites`")
        tiles = (each.tiles.values() for each in self.zonings.values())
        most = max((len(zones) for each in tiles for zones in each), default=0)
        if 4 * most * math.prod(self.histogram_shape) > _MOST_TILE_BYTES:
            raise InputError(f"one tile holds {most:,} zones; lower tile in [compute]")


def plan_histograms(plan: JobPlan, find: FindScenes) -> HistogramPlan | None:
    job, table = plan.job, plan.job.histograms
    if table is None:
        return None
    chosen = choose([site.unit for site in plan.sites], _sites(plan), table.years, "histograms")
    sites = {site.unit.folder: site for site in plan.sites}
    first = {unit.site: unit for unit in chosen}
    with as_input_error("[histograms]: "):
        zonings = {name: _zoning(job, table, unit) for name, unit in first.items()}

    @cache
    def mask(site: str | None, year: int | None) -> tuple[CropMask | None, SceneList | None]:
        unit = replace(first[site], area=zonings[site].area, year=year or 0)
        return _mask(plan, table.mask, unit, find) if table.mask else (None, None)

    @cache
    def cut(site: str | None, corner: tuple[int, int]) -> Zoning:
        return replace(zonings[site], corner=corner)

    seasons = []
    for own in chosen:
        unit, steps = replace(own, area=zonings[own.site].area), steps_in(table, own.year)
        with as_input_error(f"[histograms] {unit.title}: "):
            lists, series = zip(*_series(job, table, sites[own.folder], unit, find), strict=True)
            forecast = _forecast_date(job, table, unit.year)
            shown = mask_sources.mask_year(table.mask, unit.year, forecast) if table.mask else None
            crop, found = mask(unit.site, shown)
        corner = zonings[own.site].corner_of([scene for each in lists for scene in each.scenes])
        seasons.append(
            Season(unit, cut(own.site, corner), steps, series, lists, crop, shown, found)
        )
    return HistogramPlan(job, table, seasons)


def _sites(plan: JobPlan) -> Sequence[str]:
    """By default the mapped sites if the map is the mask, or else those that are not samples."""
    job, table = plan.job, plan.job.histograms
    if table and table.sites:
        return table.sites
    if table and table.mask and table.mask.source == OWN_MAP and job.map:
        return job.map.sites
    return [name for name, site in job.sites.items() if not site.sample]


def _forecast_date(job: Job, table: HistogramsTable, year: int) -> date | None:
    """The earliest day on which the job forecasts a season that is under way."""
    steps = steps_in(table, year)
    until = job.yields and ("1" if job.yields.lead_times else job.yields.until)
    if not until:
        return None
    if str(until).isdecimal():
        return steps[max(min(int(until), len(steps)) - 1, 0)].end
    try:
        day = Day.parse(str(until))
    except ValueError as error:
        raise InputError(f"until in [yield]: {error}") from None
    return day.of(year - 1) if day.of(year - 1) >= steps[0].start else day.of(year)


def _zoning(job: Job, table: HistogramsTable, unit: SiteYear) -> Zoning:
    products = [product_named(each.product, job.products) for each in table.products]
    native = (table.source, table.grid) == ("imagery", "native")
    is_modis = all(product.naming == "modis" for product in products)
    return zoning(
        job.area or job.sites[str(unit.site)],
        unit.area,
        unit.site or job.name,
        modis_pixel=min(p.resolution for p in products) if native and is_modis else None,
        tile=job.compute.tile or _TILE,
        name_field=table.name_field,
    )


def _series(
    job: Job, table: HistogramsTable, site: SitePlan, unit: SiteYear, find: FindScenes
) -> Iterator[tuple[SceneList, Series]]:
    steps = steps_in(table, unit.year)
    if table.source == "cube" and site.cube:
        output = site.cube.output
        for found, layer in zip(site.cube.scene_lists, output.tasks[0].layers, strict=True):
            product, fill = found.query.product, longest_fill(table, found.query.product)
            slots = slots_of(found, unit.slots, steps, fill)
            filled = layer.filled if layer.filled in output.store.layout.variables else None
            stored = FromCube(output.store, product, layer.variables, slots, filled, output)
            yield found, Series(stored, bins_of(table, found), fill)
        return
    if len({each.product for each in table.products}) < len(table.products):
        raise InputError("a product is listed twice; choose its bands and platforms in one table")
    for imagery in with_imagery(job, table.products):
        product = product_named(imagery.product, job.products)
        wider = padded(steps, fill := longest_fill(table, product))
        found = find(query_for(imagery, product, unit.area, span_of(wider)), unit.folder)
        reader = Reader(
            unit.area.grid, product, access_for(imagery.catalog, imagery.requester_pays)
        )
        scenes = FromScenes(reader, tuple(found.within(wider)))
        yield found, Series(scenes, bins_of(table, found), fill)


def _mask(
    plan: JobPlan, table: MaskTable, unit: SiteYear, find: FindScenes
) -> tuple[CropMask | None, SceneList | None]:
    """`unit` has the mask's year. None stands for a mask that does not cover it."""
    grid = unit.area.grid
    if table.is_polygons:
        return mask_sources.from_polygons(table, unit.year, grid), None
    if table.source == OWN_MAP:
        for own in (site.unit for site in plan.mapped_sites):
            if (own.site, own.year) == (unit.site, unit.year) and plan.job.map:
                path, classes = map_path(own, plan.job.map), _map_classes(plan)
                return mask_sources.from_map(table, path, own.area.grid, classes, grid), None
        return None, None
    rasters = LabelsTable.model_construct(source=table.source, catalog=table.catalog)
    query = cdl_query(plan.job, replace(unit, labels=rasters))
    found = find(query, unit.folder.with_name(str(unit.year))) if query else None
    labels = find_labels(unit, rasters, found)
    return mask_sources.from_rasters(table, labels, found) if labels.files else None, found


def _map_classes(plan: JobPlan) -> Sequence[str]:
    assert plan.job.map and plan.map_model, "a job with mapped sites has a model"
    if plan.job.map.model not in plan.job.models:
        return read_spec(model_at(plan.map_model)).classes.names
    labels = plan.trained_sites(plan.job.map.model)[0].labels
    if labels is None:
        raise InputError("the map that is the mask has no labels to learn from; add [labels]")
    return labels.scheme.names


def _why_no_mask(table: MaskTable, season: Season) -> str:
    year, sources = season.mask_year, ", ".join(map(unsigned, table.source))
    if not table.yearly:
        return f"the mask {sources} does not cover the area; check its place and CRS"
    cause = f"no mask at {sources} covers the area in {year}"
    if table.source == OWN_MAP:
        cause = f"the job makes no map of this area in {year}"
    elif season.mask_list:
        cause = f"the catalog has no CDL there for {year} (Planetary Computer has 2008 to 2021)"
    if year != season.unit.year:
        cause += ", which is the year whose mask this season uses"
    return f"{cause}; change `years`, or choose another year's mask with `lag` or `year`"
