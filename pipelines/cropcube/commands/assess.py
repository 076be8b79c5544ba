"""`cropcube assess`: a map's accuracy against a reference raster."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import shapely

from cropcube.commands.label_codes import scheme_for
from cropcube.commands.options import class_scheme, path_list
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError, as_input_error
from cropcube.reading.datasets import rasters_in
from cropcube.reading.labels import Labels
from cropcube.results.maps import MapResult
from cropcube.space.area import Area
from cropcube.steps.tally import tally_map
from cropcube.store.cog import MapTags, read_map_header


@as_input_error()
def assess(
    map: str | Path,
    reference: str | Path,
    *,
    classes: str | Mapping[str, Sequence[int]] | None = None,
) -> MapResult:
    """Compare a map with a reference raster, or a folder of them, on any grid.

    `classes` turns the reference's codes into the map's classes; by default they are the codes
    that the model was trained on. Pixels that it was trained on are left out. Raises InputError.
    """
    path, source = path_list([map, reference])
    grid, tags = read_map_header(path)
    files = rasters_in(source) if source.is_dir() else [source]
    if tags is None:
        if not classes:
            raise InputError(
                f"{path} does not name its classes; give --classes, such as cdl-corn-soy"
            )
        tags = MapTags(class_scheme(classes), shapely.Polygon())
    scheme = scheme_for(files, class_scheme(classes) if classes else tags.classes)
    if sorted(scheme.names) != sorted(tags.classes.names):
        raise InputError(
            f"the map's classes are {', '.join(tags.classes.names)}, but the reference's are "
            f"{', '.join(scheme.names)}; give --classes with the map's names"
        )
    in_order = sorted(scheme.classes, key=lambda each: tags.classes.names.index(each.name))
    scheme = replace(scheme, classes=tuple(in_order))
    labels = Labels.from_files([str(file) for file in files], grid, scheme)
    if not labels.files:
        raise InputError(f"the reference {source} does not overlap the map {path}")
    result = tally_map(path, Area.of_grid(grid), tags, labels, thread_pool)
    if result.accuracy is None:
        raise InputError(
            f"there is nothing to assess: {result.note}; use a reference from elsewhere"
        )
    return result
