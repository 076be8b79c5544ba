"""The places and years that a job stands for."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyproj
import shapely

from cropcube.errors import InputError, as_input_error
from cropcube.job.assess import AssessTable
from cropcube.job.document import Job
from cropcube.job.periods import Period, growing_season, parse_season, periods_in, regular_periods
from cropcube.job.schema import AreaTable, ImageryTable, LabelsTable, SiteTable
from cropcube.space import grid as grids
from cropcube.space.area import MARGIN, Area
from cropcube.space.boundary import Boundary, check_lonlat, read_boundary
from cropcube_catalog.paths import AnyPath, path_of
from cropcube_catalog.products import product_named


@dataclass(frozen=True)
class SiteYear:
    """`site` is None in a job with a single [area]."""

    site: str | None
    year: int
    area: Area
    periods: tuple[Period, ...]  # of the composite
    slots: tuple[Period, ...]  # of the cube, if there is one
    labels: LabelsTable | None
    assess: AssessTable
    folder: AnyPath
    is_added: bool = False  # by the command line, so that no model learns from it

    @property
    def title(self) -> str:
        return f"{self.site} {self.year}" if self.site else str(self.year)


def cube_imagery(job: Job) -> list[ImageryTable]:
    return with_imagery(job, job.cube.products) or [job.imagery] if job.cube else []


def with_imagery(job: Job, products: Sequence[ImageryTable]) -> list[ImageryTable]:
    """A step's own products. Where to look and whom to pay carry over from [imagery]."""
    shared = {"catalog", "requester_pays", "exclude"}
    return [
        (
            job.imagery
            if own.product == job.imagery.product
            else ImageryTable.model_construct(**job.imagery.model_dump(include=shared))
        ).model_copy(update=own.model_dump(exclude_unset=True))
        for own in products
    ]


def site_years(job: Job) -> list[SiteYear]:
    """Reads the boundaries and chooses the grids. Raises InputError."""
    tables = [(None, job.area)] if job.area else job.sites.items()
    imagery = cube_imagery(job) or [job.imagery]
    if job.histograms and not (job.cube or job.composite or job.models or job.map):
        imagery = list(job.histograms.products)
    resolution = min(product_named(table.product, job.products).resolution for table in imagery)
    found = []
    for name, table in tables:
        with as_input_error(f"site {name}: " if name else ""):
            area = lay_out(table, resolution)
        own = table if isinstance(table, SiteTable) else SiteTable.model_construct()
        default = growing_season(area.lonlat.centroid.y)
        if product_named(job.imagery.product, job.products).is_survey:
            default = parse_season([("01-01", "12-31")])
        season = own.periods or (job.composite and job.composite.periods) or default
        labels = own.labels or job.labels
        if own.labels and job.labels:
            labels = job.labels.model_copy(update=own.labels.model_dump(exclude_unset=True))
        assess = job.assess
        if own.assess:
            assess = assess.model_copy(
                update={key: getattr(own.assess, key) for key in own.assess.model_fields_set}
            )
        years = own.years or job.years or ()
        is_target = job.histograms or not (job.map and job.map.sites) or name in job.map.sites
        for year in dict.fromkeys([*years, *(job.asked_years if is_target else ())]):
            periods = periods_in(season, year)
            slots: tuple[Period, ...] = ()
            if job.cube:
                span = span_of(periods_in(job.cube.season() or season, year))
                slots = regular_periods(span, job.cube.step)
            folder = path_of(job.output) / (name or "") / str(year)
            found.append(
                SiteYear(
                    name, year, area, periods, slots, labels, assess, folder, year not in years
                )
            )
    return found


def span_of(periods: Sequence[Period]) -> Period:
    return Period(periods[0].start, max(period.end for period in periods))


def choose(
    found: Sequence[SiteYear], sites: Sequence[str], years: Sequence[int] | None, table: str
) -> list[SiteYear]:
    """Those of the named sites and years; none named means all. Every name must match."""
    chosen = [
        each
        for each in found
        if (not sites or each.site in sites) and (not years or each.year in years)
    ]
    known = {each.site for each in chosen} | {each.year for each in chosen}
    for name in (*sites, *(years or ())):
        if name not in known:
            there = ", ".join(each.title for each in found)
            raise InputError(f"[{table}] names {name}, but the job's sites and years are {there}")
    return chosen


def lay_out(table: AreaTable, metres: float, margin: int = MARGIN) -> Area:
    """An area table on its grid. `metres` is the resolution to use if it gives none."""
    if table.bounds and table.crs:
        if pyproj.CRS(table.crs).is_geographic:
            check_lonlat(table.bounds, "bounds")
        resolution = _resolution(table, table.crs, metres)
        area = Area.of_grid(grids.exact_grid(table.bounds, table.crs, resolution))
    else:
        boundary = boundary_of(table)
        hull = boundary.geometry.convex_hull
        crs = table.crs or grids.default_crs(grids.reproject(hull, boundary.crs, grids.LONLAT))
        area = Area.of_boundary(boundary, crs, _resolution(table, crs, metres), margin)
    return area.sampled(table.sample) if table.sample else area


def boundary_of(table: AreaTable) -> Boundary:
    if table.bounds and table.crs:
        return Boundary(shapely.box(*table.bounds), table.crs, {})
    if table.bbox:
        check_lonlat(table.bbox, "bbox")
        return Boundary(shapely.box(*table.bbox), grids.LONLAT, {})
    return read_boundary(
        path_of(str(table.boundary)),
        layer=table.layer,
        where=table.where,
        zone_field=table.zone_field,
        encoding=table.encoding,
    )


def _resolution(table: AreaTable, crs: str, metres: float) -> float:
    resolution = table.resolution or metres / grids.metres_a_unit(crs)
    if pyproj.CRS(crs).is_geographic and resolution > 1:
        raise InputError(f"{crs} is in degrees, so resolution must be too, such as 0.00027")
    return resolution
