"""Field points and polygons, or the outlines of all of one class, as labels on a grid."""

from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError
from cropcube.progress import say
from cropcube.reading.field_options import FieldOptions
from cropcube.space.grid import LONLAT, crs_of, shape_of, transformer
from cropcube.space.masks import LEAST_POLYGON, burn, outline
from cropcube.space.windows import Window
from cropcube.store.inputs import stamps
from cropcube_catalog.paths import AnyPath
from cropcube_models.class_names import canonical, classes_of
from cropcube_models.classes import ClassScheme
from cropcube_models.errors import ModelError

if TYPE_CHECKING:
    from cropcube.reading.field_data import FieldData

_UNNAMED = "(outline)"
_SURVEY = 10  # outlines; this many in one part of an image suggest that only it was surveyed


@dataclass(frozen=True, eq=False)
class FieldLabels:
    """Polygons in the grid's pixels, where a point is its own pixel, and the label of each."""

    path: AnyPath
    options: FieldOptions
    shapes: NDArray[np.object_]
    labels: NDArray[np.str_]
    is_dated: bool  # by a year column
    outlined: Window | None = None
    """For outlines, which label all of this grid: class 1 is inside them, and class 2 outside."""

    @classmethod
    def read(
        cls,
        path: AnyPath,
        grid: GeoBox,
        scheme: ClassScheme,
        options: FieldOptions,
        year: int | None,
    ) -> "FieldLabels":
        from cropcube.reading.field_data import NO_COLUMN, YEAR

        if grid.crs is None:
            raise InputError(f"the image has no CRS, so the field data {path} cannot be placed")
        data = _read(path, options, len(scheme.names) == 2, tuple(stamps(path)))
        data = data.of_year(year)
        shapes, owner = shapely.get_parts(data.geometries[data.labels != ""], return_index=True)
        project = transformer(LONLAT, crs_of(grid)).transform
        with np.errstate(invalid="ignore"):  # far places may not exist in the grid's CRS
            shapes = shapely.transform(
                shapes, lambda xy: np.column_stack(~grid.affine @ project(*xy.T))
            )
        placed = np.isfinite(shapely.bounds(shapes)).all(axis=1)
        shapes, labels = shapes[placed], data.labels[data.labels != ""][owner][placed]
        whole, is_dated = Window.whole(shape_of(grid)), data.table.find(*YEAR) is not None
        if _are_outlines(data, scheme):
            extent = shapely.box(*shapely.total_bounds(shapes)) if len(shapes) else shapely.Point()
            share = extent.intersection(outline(whole)).area / whole.size
            is_survey = len(shapes) >= _SURVEY and extent.area < whole.size / 2
            if share and is_survey and options.label != NO_COLUMN:
                raise InputError(
                    f"the outlines of {path} span {share:.0%} of the image, and all the rest would "
                    f'count as outside them; clip the image or the area, or give "{NO_COLUMN}" as '
                    "the label column if they are complete"
                )
            if 0 < share < 0.5:
                say(f"{path.name} spans {share:.0%} of the image; the rest counts as outside it")
            return cls(path, options, shapes, labels, is_dated, whole if share else None).near(
                whole
            )
        small = shapely.area(shapes) < LEAST_POLYGON
        corners = np.floor(shapely.get_coordinates(shapely.point_on_surface(shapes[small])))
        shapes[small] = shapely.box(*corners.T, *(corners + 1).T)
        return cls(path, options, shapes, labels, is_dated).near(whole)

    def near(self, window: Window) -> "FieldLabels":
        kept = shapely.intersects(self.shapes, outline(window))
        return replace(self, shapes=self.shapes[kept], labels=self.labels[kept])

    def numbers(self, scheme: ClassScheme) -> NDArray[np.uint8]:
        if self.outlined:
            return np.ones(len(self.shapes), np.uint8)
        try:
            return classes_of(self.labels, scheme)
        except ModelError as error:
            hint = ' (for outlines of one class, give "none" as the label column)'
            raise InputError(f"{self.path}: {error}{hint * (scheme.name == 'binary')}") from None

    def classes(self, window: Window, scheme: ClassScheme) -> NDArray[np.uint8]:
        """Class numbers, with 0 where there is no label."""
        return np.insert(self.numbers(scheme), 0, 0)[burn(list(self.shapes), window)]


@lru_cache(maxsize=1)  # one file often labels a whole folder of tiles
def _read(path: AnyPath, options: FieldOptions, may_outline: bool, version: object) -> "FieldData":
    from cropcube.reading.field_data import read_field_data

    return read_field_data(path, **asdict(options), unnamed=_UNNAMED if may_outline else None)


def _are_outlines(data: "FieldData", scheme: ClassScheme) -> bool:
    """Polygons with no labels, or under the `binary` scheme all with the same one."""
    names = set(data.labels.tolist())
    are_polygons = bool((shapely.get_dimensions(data.geometries) == 2).all())
    if names == {_UNNAMED} and not are_polygons:
        raise InputError(f"{data.path} has points but no column of labels; add one named label")
    if len(names) != 1 or not are_polygons:
        return False
    name = canonical(names.pop())
    return name == _UNNAMED or (scheme.name == "binary" and name not in ("", "0", "other"))
