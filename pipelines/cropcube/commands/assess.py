"""`cropcube assess`: a map's accuracy, and its areas, against any reference."""

from dataclasses import replace
from typing import Unpack

from cropcube.areas import measuring
from cropcube.areas.class_map import ClassMap
from cropcube.commands.label_codes import scheme_for
from cropcube.commands.map_options import Classes, ReferenceOptions, open_map, table_path, zoned
from cropcube.commands.options import class_scheme, located
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError, as_input_error
from cropcube.reading.datasets import rasters_in
from cropcube.reading.field_options import FieldOptions, is_field_data
from cropcube.results.maps import MapResult
from cropcube.space.area import Area
from cropcube.tables.units import unit_named
from cropcube_catalog.paths import AnyPath
from cropcube_models.classes import ClassScheme


@as_input_error()
def assess(
    map: str | AnyPath,
    reference: str | AnyPath,
    *,
    year: int | None = None,
    classes: Classes = None,
    zones: str | AnyPath | None = None,
    zone_field: str | None = None,
    where: str | None = None,
    unit: str = "ha",
    out: str | AnyPath | None = None,
    encoding: str = "utf-8",
    **field: Unpack[ReferenceOptions],
) -> MapResult:
    """Compare a map with a raster or a folder of them, field data, or a labelled sample.

    Only a probability sample gives intervals and bias-adjusted areas. `classes` turns a reference
    raster's codes into the map's classes; by default they are the codes that the model was trained
    on. Ground that it was trained on is left out. `year` is the map's, for field data of several.
    `out` is a table to write. Raises InputError.
    """
    source, unit, table = located(reference), unit_named(unit), table_path(out)
    is_raster = source.is_dir() or not is_field_data(source)
    opened = open_map(map, classes, is_coded=not is_raster)
    area = zoned(opened, zones, zone_field, where, encoding)
    if table and not opened.grid.crs:
        raise InputError(f"{opened.path} has no CRS, so it has no areas to write; leave out --out")
    if is_raster:
        result = _against_raster(opened, area, source, classes)
    else:
        outlined = _against_outlines(opened, area, source, year, encoding, field)
        result = outlined or against_file(opened, area, source, year, encoding, field, classes)
    result = measuring.explained(result, opened)
    if result.accuracy is None and result.reference != "sample":
        raise InputError(f"there is nothing to assess in {source}: {result.note}")
    result = replace(result, unit=unit, tables=[str(table)] if table else [])
    if table:
        from cropcube.areas.sheets import write_areas

        write_areas(table, result)
    return result


def against_file(
    map: ClassMap,
    area: Area,
    path: AnyPath,
    year: int | None,
    encoding: str,
    field: ReferenceOptions,
    classes: Classes,
) -> MapResult:
    from cropcube.reading.field_data import read_field_data

    options, scheme = dict(field), map.tags.classes
    design = options.pop("design", None)
    data = read_field_data(path, encoding=encoding, **options)  # type: ignore[arg-type]
    if not len((data := data.of_year(year)).labels):
        raise InputError(f"{path} has no row of {year}; check --year")
    if classes:
        map = replace(map, tags=replace(map.tags, classes=_ordered(class_scheme(classes), scheme)))
    return measuring.against_field_data(
        map, area, data, str(design) if design else None, thread_pool
    )


def _against_outlines(
    map: ClassMap,
    area: Area,
    path: AnyPath,
    year: int | None,
    encoding: str,
    field: ReferenceOptions,
) -> MapResult | None:
    given = field.get("label"), field.get("datum"), field.get("crs"), field.get("layer")
    options = FieldOptions(*given, encoding)
    labels = None if field.get("design") else measuring.outlines_in(path, map, options, year)
    return measuring.against_labels(map, area, labels, thread_pool) if labels else None


def _against_raster(map: ClassMap, area: Area, source: AnyPath, classes: Classes) -> MapResult:
    from cropcube.reading.labels import Labels

    files = rasters_in(source) if source.is_dir() else [source]
    scheme = scheme_for(files, class_scheme(classes) if classes else map.tags.classes)
    hrefs = [str(file) for file in files]
    labels = Labels.from_files(hrefs, map.grid, _ordered(scheme, map.tags.classes))
    if not labels.files:
        raise InputError(f"the reference {source} does not overlap the map {map.path}")
    return measuring.against_labels(map, area, labels, thread_pool)


def _ordered(scheme: ClassScheme, like: ClassScheme) -> ClassScheme:
    if sorted(scheme.names) != sorted(like.names):
        raise InputError(
            f"the map's classes are {', '.join(like.names)}, but the reference's are "
            f"{', '.join(scheme.names)}; give --classes with the map's names"
        )
    in_order = sorted(scheme.classes, key=lambda each: like.names.index(each.name))
    return replace(scheme, classes=tuple(in_order))
