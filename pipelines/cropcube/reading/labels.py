"""Class rasters such as CDL, and field data, read onto any grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio import DatasetReader
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError, as_input_error
from cropcube.reading.datasets import grid_of, open_dataset, parts_of
from cropcube.reading.field_labels import FieldLabels
from cropcube.reading.field_options import FieldOptions, is_field_data
from cropcube.reading.label_colours import is_picture, read_codes
from cropcube.space import grid as grids
from cropcube.space.masks import outline
from cropcube.space.windows import Window
from cropcube.store.files import stamp
from cropcube.store.inputs import stamps
from cropcube_catalog.access import Access
from cropcube_catalog.hrefs import is_web, unsigned
from cropcube_catalog.paths import path_of
from cropcube_models.classes import ClassScheme

_PLAIN = FieldOptions()


@dataclass(frozen=True)
class LabelFile:
    href: str
    reach: BaseGeometry  # in the pixels of the grid that it is read onto
    fields: FieldLabels | None = None
    version: object = None  # taken once, since each tile's fingerprint holds it

    @classmethod
    def of(cls, href: str, reach: BaseGeometry, parts: Sequence[str] = ()) -> "LabelFile":
        """`parts` are the files behind a VRT."""
        files = (path_of(each) for each in (href, *parts) if not is_web(each))
        return cls(href, reach, version=[stamps(file) for file in files])


@dataclass(frozen=True)
class Labels:
    """Where files overlap, the first with a label wins."""

    grid: GeoBox
    files: tuple[LabelFile, ...]
    scheme: ClassScheme
    access: Access | None = None

    @classmethod
    def from_files(
        cls,
        hrefs: Sequence[str],
        grid: GeoBox,
        scheme: ClassScheme,
        access: Access | None = None,
        options: FieldOptions = _PLAIN,
        year: int | None = None,
    ) -> "Labels":
        """Keeps the files that touch the grid. Raises InputError for one that cannot be placed.

        `options` and `year` are for field data.
        """
        files = (
            _with_fields(
                LabelFile.of(href, shapely.Polygon()),
                FieldLabels.read(path_of(href), grid, scheme, options, year),
            )
            if is_field_data(href)
            else _label_file(href, grid, access, is_alone=len(hrefs) == 1)
            for href in hrefs
        )
        return cls(grid, tuple(files), scheme, access).near(Window.whole(grids.shape_of(grid)))

    def near(self, window: Window) -> "Labels":
        box = outline(window).buffer(-0.25)
        files = (_with_fields(f, f.fields.near(window)) if f.fields else f for f in self.files)
        return replace(self, files=tuple(file for file in files if file.reach.intersects(box)))

    @property
    def field_ground(self) -> BaseGeometry | None:
        """Where the labels are, if all of them are scattered field data."""
        shapes = [f.fields.shapes for f in self.files if f.fields and not f.fields.outlined]
        is_all = shapes and len(shapes) == len(self.files)
        return shapely.union_all(shapely.make_valid(np.concatenate(shapes))) if is_all else None

    @property
    def identity(self) -> object:
        return [
            (file.version or stamp(unsigned(file.href)), file.fields and file.fields.options)
            for file in self.files
        ], self.scheme.to_json()

    def check(self) -> None:
        """Raise InputError for field data whose labels are not of the scheme."""
        for file in self.files:
            if file.fields:
                file.fields.numbers(self.scheme)

    def read(self, window: Window) -> NDArray[np.uint8]:
        """Class numbers, with 0 where there is no label."""
        classes = np.zeros(window.shape, np.uint8)
        for file in (files := self.near(window).files):
            if file.fields:
                found = file.fields.classes(window, self.scheme)
            else:
                with as_input_error(), open_dataset(file.href, self.access) as dataset:
                    self.scheme.require_codes()
                    found = self._warp(dataset, file.href, window)
            classes = found if file is files[0] else np.where(classes == 0, found, classes)
        if any(file.fields and file.fields.outlined for file in files):
            classes[classes == 0] = 2
        return classes

    def _warp(self, dataset: DatasetReader, href: str, window: Window) -> NDArray[np.uint8]:
        source, read = grid_of(dataset), partial(self._classes, dataset, href)
        if self.grid.crs is None or source.crs is None:
            return read(window)
        into = ~source.affine @ self.grid.affine
        cols, rows = round(into.c), round(into.f)
        if source.crs == self.grid.crs and into.almost_equals(Affine.translation(cols, rows), 1e-8):
            return read(window.shifted(rows, cols))
        from cropcube.reading.label_warp import warp  # whose compiled loops take a while to load

        return warp(read, source, self.grid, window)

    def _classes(self, dataset: DatasetReader, href: str, window: Window) -> NDArray[np.uint8]:
        """A window of the file, which may reach past its edges."""
        classes = np.zeros(window.shape, np.uint8)
        if part := window.overlap(Window.whole(dataset.shape)):
            codes = read_codes(dataset, part, self.scheme, href)
            classes[part.within(window)] = self.scheme.encode(codes, dataset.nodata)
        return classes


def _with_fields(file: LabelFile, fields: FieldLabels) -> LabelFile:
    reach: BaseGeometry = shapely.Polygon()
    if fields.outlined:
        reach = outline(fields.outlined)
    elif len(fields.shapes):
        reach = shapely.box(*shapely.total_bounds(fields.shapes))
    return replace(file, reach=reach, fields=fields)


def _label_file(href: str, grid: GeoBox, access: Access | None, *, is_alone: bool) -> LabelFile:
    with open_dataset(href, access) as dataset:
        source, bands, is_readable = grid_of(dataset), dataset.count, is_picture(dataset)
        parts = parts_of(dataset, href)
    if bands != 1 and not is_readable:
        raise InputError(
            f"{href} has {bands} bands; labels are one band of class codes, or 8-bit colours"
        )
    if source.crs is None and not is_alone:
        raise InputError(f"{href} has no CRS, so it cannot be placed among other files")
    return LabelFile.of(href, _reach(href, source, grid), parts)


def _reach(href: str, source: GeoBox, grid: GeoBox) -> BaseGeometry:
    whole = outline(Window.whole(grids.shape_of(grid)))
    if grid.crs is None or source.crs is None:
        if source.shape != grid.shape:
            raise InputError(
                f"{href} is {source.width} x {source.height} pixels, but the raster that it labels "
                f"is {grid.width} x {grid.height}; give labels of that size, or give both a CRS"
            )
        return whole
    # The grid goes to the file's CRS and only the shared part comes back, since a national or
    # global file may not fit in the grid's.
    there = grids.to_pixels(grids.apply(grid.affine, whole), grids.crs_of(grid), source)
    if not np.isfinite(there.bounds).all():
        return shapely.Polygon()
    shared = there.envelope.intersection(outline(Window.whole(grids.shape_of(source))))
    if not shared.area:
        return shapely.Polygon()
    return grids.to_pixels(grids.apply(source.affine, shared), grids.crs_of(source), grid)
