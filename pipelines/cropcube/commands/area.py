"""`cropcube area`: the area of each class, by zone."""

from dataclasses import replace
from typing import Unpack

from cropcube.areas.measuring import counted
from cropcube.areas.tally import tally
from cropcube.commands.assess import against_file
from cropcube.commands.map_options import Classes, ReferenceOptions, open_map, table_path, zoned
from cropcube.commands.options import located
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError, as_input_error
from cropcube.reading.field_options import is_field_data
from cropcube.results.maps import AreaResult, in_unit
from cropcube.tables.units import unit_named
from cropcube_catalog.paths import AnyPath


@as_input_error()
def area(
    map: str | AnyPath,
    *,
    reference: str | AnyPath | None = None,
    year: int | None = None,
    classes: Classes = None,
    zones: str | AnyPath | None = None,
    zone_field: str | None = None,
    where: str | None = None,
    unit: str = "ha",
    out: str | AnyPath | None = None,
    encoding: str = "utf-8",
    **field: Unpack[ReferenceOptions],
) -> AreaResult:
    """Count true ground area and, with a labelled sample as `reference`, estimate it without bias.

    `classes` explains the codes of a raster that cropcube did not make, such as CDL. `unit` is ha,
    acre or mu. `out` is a table to write. Raises InputError.
    """
    opened, unit, table = open_map(map, classes), unit_named(unit), table_path(out)
    if opened.grid.crs is None:
        raise InputError(f"{opened.path} has no CRS, so its pixels have no area; save it with one")
    ground = zoned(opened, zones, zone_field, where, encoding)
    if reference and not is_field_data(reference):
        raise InputError(f"{reference} is no table or vector file; for a raster, use `assess`")
    if reference:
        result = against_file(opened, ground, located(reference), year, encoding, field, classes)
    elif given := [name for name, value in {**field, "year": year}.items() if value]:
        raise InputError(f"the option {given[0]} is about a reference; give one")
    else:
        result = counted(tally(opened, ground, thread_pool))
    if table:
        from cropcube.areas.sheets import write_areas

        write_areas(table, replace(result, unit=unit))
    areas = in_unit(result.hectares, unit)
    return AreaResult(result.title, result.path, unit, areas, result.notes, table)
