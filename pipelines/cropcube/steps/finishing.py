"""From a whole map in Zarr to its COGs, thumbnail, areas, accuracy and polygons."""

from contextlib import nullcontext
from dataclasses import asdict, replace

from cropcube.areas import zones
from cropcube.engines.results import StartPool
from cropcube.engines.runner import Pool
from cropcube.job.schema import MapTable
from cropcube.learning.left_out import map_tags
from cropcube.results.maps import MapResult
from cropcube.steps import assessing, exporting, outlining
from cropcube.steps.labels import why_no_labels
from cropcube.steps.mapping import MapTask, Model
from cropcube.steps.modelling import labels_for
from cropcube.steps.planning import SitePlan
from cropcube.steps.tiled import TiledOutput
from cropcube.store import formats
from cropcube.store.files import fingerprint

SUMMARY, ZONES = "map.json", f"map{zones.SUFFIX}"
NAMES = (SUMMARY, ZONES, *exporting.NAMES, *assessing.AREAS, *outlining.FILES)


def finished(site: SitePlan, output: TiledOutput[MapTask], table: MapTable) -> MapResult | None:
    """The saved result, if it and its files are those of this map and these labels."""
    unit = site.unit
    record = formats.MAP.made_from(unit.folder / SUMMARY, _fingerprint(site, output, table))
    if record is None:
        return None
    result = MapResult(**record, path=exporting.map_path(unit, table))
    present = {path.name for path in unit.folder.iterdir()}
    is_whole = {ZONES, *result.tables} <= present
    return result if is_whole and exporting.is_whole(unit, table, output, present) else None


def finish(
    site: SitePlan,
    output: TiledOutput[MapTask],
    model: Model,
    table: MapTable,
    start_pool: StartPool,
    warnings: list[str],
) -> MapResult:
    """The summary is the first file to go and the last to come, and vouches for the others."""
    if result := finished(site, output, table):
        return result
    unit, grid, scheme = site.unit, site.unit.area.grid, model.spec.classes
    (unit.folder / SUMMARY).unlink(missing_ok=True)
    tags = map_tags(model.spec, grid, unit.year, None)
    labels, note = labels_for(site, scheme), ""
    if labels is None:
        has_some = site.labels and site.labels.files
        note = "the classes in [labels] are not the model's" if has_some else why_no_labels(unit)
    with start_pool() as pool:

        def same_pool() -> nullcontext[Pool]:
            return nullcontext(pool)

        exporting.export(unit, table, output, tags, same_pool)
        map = exporting.opened(exporting.map_path(unit, table))
        assessing.draw_sample(unit, map, same_pool)
        mark = _fingerprint(site, output, table)  # before the reference is read: it may be edited
        result = replace(
            assessing.assess_map(unit, map, labels, note, same_pool), warnings=warnings
        )
        assessing.write_tables(result)
        result = outlining.outlined(result, map, table, model.spec.arch, same_pool)
    record = {key: value for key, value in asdict(result).items() if key != "path"}
    formats.MAP.write(unit.folder / SUMMARY, {"fingerprint": mark, **record})
    return result


def _fingerprint(site: SitePlan, output: TiledOutput[MapTask], table: MapTable) -> str:
    labels = site.labels and site.labels.identity
    forms = table.cog_pixels, table.polygons, table.min_hectares
    return fingerprint(output.fingerprint, labels, assessing.identity(site.unit), forms)
