"""`cropcube predict`: a class raster from a user's own raster."""

from pathlib import Path

from cropcube.commands.options import Periods, dated, path_list
from cropcube.engines.mapper import local_pool
from cropcube.engines.ray import ray_pool
from cropcube.errors import InputError, as_input_error
from cropcube.reading.images import RasterImage
from cropcube.results.models import PredictResult
from cropcube.space.area import Area
from cropcube.space.grid import apply, shape_of
from cropcube.space.windows import Window
from cropcube.steps.mapping import Model, plan_map
from cropcube.steps.scaling import check_scale, probe
from cropcube.steps.tiled import fill
from cropcube.steps.training import trained_on
from cropcube.store.cog import MapTags, read_map_header, write_cog
from cropcube.store.files import scratch
from cropcube_models.spec import match_inputs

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
    precision: str = "auto",
    ray: str | None = None,
    overwrite: bool = False,
) -> PredictResult:
    """Write the classes of `image` as a COG, and the confidence as another if it is asked for.

    It runs in this process, or on Ray at the address `ray` ("local" starts one here, with an actor
    for each GPU). An earlier map is replaced; any other file only with `overwrite`.
    """
    folder, source, target = path_list([model, image, output])
    targets = {"class": target} | ({"confidence": path_list(confidence)[0]} if confidence else {})
    _check_targets(source, list(targets.values()), overwrite)
    loaded = Model.load(folder)
    spec = loaded.spec
    raster = RasterImage.open(
        str(source), periods=dated(periods), model=spec.inputs, scale=scale, offset=offset
    )
    with as_input_error(f"{source}: "):
        selected = raster.select(match_inputs(spec.inputs, raster.inputs))
        found = probe(selected, [Window.whole(shape_of(raster.grid))])
        check_scale(found, spec.normalisation, guessed=raster.guessed)
    grid = raster.grid
    tags = MapTags(spec.classes, apply(grid.affine, trained_on(spec, grid, year, raster.identity)))
    with scratch(target) as work:
        area, raster = Area.of_grid(grid), raster.retiled(work / "image.tif")
        tiles = plan_map(work / "map.zarr", area, raster, loaded, precision, _TILE, lambda _: None)
        address = None if ray == "local" else ray
        fill([tiles], (lambda: ray_pool(address, None)) if ray else local_pool, "map")
        for variable, path in targets.items():
            write_cog(tiles.store, variable, tiles.fingerprints, path, tags)
    return PredictResult(target, targets.get("confidence"), shape_of(grid), spec.classes.names)


def _check_targets(source: Path, targets: list[Path], overwrite: bool) -> None:
    if len({path.resolve() for path in (source, *targets)}) <= len(targets):
        raise InputError("the input and each output must be different files")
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
