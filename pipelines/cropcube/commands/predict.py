"""`cropcube predict`: classes for a user's own raster, or for a table of samples."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cropcube.commands.options import Periods, dated, located, path_list
from cropcube.engines.mapper import local_pool
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError, as_input_error
from cropcube.learning.left_out import map_tags
from cropcube.learning.probing import check_depth, check_scale, probe
from cropcube.learning.seasons import SEASON, Alignment, is_wanted
from cropcube.reading.datasets import images_in
from cropcube.reading.field_options import is_table
from cropcube.reading.images import RasterImage
from cropcube.results.models import FolderResult, PredictResult, TableResult
from cropcube.space.area import Area
from cropcube.space.grid import shape_of
from cropcube.steps.mapping import WINDOW_VALUES, Model, plan_map, survey
from cropcube.steps.tiled import fill
from cropcube.store.cog import read_map_header, write_cog
from cropcube_catalog.paths import scratch
from cropcube_models.inputs import Inputs, match_inputs

_TILE, _TILE_STEP = 1920, 128
_TIFF = (".tif", ".tiff")


@as_input_error()
def predict(
    model: str | Path,
    image: str | Path,
    output: str | Path,
    *,
    confidence: str | Path | None = None,
    mask: str | Path | None = None,
    mask_keep: int | str | Sequence[int | str] = (),
    periods: Periods | None = None,
    year: int | None = None,
    scale: float | None = None,
    offset: float | None = None,
    align: str = "off",
    encoding: str = "utf-8",
    precision: str = "auto",
    ray: str | None = None,
    overwrite: bool = False,
) -> PredictResult | FolderResult | TableResult:
    """Write the classes of `image` as a COG, and the confidence as another if it is asked for.

    It runs in this process, or on Ray at the address `ray` ("local" starts one here, with an actor
    for each GPU), whose workers must see the same files. `model` may be in a bucket.
    An earlier map is replaced; any other file only with `overwrite`.
    A table of samples gives the same table with a `predicted` column, and the accuracy if it has
    labels. `align` is "shift" or "stretch" to move the imagery's season to the model's. A folder
    of images gives a folder of maps.
    Outside `mask` (polygons, or a raster's classes or codes `mask_keep`) a map is "other".
    """
    source, target = path_list([image, output])
    targets = {"class": target} | ({"confidence": path_list(confidence)[0]} if confidence else {})
    read = path_list([source, mask or source])
    _check_distinct(read, list(targets.values()))
    loaded = Model.load(located(model))
    if is_table(source):
        from cropcube.commands.predict_samples import check_table_target, predict_table
        from cropcube.reading.samples import read_samples

        if confidence or ray or mask:
            raise InputError("a table takes neither --confidence, --ray nor --mask; leave them out")
        check_table_target(target, overwrite)
        samples = read_samples(
            source, periods=dated(periods), scale=scale, offset=offset, encoding=encoding
        )
        return predict_table(loaded, samples, target, align, year)
    if source.suffix == ".zarr":
        raise InputError(f"{source} is no raster; to map a job's composite, give the job a [map]")
    jobs = _in_folder(source, targets) if source.is_dir() else {source: targets}
    written = [path for paths in jobs.values() for path in paths.values()]
    _check_distinct([*read, *jobs], written)
    _check_targets(written, overwrite)
    spec, keep = loaded.spec, [mask_keep] if isinstance(mask_keep, int | str) else mask_keep
    if keep and not mask:
        raise InputError("--mask-keep needs a --mask")
    stored: dict[str, Any] = {"periods": dated(periods), "scale": scale, "offset": offset}
    outputs, results, tags, side = [], [], [], _tile_side(spec.inputs)
    with scratch(target) as work:
        for number, (path, paths) in enumerate(jobs.items()):
            (own := work / str(number)).mkdir()
            raster = RasterImage.open(str(path), model=spec.inputs, **stored)
            with as_input_error(f"{path}: "):
                order = match_inputs(spec.inputs, raster.inputs)
            grid, identity, area = raster.grid, raster.identity, Area.of_grid(raster.grid)
            limit = None
            if mask:
                from cropcube.steps.masking import Mask

                limit = Mask.open(path_list(mask)[0], keep, grid)
            raster = raster.retiled(own / "image.tif", probed=True)
            with as_input_error(f"{path}: "):
                series = probe(raster.select(order))
                check_scale(series, spec.normalisation, guessed=raster.guessed)
                check_depth(raster, spec.training.get("scales", ()))
            moved = Alignment(own / SEASON, align, identity) if is_wanted(align, spec) else None
            if moved:
                moved.measure(raster.select(order), area, spec, thread_pool)
            tiles = plan_map(
                own / "map.zarr", area, raster, loaded, precision, side, lambda _: 0, moved, limit
            )
            made = paths["class"], paths.get("confidence"), shape_of(grid), spec.classes.names
            outputs.append(tiles)
            results.append(PredictResult(*made, survey(tiles, series, area, spec, thread_pool)))
            tags.append(map_tags(spec, grid, year, identity))
        if ray:
            from cropcube.commands.predict_ray import fill_on_ray

            fill_on_ray(outputs, ray, [work, *read, loaded.folder])
        else:
            fill(outputs, local_pool, "map")
        for tiles, paths, own_tags in zip(outputs, jobs.values(), tags, strict=True):
            for variable, path in paths.items():
                write_cog(tiles.store, variable, tiles.fingerprints, path, own_tags)
    return FolderResult(target, results) if source.is_dir() else results[0]


def _tile_side(inputs: Inputs) -> int:
    """As large as is read at once, and out of step with a TIFF's blocks.

    A tile that ends on a block's edge decodes a further row of blocks on every side for its halo.
    """
    most = math.isqrt(WINDOW_VALUES // (len(inputs.bands) * len(inputs.periods)))
    odd = (most // _TILE_STEP - 1) | 1
    return min(max(odd, 1) * _TILE_STEP, _TILE)


def _in_folder(source: Path, folders: dict[str, Path]) -> dict[Path, dict[str, Path]]:
    """Each image, with the files to write for it."""
    for folder in folders.values():
        if folder.is_file() or folder.suffix.lower() in _TIFF:
            raise InputError(f"{source} is a folder, so its maps need a folder too, not {folder}")
    images: dict[str, Path] = {}
    for path in images_in(source):
        if (first := images.setdefault(path.stem.lower(), path)) != path:
            raise InputError(f"{first} and {path.name} would give the same map; rename one")
    return {
        path: {variable: folder / f"{path.stem}.tif" for variable, folder in folders.items()}
        for path in images.values()
    }


def _check_distinct(read: list[Path], written: list[Path]) -> None:
    taken = {path.resolve() for path in read}
    for path in written:
        if path.resolve() in taken:
            raise InputError(
                f"the inputs and each output must be different files, but {path} is used twice"
            )
        taken.add(path.resolve())


def _check_targets(targets: list[Path], overwrite: bool) -> None:
    for path in targets:
        if path.is_dir() or path.suffix.lower() not in _TIFF:
            raise InputError(
                f"the output is a GeoTIFF; give a file name that ends in .tif, not {path}"
            )
        if path.exists() and path.stat().st_size and not overwrite and not _is_map(path):
            raise InputError(
                f"{path} exists and is not a cropcube map; add --overwrite to replace it"
            )


def _is_map(path: Path) -> bool:
    try:
        return read_map_header(path)[1] is not None
    except InputError:
        return False
