"""`cropcube assess`: a map's accuracy against a reference raster."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from cropcube.commands.options import class_scheme, path_list
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError, as_input_error
from cropcube.reading.datasets import open_dataset, rasters_in
from cropcube.reading.labels import Labels
from cropcube.results import MapResult
from cropcube.space.area import Area
from cropcube.steps.tally import tally_map
from cropcube.store.cog import MapTags, read_map_header
from cropcube_models.classes import ClassScheme, custom_scheme

_PEEK = 1024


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
    scheme = class_scheme(classes) if classes else _scheme_of(files[0], path, tags)
    tags = tags or MapTags(scheme, shapely.Polygon())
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


def _scheme_of(reference: Path, map: Path, tags: MapTags | None) -> ClassScheme:
    """How to read a reference when the user has not said."""
    if tags is None:
        raise InputError(f"{map} does not name its classes; give --classes, such as cdl-corn-soy")
    if own := read_map_header(reference)[1]:
        return custom_scheme({name: [n] for n, name in enumerate(own.classes.names, 1)})
    with open_dataset(str(reference)) as dataset:
        shape = tuple(min(side, _PEEK) for side in dataset.shape)
        codes = np.unique(dataset.read(1, out_shape=shape, masked=True).compressed())
    codes, names = codes[codes != 0], tags.classes.names
    if (
        np.isin(codes, range(1, len(names) + 1)).all()
        and (tags.classes.encode(codes) != codes).any()
    ):
        numbered = ",".join(f"{name}={number}" for number, name in enumerate(names, 1))
        raise InputError(
            f"{reference} holds only {codes.tolist()}, which may be class numbers or codes of the "
            f"scheme {tags.classes.name}; give --classes {numbered} if they are class numbers, or "
            "else the scheme"
        )
    return tags.classes
