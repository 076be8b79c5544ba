"""`cropcube sample`: a stratified random sample of a map, for blind labelling."""

from cropcube.areas.drawing import check_free, draw, export
from cropcube.areas.tally import tally
from cropcube.commands.map_options import Classes, open_map, zoned
from cropcube.commands.options import located
from cropcube.engines.runner import thread_pool
from cropcube.errors import as_input_error
from cropcube.results.maps import SampleResult
from cropcube.tables.write import check_suffix
from cropcube_catalog.paths import AnyPath
from cropcube_models.allocation import Wanted


@as_input_error()
def sample(
    map: str | AnyPath,
    out: str | AnyPath,
    *,
    precision: float | None = None,
    size: int | None = None,
    accuracy: float = Wanted.accuracy,
    per_zone: bool = False,
    seed: int = 0,
    classes: Classes = None,
    zones: str | AnyPath | None = None,
    zone_field: str | None = None,
    where: str | None = None,
    encoding: str = "utf-8",
) -> SampleResult:
    """Write the sheet `out` for the labeller, and beside it the design, which `assess` needs.

    `precision` is the wanted 95% margin as a share of each crop's area, by default 0.1, if the map
    has the given `accuracy`. With `per_zone`, it or `size` holds for each zone. Raises InputError.
    """
    sheet, wanted = located(out), Wanted(precision, size, accuracy)
    check_suffix(sheet)
    check_free(sheet)
    opened = open_map(map, classes)
    counts = tally(opened, zoned(opened, zones, zone_field, where, encoding), thread_pool)
    return export(draw(counts, wanted, per_zone, seed, thread_pool), sheet, accuracy)
