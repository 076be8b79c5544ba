"""A job's [assess] table: samples, accuracy, and tables of areas and rotations."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from itertools import groupby

from cropcube.areas import measuring, zones
from cropcube.areas.class_map import ClassMap
from cropcube.areas.design import SUFFIX as DESIGN
from cropcube.areas.design import Design
from cropcube.areas.rotation import rotation_of
from cropcube.areas.tally import tally
from cropcube.engines.results import StartPool
from cropcube.errors import InputError, as_input_error
from cropcube.job.schema import MapTable
from cropcube.job.sites import SiteYear
from cropcube.progress import say
from cropcube.reading.field_options import FieldOptions, is_field_data
from cropcube.reading.labels import Labels
from cropcube.results.maps import MapResult, RotationResult
from cropcube.steps.exporting import map_path, opened
from cropcube.steps.labels import check_years
from cropcube.store import formats
from cropcube.store.files import fingerprint, stamp
from cropcube.store.inputs import stamps
from cropcube_catalog.paths import AnyPath, path_of, write_bytes
from cropcube_models.allocation import DECLARED
from cropcube_models.classes import ClassScheme

SAMPLE = "sample.xlsx"
AREAS = ("areas.csv", "areas.xlsx", "areas.parquet")
ROTATION = ("rotation.csv", "rotation.xlsx", "rotation.parquet", "rotation.json")
_DRAWING = ".sample-unfinished"
_ALGORITHM = 2


def check_references(units: Sequence[SiteYear], scheme: ClassScheme) -> None:
    """Read the field data before any pixel is. Raises InputError."""
    paths = [(unit, path) for unit in units if (path := _reference(unit))]
    found = [(unit, path) for unit, path in paths if path.is_file()]
    wanted = [path for unit, path in paths if unit.assess.reference]
    if wanted and not any(unit.assess.reference for unit, _ in found):
        raise InputError(f"the reference {wanted[0]} does not exist; paths are from the job file")
    if raster := next((path for _, path in found if not is_field_data(path)), None):
        raise InputError(f"the reference {raster} is no table or vector file; give it in [labels]")
    check_years(
        (
            unit,
            Labels.from_files([str(path)], unit.area.grid, scheme, None, _options(unit), unit.year),
        )
        for unit, path in found
    )


def identity(unit: SiteYear) -> object:
    """What an assessment depends on, besides the map and its label rasters."""
    design = None if unit.assess.design in DECLARED else _filled(unit.assess.design, unit)
    files = [stamps(file) for file in (_reference(unit), design) if file]
    return _ALGORITHM, repr(unit.assess), files, _outlines(unit)


def draw_sample(unit: SiteYear, map: ClassMap, start_pool: StartPool) -> None:
    """Once only. A design without its sheet means that the sheet is away, being labelled."""
    table, sheet, unfinished = unit.assess.sample, unit.folder / SAMPLE, unit.folder / _DRAWING
    if table is None:
        return
    from cropcube.areas.drawing import draw, export, write_sheet

    if sheet.is_file():
        pass
    elif sheet.with_suffix(DESIGN).is_file():
        if unfinished.is_file():  # a run died between the two files
            write_sheet(Design.load(sheet.with_suffix(DESIGN)), sheet)
    elif (counts := tally(map, unit.area, start_pool)).pixels[:, 1:].any():
        with as_input_error(f"the sample of {unit.title}: "):
            design = draw(counts, table.wanted, table.per_zone, table.seed, start_pool)
        write_bytes(unfinished, b"")
        say(f"drew {export(design, sheet, table.accuracy).points:,} points to label in {sheet}")
    unfinished.unlink(missing_ok=True)


def assess_map(
    unit: SiteYear, map: ClassMap, labels: Labels | None, note: str, start_pool: StartPool
) -> MapResult:
    """Field data come before `labels`. `note` says why there are no labels."""
    zones.save_beside(map, unit.area)
    path, notes = _reference(unit), []
    result = _against(path, unit, map, start_pool) if path and path.is_file() else None
    if result is None:
        if path:
            notes.append(f"{path.name} has no labels for {unit.year} yet; add them and run again")
        if labels:
            result = measuring.against_labels(map, unit.area, labels, start_pool)
        else:
            result = replace(measuring.counted(tally(map, unit.area, start_pool)), note=note)
    result = measuring.explained(result, map)
    if overlap := zones.overlap_in(unit.area):
        notes.append(f"{overlap}, and shared ground counts only in the later one")
    notes += result.notes
    return replace(result, title=unit.title, unit=unit.assess.unit, notes=notes, tables=list(AREAS))


def _against(
    path: AnyPath, unit: SiteYear, map: ClassMap, start_pool: StartPool
) -> MapResult | None:
    """None if the file has no labels for the year."""
    from cropcube.reading.field_data import read_field_data

    options, design = _options(unit), _filled(unit.assess.design, unit)
    if not design and (outlines := measuring.outlines_in(path, map, options, unit.year)):
        return measuring.against_labels(map, unit.area, outlines, start_pool)
    data = read_field_data(path, **asdict(options)).of_year(unit.year)
    if not data.classes(map.tags.classes).any():
        return None
    given = str(design) if design else None
    return measuring.against_field_data(map, unit.area, data, given, start_pool)


def write_tables(result: MapResult) -> None:
    from cropcube.areas import sheets

    for name in AREAS:
        sheets.write_areas(result.path.with_name(name), result)


def rotations(
    units: Sequence[SiteYear], table: MapTable, start_pool: StartPool
) -> list[RotationResult]:
    """Write the tables of each site with several finished maps, beside its years' folders."""
    results = []
    for _, group in groupby(units, lambda unit: unit.site):
        if len(years := sorted(group, key=lambda unit: unit.year)) > 1:
            results.append(_rotation(years, table, start_pool))
    return results


