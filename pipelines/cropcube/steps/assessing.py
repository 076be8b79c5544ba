"""A job's [assess] table: samples, accuracy, and tables of areas and rotations."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from cropcube.areas import measuring, zones
from cropcube.areas.class_map import ClassMap
from cropcube.areas.design import SUFFIX as DESIGN
from cropcube.areas.rotation import rotation_of
from cropcube.areas.tally import tally
from cropcube.errors import InputError, as_input_error
from cropcube.job.assess import SampleTable
from cropcube.job.sites import SiteYear
from cropcube.progress import say
from cropcube.reading.labels import Labels
from cropcube.results.maps import MapResult, RotationResult
from cropcube.steps.tiled import StartPool
from cropcube.store.cog import read_map_header
from cropcube.store.files import fingerprint, read_record, stamp, write_json

if TYPE_CHECKING:  # tables load pandas, which a job of imagery alone does not need
    from cropcube.reading.field_data import FieldData

MAP, SAMPLE = "map.tif", "sample.xlsx"
AREAS = ("areas.csv", "areas.xlsx", "areas.parquet")
ROTATION = ("rotation.csv", "rotation.xlsx", "rotation.parquet", "rotation.json")
_ALGORITHM = 1


def check_references(units: Sequence[SiteYear]) -> None:
    """Read the field data before any pixel is. Raises InputError."""
    years: dict[tuple[str | None, Path | None], int] = {}
    for unit in units:
        path, data = _reference(unit), _field_data(unit)
        is_reused = years.setdefault((unit.site, path), unit.year) != unit.year
        if data and is_reused and not _has_years(data):
            raise InputError(
                f"{path} would be the reference of several years, but crops change; give it a "
                "year column, or put {year} in its name"
            )
    wanted = [path for unit in units if unit.assess.reference and (path := _reference(unit))]
    if wanted and not any(path.exists() for path in wanted):
        raise InputError(f"the reference {wanted[0]} does not exist; paths are from the job file")


def _has_years(data: "FieldData") -> bool:
    from cropcube.reading.field_data import YEAR

    return bool(data.table.find(*YEAR))


def identity(unit: SiteYear) -> object:
    """What an assessment depends on, besides the map and its label rasters."""
    files = [_reference(unit), _filled(unit.assess.design, unit)]
    if files[0] and files[0].suffix.lower() == ".shp":
        files.append(files[0].with_suffix(".dbf"))
    outlines = {name: zone.wkb_hex for name, zone in unit.area.zones.items()}
    return _ALGORITHM, repr(unit.assess), [stamp(str(file)) for file in files if file], outlines


def assess_map(
    unit: SiteYear, labels: Labels | None, note: str, start_pool: StartPool
) -> MapResult:
    """Field data come before `labels`. `note` says why there are no labels."""
    map, table = _opened(unit), unit.assess
    zones.save_beside(map, unit.area)
    if table.sample and not (unit.folder / SAMPLE).exists():
        _draw(unit, map, table.sample, start_pool)
    data, notes = _field_data(unit), []
    if data and (data := data.of_year(unit.year)).classes(map.tags.classes).any():
        design = table.design and str(_filled(table.design, unit))
        result = measuring.against_field_data(map, unit.area, data, design, start_pool)
    else:
        if path := _reference(unit):
            notes.append(f"{path.name} has no labels for {unit.year} yet; add them and run again")
        if labels:
            result = measuring.against_raster(map, unit.area, labels, start_pool)
        else:
            result = replace(measuring.counted(tally(map, unit.area, start_pool)), note=note)
    if overlap := zones.overlap_in(unit.area):
        notes.append(f"{overlap}, and shared ground counts only in the later one")
    notes += result.notes
    return replace(result, title=unit.title, unit=table.unit, notes=notes, tables=list(AREAS))


def write_tables(result: MapResult) -> None:
    from cropcube.areas import sheets

    for name in AREAS:
        sheets.write_areas(result.path.with_name(name), result)


def rotations(units: Sequence[SiteYear], start_pool: StartPool) -> list[RotationResult]:
    """Write the tables of each site with several finished maps, beside its years' folders."""
    results = []
    for _, group in groupby(units, lambda unit: unit.site):
        if len(years := sorted(group, key=lambda unit: unit.year)) > 1:
            results.append(_rotation(years, start_pool))
    return results


def _rotation(years: Sequence[SiteYear], start_pool: StartPool) -> RotationResult:
    from cropcube.areas import sheets

    *tables, summary = (years[0].folder.parent / name for name in ROTATION)
    outlines = {name: zone.wkb_hex for name, zone in years[0].area.zones.items()}
    maps = [(unit.title, stamp(str(unit.folder / MAP))[1:]) for unit in years]
    mark = fingerprint(_ALGORITHM, maps, outlines, years[0].assess.unit)
    if (record := read_record(summary, mark)) and all(path.exists() for path in tables):
        del record["fingerprint"]
        return replace(RotationResult(**record), tables=tables)
    opened = {str(unit.year): _opened(unit) for unit in years}
    areas = {str(unit.year): unit.area for unit in years}
    result = rotation_of(opened, areas, years[0].assess.unit, start_pool)
    result = replace(result, title=f"{years[0].title} to {years[-1].year}")
    for path in tables:
        sheets.write_rotation(path, result)
    write_json(summary, {"fingerprint": mark, **asdict(result)})
    return replace(result, tables=tables)


def _opened(unit: SiteYear) -> ClassMap:
    grid, tags = read_map_header(unit.folder / MAP)
    assert tags, "a job's map always has them"
    return ClassMap(unit.folder / MAP, grid, tags)


def _draw(unit: SiteYear, map: ClassMap, table: SampleTable, start_pool: StartPool) -> None:
    from cropcube.areas.drawing import draw, export

    sheet, counts = unit.folder / SAMPLE, tally(map, unit.area, start_pool)
    if sheet.with_suffix(DESIGN).exists():  # the sheet is away, being labelled
        return
    if counts.pixels[:, 1:].any():
        with as_input_error(f"the sample of {unit.title}: "):
            design = draw(counts, table.wanted, table.per_zone, table.seed, start_pool)
        say(f"drew {export(design, sheet, table.accuracy).points:,} points to label in {sheet}")


def _filled(text: str | None, unit: SiteYear) -> Path | None:
    if text is None:
        return None
    return Path(text.replace("{year}", str(unit.year)).replace("{site}", unit.site or ""))


def _reference(unit: SiteYear) -> Path | None:
    own = unit.folder / SAMPLE if unit.assess.sample else None
    return _filled(unit.assess.reference, unit) or own


def _field_data(unit: SiteYear) -> "FieldData | None":
    if (path := _reference(unit)) is None or not path.exists():
        return None
    from cropcube.reading.field_data import read_field_data

    options = unit.assess.model_dump(include={"label", "datum", "crs", "layer", "encoding"})
    return read_field_data(path, **options)
