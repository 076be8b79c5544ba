"""`cropcube predict`: classes for a user's own raster, or for a table of samples."""

from pathlib import Path

from cropcube.commands.options import Periods, dated, path_list
from cropcube.engines.mapper import local_pool
from cropcube.engines.ray import ray_pool
from cropcube.engines.runner import thread_pool
from cropcube.errors import InputError, as_input_error
from cropcube.learning.probing import check_scale, probe
from cropcube.learning.seasons import SEASON, Alignment, is_wanted
from cropcube.learning.seen import trained_on
from cropcube.reading.field_options import is_table
from cropcube.reading.images import RasterImage
from cropcube.results.models import PredictResult, TableResult
from cropcube.space.area import Area
from cropcube.space.grid import apply, shape_of
from cropcube.steps.mapping import Model, plan_map, survey
from cropcube.steps.tiled import fill
from cropcube.store.cog import MapTags, read_map_header, write_cog
from cropcube.store.files import scratch
from cropcube_models.inputs import match_inputs

_TILE = 1024


@as_input_error()
def predict(
    model: str | Path,
    image: str | Path,
    output: str | Path,
    *,
    confidence: str | Path | None = None,
    periods: Periods | None = None,
    year: int | None = None,
    scale: float | None = None,
    offset: float | None = None,
    align: str = "off",
    encoding: str = "utf-8",
    precision: str = "auto",
    ray: str | None = None,
    overwrite: bool = False,
) -> PredictResult | TableResult:
    """Write the classes of `image` as a COG, and the confidence as another if it is asked for.

    It runs in this process, or on Ray at the address `ray` ("local" starts one here, with an actor
    for each GPU). An earlier map is replaced; any other file only with `overwrite`.
    A table of samples gives the same table with a `predicted` column. `align` is "shift" or
    "stretch" to move the imagery's season to the model's.
    """
    folder, source, target = path_list([model, image, output])
    targets = {"class": target} | ({"confidence": path_list(confidence)[0]} if confidence else {})
    if len({path.resolve() for path in (source, *targets.values())}) <= len(targets):
        raise InputError("the input and each output must be different files")
    loaded = Model.load(folder)
    if is_table(source):
        from cropcube.commands.predict_samples import check_table_target, predict_table
        from cropcube.reading.samples import read_samples

        if confidence or ray:
            raise InputError("a table needs neither --confidence nor --ray; leave them out")
        check_table_target(target, overwrite)
        samples = read_samples(
            source, periods=dated(periods), scale=scale, offset=offset, encoding=encoding
        )
        return predict_table(loaded, samples, target, align)
    _check_targets(list(targets.values()), overwrite)
    spec = loaded.spec
    raster = RasterImage.open(
        str(source), periods=dated(periods), model=spec.inputs, scale=scale, offset=offset
    )
    with as_input_error(f"{source}: "):
        selected = raster.select(match_inputs(spec.inputs, raster.inputs))
        check_scale(probe(selected), spec.normalisation, guessed=raster.guessed)
    grid = raster.grid
    tags = MapTags(spec.classes, apply(grid.affine, trained_on(spec, grid, year, raster.identity)))
    with scratch(target) as work:
        area, raster = Area.of_grid(grid), raster.retiled(work / "image.tif")
        alignment = (
            Alignment(work / SEASON, align, raster.identity) if is_wanted(align, spec) else None
        )
        tiles = plan_map(
            work / "map.zarr", area, raster, loaded, precision, _TILE, lambda _: None, alignment
        )
        warnings = survey(tiles, area, spec, thread_pool)
        address = None if ray == "local" else ray
        fill([tiles], (lambda: ray_pool(address, None)) if ray else local_pool, "map")
        for variable, path in targets.items():
            write_cog(tiles.store, variable, tiles.fingerprints, path, tags)
    return PredictResult(
        target, targets.get("confidence"), shape_of(grid), spec.classes.names, warnings
    )


def _check_targets(targets: list[Path], overwrite: bool) -> None:
    for path in targets:
        if path.is_dir() or path.suffix.lower() not in (".tif", ".tiff"):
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
