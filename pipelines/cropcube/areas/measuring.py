"""Measuring a map against each kind of reference, or none."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.areas import figures, zones
from cropcube.areas.class_map import ClassMap
from cropcube.areas.tally import Layer, Tally, tally
from cropcube.engines.results import StartPool
from cropcube.reading.field_options import VECTORS, FieldOptions
from cropcube.results.maps import MapResult
from cropcube.space.area import Area
from cropcube.space.masks import mask_of, polygons_of
from cropcube.space.windows import Window
from cropcube_catalog.paths import AnyPath, path_of
from cropcube_models.accuracy import Accuracy
from cropcube_models.allocation import DECLARED

if TYPE_CHECKING:
    from cropcube.reading.field_data import FieldData
    from cropcube.reading.labels import Labels

_NO_SAMPLE = "pixel counts carry the map's errors; for estimates, label a `cropcube sample`"
_CELLS = (
    "any field data count as training ground with the square kilometre around them, since their "
    "exact places are known only where the model was trained: map and assess there"
)


@dataclass(frozen=True)
class _Reference:
    """Reads class numbers, and `mark` for a label on training ground."""

    labels: "Labels"
    trained_on: BaseGeometry
    mark: int

    def __call__(self, window: Window) -> NDArray[np.uint8]:
        classes = self.labels.read(window)
        rectangle = (window.left - 1, window.top - 1, window.right + 1, window.bottom + 1)
        if (seen := polygons_of(shapely.clip_by_rect(self.trained_on, *rectangle))).area:
            classes = np.where(mask_of(seen, window) & (classes > 0), np.uint16(self.mark), classes)
        return classes


def counted(counts: Tally) -> MapResult:
    map = counts.map
    by_zone = figures.by_zone(counts, counts.pixels.sum(axis=2))
    pixels = figures.by_name(map.names, by_zone.pop(None))
    named = {str(zone): figures.by_name(map.names, values) for zone, values in by_zone.items()}
    entries = figures.counted(counts, _NO_SAMPLE) if map.grid.crs else []
    return MapResult(map.path.name, map.path, pixels, named, None, 0, hectares=entries)


def explained(result: MapResult, map: ClassMap) -> MapResult:
    """Say so if whole cells were left out, where the user who trained the model loses less."""
    if not (map.tags.key and result.training_pixels):
        return result
    if result.accuracy is None:
        return replace(result, note=f"{result.note} ({_CELLS})")
    return replace(result, notes=[*result.notes, _CELLS])


def outlines_in(
    path: AnyPath, map: ClassMap, options: FieldOptions, year: int | None
) -> "Labels | None":
    """None unless the file holds what training takes for outlines, which label the whole map."""
    if not (path.suffix.lower() in (*VECTORS, ".parquet") and len(map.names) == 2 and map.grid.crs):
        return None
    from cropcube.reading.labels import Labels

    labels = Labels.from_files([str(path)], map.grid, map.tags.classes, None, options, year)
    return labels if any(file.fields and file.fields.outlined for file in labels.files) else None


def against_labels(map: ClassMap, area: Area, labels: "Labels", start_pool: StartPool) -> MapResult:
    """Pixel by pixel, against rasters, outlines or field data laid on the map's grid."""
    mark, trained_on = len(map.names) + 1, map.trained_on
    layer = Layer(lambda tile: _Reference(labels.near(tile), trained_on, mark), mark + 1)
    counts = tally(map, area, start_pool, layer)
    crossed = counts.pixels.sum(axis=0)[1:]
    matrix, left_out = crossed[:, 1:mark].T, int(crossed[:, mark].sum())
    fields = [file.fields for file in labels.files if file.fields]
    notes = [
        f"all ground outside the outlines of {each.path.name} counts as '{map.names[1]}'"
        for each in fields
        if each.outlined
    ]
    kind = "field data" if len(fields) == len(labels.files) and not notes else "raster"
    result = replace(counted(counts), training_pixels=left_out, reference=kind, notes=notes)
    if matrix.any():
        return replace(result, accuracy=Accuracy.from_confusion(matrix, map.names).to_json())
    if left_out:
        return replace(result, note="the model was trained on every labelled pixel")
    return replace(result, note="no pixel has both a class and a label")


def against_field_data(
    map: ClassMap, area: Area, data: "FieldData", design: str | None, start_pool: StartPool
) -> MapResult:
    """`design` is a design's file, or says how points from elsewhere were drawn.

    A sample speaks for the ground that it was drawn from, which then takes the place of `area`.
    """
    from cropcube.areas import labelled
    from cropcube.areas.estimating import estimated
    from cropcube.areas.field_check import checked

    classes, notes = data.classes(map.tags.classes), []
    if design and design.lower() in DECLARED:
        counts = tally(map, area, start_pool)
        sample = labelled.declared(data, classes, counts, design.lower(), start_pool)
    elif drawn := labelled.design_of(data, path_of(design) if design else None, map.path.parent):
        sample, frame = labelled.joined(data, classes, drawn), zones.laid(drawn.frame, map)
        if not frame.boundary.intersection(area.boundary).area:
            return replace(counted(tally(map, area, start_pool)), note="it samples other ground")
        if frame.boundary.symmetric_difference(area.boundary).area > 1e-3 * frame.boundary.area:
            notes.append("all figures are for the ground that was sampled")
        counts = tally(map, zones.with_zones(frame, area) if area.zones else frame, start_pool)
    else:
        result = counted(tally(map, area, start_pool))
        return checked(result, map, area.boundary, data.geometries, classes, start_pool)
    result = replace(counted(counts), notes=[*notes, *sample.notes])
    if flaw := sample.flaw or sample.shortage():
        if classes.any():
            result.notes.append("any accuracy is that of the labelled points, not weighted by area")
        return checked(
            result, map, counts.area.boundary, data.geometries, classes, start_pool, flaw
        )
    return estimated(result, counts, sample, start_pool)
