"""A map against field points and polygons that are no probability sample."""

from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.areas.class_map import ClassMap
from cropcube.reading.field_data import Shapes
from cropcube.results.maps import MapResult
from cropcube.space.masks import LEAST_POLYGON, burn, mask_of, outline, polygons_of
from cropcube_models.accuracy import Accuracy, confusion

NO_SAMPLE = "the field data are no probability sample; draw one with `cropcube sample`"
_TILE = 512


def checked(
    result: MapResult,
    map: ClassMap,
    boundary: BaseGeometry,
    lonlat: Shapes,
    classes: NDArray[np.uint8],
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
    mapped, is_seen = map.at(rows, cols), map.is_trained_on(rows, cols)
    mapped *= shapely.intersects_xy(boundary, cols + 0.5, rows + 0.5)
    matrix = confusion(classes[~is_field] * ~is_seen, mapped, len(map.names))
    left_out = int((is_seen & (mapped > 0)).sum())
    if missed := int((mapped == 0).sum()):
        notes.append(
            f"{missed:,} of {len(shapes):,} places are outside the area or on unmapped land"
        )

    fields, labels = shapely.STRtree(shapes[is_field]), classes[is_field]
    tiles, trained_on = list(map.whole.tiles(_TILE, map.whole.shape)), map.trained_on
    for number in np.unique(fields.query([outline(t) for t in tiles], predicate="intersects")[0]):
        tile, box = tiles[number], outline(tiles[number])
        here = np.sort(fields.query(box))
        reference = np.insert(labels[here], 0, 0)[burn(list(fields.geometries[here]), tile)]
        mapped = map.read(tile) * mask_of(polygons_of(boundary.intersection(box)), tile)
        seen = mask_of(polygons_of(trained_on.intersection(box)), tile)
        matrix += confusion(reference * ~seen, mapped, len(map.names))
        left_out += int((seen & (reference > 0) & (mapped > 0)).sum())

    note = ""
    if not len(classes):
        note = "no row has a label yet"
    elif not matrix.any() and left_out:
        note = "the model was trained on every labelled place"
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
