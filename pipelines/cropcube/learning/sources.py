"""Images and their labels, as the trainer reads them."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.reading.images import Image
from cropcube.reading.labels import Labels
from cropcube.space import grid as grids
from cropcube.space.area import Area
from cropcube.space.masks import mask_of, outline, polygons_of
from cropcube.space.windows import Window
from cropcube_models.pixels import Pixels

_CONTEXT = 24  # pixels of imagery around field data
_FIELD_VALUES = 2**26  # many points get less of it, so that training has the memory for them all


@dataclass(frozen=True)
class Source:
    """A window of an image with the labels inside `region`, as the trainer reads it."""

    image: Image
    label_files: Labels
    window: Window
    region: BaseGeometry
    year: int | None
    identity: object  # changes when the image's pixels do

    @property
    def shape(self) -> tuple[int, int]:
        return self.window.shape

    def on_grid(self, window: tuple[slice, slice]) -> Window:
        return Window.of(window).shifted(self.window.top, self.window.left)

    def pixels(self, window: tuple[slice, slice]) -> Pixels:
        return self.image.read(self.on_grid(window))

    def labels(self, window: tuple[slice, slice]) -> NDArray[np.uint8]:
        part = self.on_grid(window)
        shapely.prepare(self.region)
        if not self.region.intersects(outline(part)):
            return np.zeros(part.shape, np.uint8)
        classes = self.label_files.read(part)
        if not self.region.covers(outline(part)):
            classes *= mask_of(polygons_of(self.region.intersection(outline(part))), part)
        return classes


def sources_of(
    image: Image, labels: Labels, area: Area, year: int | None, identity: object
) -> list[Source]:
    """One source for each separate part of an area, so that the land between is never read."""
    whole = Window.whole(grids.shape_of(area.grid))
    sources, boundary, covered = [], area.boundary, area.covered
    if (fields := labels.field_ground) is not None:
        # A pixel wider, so that a point is known again on another grid.
        boundary = boundary.intersection(fields.buffer(1, join_style="mitre"))
        parts, channels = (
            shapely.get_parts(boundary),
            len(image.inputs.periods) * len(image.inputs.bands),
        )
        side = math.sqrt(_FIELD_VALUES / channels / max(len(parts), 1))
        context = min(max(int(side / 2) - 1, 1), _CONTEXT)
        covered = shapely.union_all(shapely.envelope(shapely.buffer(parts, context)))
    pieces = shapely.STRtree(shapely.get_parts(polygons_of(boundary)))
    for part in shapely.get_parts(covered):
        left, top, right, bottom = (round(edge) for edge in part.bounds)
        if window := Window(top, left, bottom, right).overlap(whole):
            region = polygons_of(
                shapely.MultiPolygon(
                    list(pieces.geometries[np.sort(pieces.query(part))])
                ).intersection(part)
            )
            sources.append(Source(image, labels.near(window), window, region, year, identity))
    return sources
