"""Finding the labels of a site and year."""

from collections.abc import Iterable
from datetime import date

from cropcube.errors import InputError, as_input_error
from cropcube.job.document import Job
from cropcube.job.periods import Period
from cropcube.job.schema import ImageryTable, LabelsTable
from cropcube.job.sites import SiteYear
from cropcube.reading.datasets import rasters_in
from cropcube.reading.field_options import FieldOptions
from cropcube.reading.labels import LabelFile, Labels
from cropcube.steps.footprints import reaches
from cropcube.steps.scenes import SceneList, query_for
from cropcube.store.files import disk_stamp
from cropcube.store.inputs import matching
from cropcube_catalog.access import access_for
from cropcube_catalog.hrefs import is_web, unsigned
from cropcube_catalog.paths import path_of
from cropcube_catalog.products import product_named
from cropcube_catalog.search.query import Query
from cropcube_models.classes import ClassScheme, custom_scheme, scheme_named


def scheme_of(table: LabelsTable) -> ClassScheme:
    with as_input_error("[labels] classes: "):
        classes = table.classes
        return scheme_named(classes) if isinstance(classes, str) else custom_scheme(classes)


def cdl_query(job: Job, unit: SiteYear) -> Query | None:
    """The search for a site's labels, if they come from a catalog."""
    if unit.labels is None or unit.labels.source != ("cdl",):
        return None
    imagery = ImageryTable.model_construct(catalog=unit.labels.catalog or "planetary-computer")
    year = Period(date(unit.year, 1, 1), date(unit.year, 12, 31))
    return query_for(imagery, product_named("cdl", job.products), unit.area, year)


def find_labels(unit: SiteYear, table: LabelsTable, cdl: SceneList | None) -> Labels:
    """The label files that touch a site's grid, which may be none."""
    grid, scheme = unit.area.grid, scheme_of(table)
    if cdl is not None:
        band = cdl.query.bands[0]
        hrefs = [scene.assets[band].href for scene in cdl.scenes]
        found = zip(hrefs, reaches(cdl.scenes, grid), strict=True)
        files = (LabelFile(href, there, version=disk_stamp(href)) for href, there in found)
        return Labels(grid, tuple(files), scheme, access_for(cdl.query.catalog))
    hrefs = [href for source in table.source for href in _expand(source, unit.year)]
    options = FieldOptions(table.label, table.datum, table.crs, table.layer, table.encoding)
    return Labels.from_files(hrefs, grid, scheme, access_for(table.source[0]), options, unit.year)


def check_years(labelled: Iterable[tuple[SiteYear, Labels]]) -> None:
    """Raises InputError for field data with no dates that several years of a site would use."""
    years: dict[tuple[str | None, str], int] = {}
    for unit, labels in labelled:
        for file in labels.files:
            is_reused = years.setdefault((unit.site, file.href), unit.year) != unit.year
            if is_reused and file.fields and not (file.fields.is_dated or file.fields.outlined):
                raise InputError(
                    f"{file.href} would label several years, but crops change; give it a year "
                    "column, or put {year} in its name"
                )


def why_no_labels(unit: SiteYear) -> str:
    if unit.labels is None:
        return "the job has no [labels]"
    if unit.labels.source == ("cdl",):
        return (
            f"the catalog has no CDL there for {unit.year} (CDL covers the US, and Planetary "
            "Computer's ends with 2021); give a file as the source in [labels]"
        )
    return (
        f"no file at {', '.join(map(unsigned, unit.labels.source))} covers the area in {unit.year}"
    )


def _expand(source: str, year: int) -> list[str]:
    """A file, a folder or a pattern. With {year} in it, a year may have no file."""
    href = source.replace("{year}", str(year))
    if is_web(href) or (path := path_of(href)).is_file():
        return [href]
    found = list(map(str, rasters_in(path) if path.is_dir() else matching(href)))
    if not found and "{year}" not in source:
        raise InputError(f"the labels {href} do not exist; paths are relative to the job file")
    return found
