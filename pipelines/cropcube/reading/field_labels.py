"""Field points and polygons as labels on a grid."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError, as_input_error
from cropcube.reading.field_options import FieldOptions
from cropcube.space.grid import LONLAT, crs_of, shape_of, transformer
from cropcube.space.masks import burn, outline
from cropcube.space.windows import Window
from cropcube_models.class_names import classes_of
from cropcube_models.classes import ClassScheme

_SMALL = 2  # pixels: a smaller polygon may hold no centre, and counts as a point


@dataclass(frozen=True, eq=False)
class FieldLabels:
    """Polygons in the grid's pixels, where a point is its own pixel, and the label of each."""

    path: Path
    options: FieldOptions
    shapes: NDArray[np.object_]
    labels: NDArray[np.str_]
    is_dated: bool  # by a year column

    @classmethod
    def read(
        cls, path: Path, grid: GeoBox, options: FieldOptions, year: int | None
    ) -> "FieldLabels":
        from cropcube.reading.field_data import YEAR, read_field_data

        if grid.crs is None:
            raise InputError(f"the image has no CRS, so the field data {path} cannot be placed")
        data = read_field_data(path, **asdict(options))
        if year is not None:
            data = data.of_year(year)
        elif (column := data.table.find(*YEAR)) and len(set(data.table.text(column)) - {""}) > 1:
            raise InputError(f"{path} holds several years; give the imagery's with --year")
        shapes, owner = shapely.get_parts(data.geometries[data.labels != ""], return_index=True)
        project = transformer(LONLAT, crs_of(grid)).transform
        with np.errstate(invalid="ignore"):  # far places may not exist in the grid's CRS
            shapes = shapely.transform(
                shapes, lambda xy: np.column_stack(~grid.affine @ project(*xy.T))
            )
        placed = np.isfinite(shapely.bounds(shapes)).all(axis=1)
        shapes, labels = shapes[placed], data.labels[data.labels != ""][owner][placed]
        small = shapely.area(shapes) < _SMALL
        corners = np.floor(shapely.get_coordinates(shapely.point_on_surface(shapes[small])))
        shapes[small] = shapely.box(*corners.T, *(corners + 1).T)
        return cls(path, options, shapes, labels, data.table.find(*YEAR) is not None).near(
            Window.whole(shape_of(grid))
        )

    def near(self, window: Window) -> "FieldLabels":
        kept = shapely.intersects(self.shapes, outline(window))
        return replace(self, shapes=self.shapes[kept], labels=self.labels[kept])

    def numbers(self, scheme: ClassScheme) -> NDArray[np.uint8]:
        with as_input_error(f"{self.path}: "):
            return classes_of(self.labels, scheme)

    def classes(self, window: Window, scheme: ClassScheme) -> NDArray[np.uint8]:
        """Class numbers, with 0 where there is no label."""
        return np.insert(self.numbers(scheme), 0, 0)[burn(list(self.shapes), window)]
