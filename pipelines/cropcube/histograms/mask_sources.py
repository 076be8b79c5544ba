"""Which year's crop mask a season may use, and where that mask comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError
from cropcube.histograms.masks import CropMask, Outlines
from cropcube.job.histograms import CDL, MaskTable
from cropcube.reading.coarsening import samples_a_side
from cropcube.reading.datasets import grid_of, open_dataset
from cropcube.reading.labels import LabelFile, Labels
from cropcube.space import grid as grids
from cropcube.space.boundary import read_boundary
from cropcube.space.masks import outline, polygons_of
from cropcube.space.windows import Window
from cropcube.steps.scenes import SceneList
from cropcube.store.cog import read_map_header
from cropcube_catalog.hrefs import is_web
from cropcube_catalog.paths import AnyPath, path_of
from cropcube_models.classes import SCHEMES, ClassScheme, custom_scheme

_OUTLINE_METRES = 30  # between the points at which polygons are sampled
_MOST_SAMPLES = 48  # along a pixel's side: one for each 10 m pixel in one of MODIS's
_CDL_CROPS = {c.name: c.codes for c in SCHEMES["cdl-corn-soy-rice"].classes if c.codes}


def appears(mask_year: int) -> date:
    """A year's CDL comes out the next February, and with it any map that learns from it."""
    return date(mask_year + 1, 3, 1)


def mask_year(table: MaskTable, year: int, forecast: date | None) -> int | None:
    """The year that a season's mask shows: by default its own, or the last before a `forecast`.

    Raises InputError if the table asks for a mask that does not exist on that date.
    """
    shown = table.year
    if shown is None and table.yearly:
        shown = year - (table.lag or 0)
        while table.lag is None and forecast and appears(shown) > forecast:
            shown -= 2 if _rotates(table) else 1
    if shown and forecast and appears(shown) > forecast:
        raise InputError(
            f"the mask of {shown} does not exist on {forecast}, when [yield] forecasts; use an "
            "earlier one with `lag` or `year`, or remove `until` and `lead_times`"
        )
    return shown


def _rotates(table: MaskTable) -> bool:
    """Corn and soybean take turns, so last year's fields of one are mostly this year's other."""
    crops = {crop.casefold() if isinstance(crop, str) else crop for crop in table.crop}
    corn, soybean = (
        ({"corn", 1}, {"soybean", 5}) if table.source == CDL else ({"corn"}, {"soybean"})
    )
    return bool(crops & corn) != bool(crops & soybean)


def from_rasters(table: MaskTable, labels: Labels, cdl: SceneList | None) -> CropMask:
    """`labels` are the files on the counted grid; `cdl` is their search, if they come from one."""
    if cdl:
        metres, scheme = cdl.query.product.resolution, _scheme(table.crop, _CDL_CROPS)
    else:
        href = labels.files[0].href
        with open_dataset(href, labels.access) as dataset:
            metres = grids.pixel_metres(grid_of(dataset))
        tags = None if is_web(href) else read_map_header(path_of(href))[1]
        scheme = _map_scheme(table.crop, tags.classes.names) if tags else _scheme(table.crop, {})
    factor = _factor(labels.grid, metres)
    files = tuple(
        replace(file, reach=grids.apply(Affine.scale(factor), file.reach)) for file in labels.files
    )
    fine = replace(labels, grid=grids.finer(labels.grid, factor), files=files, scheme=scheme)
    return CropMask(fine, factor, table.share)


def from_map(
    table: MaskTable, path: AnyPath, source: GeoBox, classes: Sequence[str], grid: GeoBox
) -> CropMask:
    """The job's own map on `source`, which need not have been made yet."""
    factor = _factor(grid, grids.pixel_metres(source))
    fine = grids.finer(grid, factor)
    file = LabelFile(str(path), outline(Window.whole(grids.shape_of(fine))))
    return CropMask(Labels(fine, (file,), _map_scheme(table.crop, classes)), factor, table.share)


def from_polygons(table: MaskTable, year: int | None, grid: GeoBox) -> CropMask:
    factor = _factor(grid, _OUTLINE_METRES)
    fine = grids.finer(grid, factor)
    paths = (path_of(source.replace("{year}", str(year))) for source in table.source)
    files = (read_boundary(path, layer=table.layer, where=table.where) for path in paths)
    laid = [polygons_of(grids.to_pixels(each.geometry, each.crs, fine)) for each in files]
    mask = CropMask(Outlines.of(shapely.get_parts(laid)), factor, table.share)
    return mask.near(Window.whole(grids.shape_of(grid)))


def _factor(grid: GeoBox, metres: float) -> int:
    ratio = grids.pixel_metres(grid) / metres
    return 1 if ratio <= 1.001 else min(samples_a_side(ratio), _MOST_SAMPLES)


def _map_scheme(crop: Sequence[int | str], classes: Sequence[str]) -> ClassScheme:
    """In a map of two classes, such as cropland and other, the crop is the first by default."""
    default = (1,) if len(classes) == 2 else ()
    return _scheme(crop or default, {name: (n,) for n, name in enumerate(classes, 1)})


def _scheme(crop: Sequence[int | str], known: Mapping[str, Sequence[int]]) -> ClassScheme:
    by_name = {name.casefold(): codes for name, codes in known.items()}
    unknown = [c for c in crop if isinstance(c, str) and c.casefold() not in by_name]
    if unknown or not crop:
        cause = f"the mask has no class {unknown[0]!r}" if unknown else "the mask's crop is missing"
        names = f", or names among {', '.join(known)}" if known else ""
        raise InputError(f"{cause}; give its codes, as in crop = [5, 26]{names}")
    codes = {n for c in crop for n in (by_name[c.casefold()] if isinstance(c, str) else (c,))}
    return custom_scheme({"crop": sorted(codes), "other": ()})
