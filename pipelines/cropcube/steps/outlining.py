"""A job's maps as polygons."""

from dataclasses import replace
from functools import partial

from cropcube.areas.class_map import ClassMap
from cropcube.areas.outlines import (
    SUFFIXES,
    TooManyCornersError,
    outline_map,
    wanted_classes,
    write_outlines,
)
from cropcube.engines.results import StartPool, in_order
from cropcube.job.schema import MapTable
from cropcube.results.maps import MapResult
from cropcube.store import formats
from cropcube.store.files import fingerprint, stamp
from cropcube_models.networks import architecture_named

FILES = tuple(f"polygons{suffix}" for suffix in SUFFIXES)
_WRITTEN, _ALGORITHM = ".polygons.json", 2


def outlined(
    result: MapResult, map: ClassMap, table: MapTable, arch: str, start_pool: StartPool
) -> MapResult:
    """With the polygons among its tables, if the job asks for them or the network is aerial."""
    paths, record = [map.path.with_name(name) for name in FILES], map.path.with_name(_WRITTEN)
    is_wanted = architecture_named(arch).is_aerial if table.polygons is None else table.polygons
    mark = fingerprint(_ALGORITHM, stamp(map.path)[1:], table.min_hectares)
    is_current = is_wanted and formats.MAP.made_from(record, mark) is not None
    if not (is_current and all(path.is_file() for path in paths)):
        for path in (*paths, record) if record.is_file() else ():  # those of an earlier map
            path.unlink(missing_ok=True)
        if not is_wanted:
            return result
        formats.MAP.write(record, {"fingerprint": None})  # the files are ours, but not yet whole
        (refusal,) = in_order([partial(_write, map, table.min_hectares)], start_pool, "polygons")
        if refusal:
            return replace(result, notes=[*result.notes, f"there are no polygons: {refusal}"])
        formats.MAP.write(record, {"fingerprint": mark})
    return replace(result, tables=[*result.tables, *FILES])


def _write(map: ClassMap, min_hectares: float) -> str:
    """Says why not, if there are too many: that is no reason to lose the rest of the job."""
    try:
        found = outline_map(map, wanted_classes(map, ()), min_hectares)
    except TooManyCornersError as error:
        return str(error)
    for name in FILES:
        write_outlines(map.path.with_name(name), found)
    return ""
