"""`cropcube rotation`: the area that went from class to class between maps."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cropcube.areas.rotation import rotation_of
from cropcube.commands.map_options import Classes, open_map, table_path, zoned
from cropcube.commands.options import path_list
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError, as_input_error
from cropcube.results.maps import RotationResult
from cropcube.tables.units import unit_named


@as_input_error()
def rotation(
    maps: Sequence[str | Path],
    *,
    classes: Classes = None,
    zones: str | Path | None = None,
    zone_field: str | None = None,
    where: str | None = None,
    unit: str = "ha",
    out: str | Path | None = None,
    encoding: str = "utf-8",
) -> RotationResult:
    """Cross each map with the next, earliest first, on any grids. Raises InputError."""
    paths, unit, table = path_list(maps), unit_named(unit), table_path(out)
    if len(set(paths)) < max(2, len(paths)):
        raise InputError("a rotation needs two or more different maps; give them earliest first")
    common = os.path.commonpath(paths)
    opened = {os.path.relpath(path, common): open_map(path, classes) for path in paths}
    earlier = list(opened.items())[:-1]
    areas = {name: zoned(map, zones, zone_field, where, encoding) for name, map in earlier}
    result = rotation_of(opened, areas, unit, thread_pool)
    if table:
        from cropcube.areas.sheets import write_rotation

        write_rotation(table, result)
    return replace(result, tables=[table] if table else [])
