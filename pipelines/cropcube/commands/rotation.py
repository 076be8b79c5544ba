"""`cropcube rotation`: the area that went from class to class between maps."""

import os
from collections.abc import Sequence
from dataclasses import replace

from cropcube.areas.rotation import rotation_of
from cropcube.commands.map_options import Classes, open_map, table_path, zoned
from cropcube.commands.options import located
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError, as_input_error
from cropcube.results.maps import RotationResult
from cropcube.tables.units import unit_named
from cropcube_catalog.paths import AnyPath


@as_input_error()
def rotation(
    maps: Sequence[str | AnyPath],
    *,
    classes: Classes = None,
    zones: str | AnyPath | None = None,
    zone_field: str | None = None,
    where: str | None = None,
    unit: str = "ha",
    out: str | AnyPath | None = None,
    encoding: str = "utf-8",
) -> RotationResult:
    """Cross each map with the next, earliest first, on any grids. Raises InputError."""
    listed = [maps] if isinstance(maps, str | AnyPath) else maps
    paths, unit, table = [located(map) for map in listed], unit_named(unit), table_path(out)
    if len(set(paths)) < max(2, len(paths)):
        raise InputError("a rotation needs two or more different maps; give them earliest first")
    names = [f"/{path}" for path in paths]
    titles = [os.path.relpath(name, os.path.commonpath(names)) for name in names]
    opened = {title: open_map(path, classes) for title, path in zip(titles, paths, strict=True)}
    earlier = list(opened.items())[:-1]
    areas = {name: zoned(map, zones, zone_field, where, encoding) for name, map in earlier}
    result = rotation_of(opened, areas, unit, thread_pool)
    if table:
        from cropcube.areas.sheets import write_rotation

        write_rotation(table, result)
    return replace(result, tables=[table] if table else [])
