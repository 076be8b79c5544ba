"""`cropcube polygons`: a map's fields as polygons with hectares."""

import math
from collections.abc import Sequence

from cropcube.areas.outlines import SUFFIXES, outline_map, wanted_classes, write_outlines
from cropcube.commands.map_options import Classes, open_map
from cropcube.commands.options import located
from cropcube.errors import InputError, as_input_error
from cropcube.results.models import OutlinedClass, PolygonsResult
from cropcube_catalog.paths import AnyPath


@as_input_error()
def polygons(
    map: str | AnyPath,
    out: str | AnyPath,
    *,
    only: str | Sequence[str] = (),
    min_hectares: float = 0,
    simplify: float = 0,
    classes: Classes = None,
    overwrite: bool = False,
) -> PolygonsResult:
    """Write each connected patch of the classes `only`, or of all but "other", as one polygon.

    `out` ends in .gpkg or .parquet. `simplify` is how far an outline may move, in pixels; hectares
    stay those of the pixels. `classes` explains a map that cropcube did not make.
    Raises InputError.
    """
    target = located(out)
    if target.suffix.lower() not in SUFFIXES or target.is_dir():
        raise InputError(f"give a file name that ends in {' or '.join(SUFFIXES)}, not {target}")
    if not (0 <= min_hectares < math.inf and 0 <= simplify < math.inf):
        raise InputError("--min-hectares and --simplify take a number of 0 or more")
    opened = open_map(map, classes)
    if target.exists() and (not overwrite or target.resolve() == opened.path.resolve()):
        raise InputError(f"{target} exists; choose another name, or add --overwrite to replace it")
    if opened.grid.crs is None and (min_hectares or target.suffix.lower() == ".parquet"):
        raise InputError(
            f"{opened.path} has no CRS, so it has neither hectares nor longitudes; georeference "
            "the image, or write a .gpkg in pixels with no --min-hectares"
        )
    names = wanted_classes(opened, [only] if isinstance(only, str) else only)
    found = outline_map(opened, names, min_hectares, simplify)
    write_outlines(target, found)
    summary = {}
    for name in names:
        own = found.classes == name
        hectares = float(found.hectares[own].sum()) if found.crs else None
        summary[name] = OutlinedClass(int(own.sum()), int(found.pixels[own].sum()), hectares)
    return PolygonsResult(target, summary)