def _rotation(years: Sequence[SiteYear], table: MapTable, start_pool: StartPool) -> RotationResult:
    from cropcube.areas import sheets

    *tables, summary = (years[0].folder.parent / name for name in ROTATION)
    versions = [(unit.title, stamp(map_path(unit, table))[1:]) for unit in years]
    mark = fingerprint(_ALGORITHM, versions, _outlines(years[0]), years[0].assess.unit)
    record = formats.ROTATION.made_from(summary, mark)
    if record and all(path.is_file() for path in tables):
        return replace(RotationResult(**record), tables=tables)
    summary.unlink(missing_ok=True)
    maps = {str(unit.year): opened(map_path(unit, table)) for unit in years}
    areas = {str(unit.year): unit.area for unit in years}
    result = rotation_of(maps, areas, years[0].assess.unit, start_pool)
    result = replace(result, title=f"{years[0].title} to {years[-1].year}")
    for path in tables:
        sheets.write_rotation(path, result)
    formats.ROTATION.write(summary, {"fingerprint": mark, **vars(result)})
    return replace(result, tables=tables)


def _outlines(unit: SiteYear) -> list[tuple[str, str]]:
    """In order, since the later of two zones gets the ground that they share."""
    return [(name, sha256(zone.wkb).hexdigest()) for name, zone in unit.area.zones.items()]


def _filled(text: str | None, unit: SiteYear) -> AnyPath | None:
    if text is None:
        return None
    return path_of(text.replace("{year}", str(unit.year)).replace("{site}", unit.site or ""))


def _reference(unit: SiteYear) -> AnyPath | None:
    own = unit.folder / SAMPLE if unit.assess.sample else None
    return _filled(unit.assess.reference, unit) or own


def _options(unit: SiteYear) -> FieldOptions:
    table = unit.assess
    return FieldOptions(table.label, table.datum, table.crs, table.layer, table.encoding)
