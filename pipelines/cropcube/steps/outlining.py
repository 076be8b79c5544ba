"""A job's maps as polygons."""

from dataclasses import replace

from cropcube.areas.class_map import ClassMap
from cropcube.areas.outlines import SUFFIXES, outline_map, wanted_classes, write_outlines
from cropcube.errors import InputError
from cropcube.job.schema import MapTable
from cropcube.results.maps import MapResult
from cropcube.store.cog import read_map_header
from cropcube.store.files import fingerprint, read_record, stamp, write_json
from cropcube_models.networks import architecture_named

FILES = tuple(f"polygons{suffix}" for suffix in SUFFIXES)
_WRITTEN, _ALGORITHM = ".polygons.json", 1


def outlined(result: MapResult, table: MapTable, arch: str) -> MapResult:
    """With the polygons among its tables, if the job asks for them or the network is aerial."""
    paths, record = [result.path.with_name(name) for name in FILES], result.path.with_name(_WRITTEN)
    is_wanted = architecture_named(arch).is_aerial if table.polygons is None else table.polygons
    mark = fingerprint(_ALGORITHM, stamp(str(result.path))[1:], table.min_hectares)
    if not (is_wanted and read_record(record, mark) and all(path.exists() for path in paths)):
        for path in (*paths, record) if record.exists() else ():  # those of an earlier map
            path.unlink(missing_ok=True)
        if not is_wanted:
            return result
        grid, tags = read_map_header(result.path)
        assert tags, "a job's map always has them"
        map = ClassMap(result.path, grid, tags)
        try:
            found = outline_map(map, wanted_classes(map, ()), table.min_hectares)
        except InputError as error:  # too many, which is no reason to lose the rest of the job
            return replace(result, notes=[*result.notes, f"there are no polygons: {error}"])
        write_json(record, {"fingerprint": mark})
        for path in paths:
            write_outlines(path, found)
    return replace(result, tables=[*result.tables, *FILES])
