"""A map against field points and polygons that are no probability sample."""

import math
from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.areas.class_map import ClassMap
from cropcube.engines.results import StartPool, in_order
from cropcube.reading.field_data import Shapes
from cropcube.results.maps import MapResult
from cropcube.space.masks import LEAST_POLYGON, burn, mask_of, outline, polygons_of
from cropcube.space.windows import Window
from cropcube_models.accuracy import Accuracy, confusion

NO_SAMPLE = "the field data are no probability sample; draw one with `cropcube sample`"


@dataclass(frozen=True, eq=False)
class _FieldsTask:
    """Gives the confusion matrix of a window's fields, and their pixels on training ground."""

    map: ClassMap
    window: Window
    piece: BaseGeometry  # of the boundary
    fields: Shapes
    labels: NDArray[np.uint8]

    def __call__(self) -> tuple[NDArray[np.int64], int]:
        map, window = self.map, self.window
        reference = np.insert(self.labels, 0, 0)[burn(list(self.fields), window)]
        mapped = map.read(window) * mask_of(self.piece, window)
        seen = mask_of(polygons_of(map.trained_on.intersection(outline(window))), window)
        left_out = int((seen & (reference > 0) & (mapped > 0)).sum())
        return confusion(reference * ~seen, mapped, len(map.names)), left_out


def checked(
    result: MapResult,
    map: ClassMap,
    boundary: BaseGeometry,
    lonlat: Shapes,
    classes: NDArray[np.uint8],
    start_pool: StartPool,
    why: str = NO_SAMPLE,
) -> MapResult:
    """A point counts once, and a polygon once for each pixel whose centre it holds.

    `why` says what keeps the data from giving intervals.
    """
    notes = [*result.notes]
    if unlabelled := int((classes == 0).sum()):
        notes.append(f"{unlabelled:,} rows with no label are left out")
    shapes, owner = shapely.get_parts(lonlat[classes > 0], return_index=True)
    shapes, classes = shapely.transform(shapes, map.place), classes[classes > 0][owner]
    is_field = (shapely.area(shapes) >= LEAST_POLYGON) & shapely.intersects(
        shapes, outline(map.whole)
    )

    places = shapely.get_coordinates(shapely.point_on_surface(shapes[~is_field]))
    cols, rows = np.floor(places).astype(np.int64).T
    mapped, is_seen = map.at(rows, cols, start_pool), map.is_trained_on(rows, cols)
    mapped *= shapely.intersects_xy(boundary, cols + 0.5, rows + 0.5)
    matrix = confusion(classes[~is_field] * ~is_seen, mapped, len(map.names))
    left_out = int((is_seen & (mapped > 0)).sum())
    if missed := int((mapped == 0).sum()):
        notes.append(
            f"{missed:,} of {len(shapes):,} places are outside the area or on unmapped land"
        )
    tasks = _tasks(map, boundary, shapes[is_field], classes[is_field])
    for counts, seen in in_order(tasks, start_pool, "fields"):
        matrix, left_out = matrix + counts, left_out + seen

    note = ""
    if not len(classes):
        note = "no row has a label yet"
    elif not matrix.any() and left_out:
        note = "the model was trained on every labelled place; test on others"
    elif not matrix.any():
        note = "no labelled place is on mapped ground (are longitude and latitude swapped?)"
    return replace(
        result,
        accuracy=Accuracy.from_confusion(matrix, map.names).to_json() if matrix.any() else None,
        training_pixels=left_out,
        note=note,
        reference="field data",
        hectares=[entry | {"note": why} for entry in result.hectares],
        notes=notes,
    )


def _tasks(
    map: ClassMap, boundary: BaseGeometry, fields: Shapes, labels: NDArray[np.uint8]
) -> list[_FieldsTask]:
    tree, tasks = shapely.STRtree(fields), []
    shapely.prepare(boundary)
    for tile in map.tiles(map.whole) if len(fields) else ():
        if len(here := np.sort(tree.query(outline(tile)))):
            left, top, right, bottom = shapely.total_bounds(fields[here])
            reach = Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
            if window := reach.overlap(tile):
                box = outline(window)
                piece = box if boundary.covers(box) else polygons_of(boundary.intersection(box))
                tasks.append(_FieldsTask(map, window, piece, fields[here], labels[here]))
    return tasks
