"""The arguments that the commands which measure a map share."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import shapely

from cropcube.areas.class_map import ClassMap
from cropcube.areas.zones import area_of
from cropcube.commands.label_codes import scheme_for
from cropcube.commands.options import class_scheme, located
from cropcube.errors import InputError
from cropcube.reading.datasets import open_dataset
from cropcube.reading.field_options import is_table
from cropcube.space.area import Area
from cropcube.space.grid import check_size
from cropcube.store.cog import MapTags, read_map_header
from cropcube_catalog.paths import AnyPath

Classes = str | Mapping[str, Sequence[int]] | None


class ReferenceOptions(TypedDict, total=False):
    """The options of `read_field_data`, and the sample's design."""

    label: str | None
    datum: str | None
    crs: str | None
    layer: str | None
    design: str | AnyPath | None


def open_map(map: str | AnyPath, classes: Classes, *, is_coded: bool = True) -> ClassMap:
    """A cropcube map, or any raster whose codes `classes` explains. Raises InputError."""
    path = located(map)
    if path.suffix == ".tif" and not path.is_file() and path.with_suffix(".vrt").is_file():
        raise InputError(f"{path} does not exist; a very large map is {path.with_suffix('.vrt')}")
    if is_table(path):
        raise InputError(
            f"{path} is a table, not a map; `cropcube predict` gives the accuracy of a table that "
            "has a label column"
        )
    grid, tags = read_map_header(path)
    check_size(grid.width, grid.height, f"{path} is", "cut it into parts")
    with open_dataset(str(path)) as dataset:
        if dataset.count != 1 or dataset.descriptions[0] == "confidence":
            raise InputError(f"{path} is not one band of classes; give a class raster")
    if tags:
        return ClassMap(path, grid, tags.exactly(grid))
    if not classes:
        raise InputError(f"{path} does not name its classes; give --classes, such as cdl-corn-soy")
    scheme = scheme_for([path], class_scheme(classes)) if is_coded else class_scheme(classes)
    return ClassMap(path, grid, MapTags(scheme, shapely.Polygon()), is_coded)


def zoned(
    map: ClassMap, zones: str | AnyPath | None, field: str | None, where: str | None, encoding: str
) -> Area:
    return area_of(map, located(zones) if zones else None, field, where, encoding)


def table_path(out: str | AnyPath | None) -> AnyPath | None:
    """Checked before the work, so that none is lost to a wrong name."""
    if out is None:
        return None
    from cropcube.areas.sheets import check_out

    check_out(path := located(out))
    return path
