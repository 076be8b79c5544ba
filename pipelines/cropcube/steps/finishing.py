"""From a whole map in Zarr to its COGs, thumbnail, areas and accuracy."""

from dataclasses import asdict, replace
from pathlib import Path

from cropcube.learning.seen import trained_on
from cropcube.report.pictures import map_picture, png
from cropcube.results.maps import MapResult
from cropcube.space.grid import apply
from cropcube.steps import assessing
from cropcube.steps.labels import why_no_labels
from cropcube.steps.mapping import MapTask, Model
from cropcube.steps.modelling import labels_for
from cropcube.steps.planning import SitePlan
from cropcube.steps.tiled import StartPool, TiledOutput
from cropcube.store.cog import MapTags, write_cog
from cropcube.store.files import fingerprint, read_record, stamp, write_json
from cropcube_catalog.paths import write_bytes

MAP, CONFIDENCE, THUMBNAIL, SUMMARY = assessing.MAP, "confidence.tif", "map.png", "map.json"
FILES = (MAP, CONFIDENCE, THUMBNAIL, SUMMARY, *assessing.AREAS)
_WRITTEN = ".map-files.json"


def finished(site: SitePlan, output: TiledOutput[MapTask]) -> MapResult | None:
    """The saved result, if it and its files are those of this map and these labels."""
    folder = site.unit.folder
    record = read_record(folder / SUMMARY, _fingerprint(site, output))
    if record is None or not all((folder / name).exists() for name in FILES):
        return None
    del record["fingerprint"]
    return MapResult(**record, path=folder / MAP)


def finish(
    site: SitePlan,
    output: TiledOutput[MapTask],
    model: Model,
    start_pool: StartPool,
    warnings: list[str],
) -> MapResult:
    if result := finished(site, output):
        return result
    unit, grid, scheme = site.unit, site.unit.area.grid, model.spec.classes
    (unit.folder / SUMMARY).unlink(missing_ok=True)
    # New labels for the same map are common, and the COGs are most of the work.
    if read_record(unit.folder / _WRITTEN, _pictures(unit.folder, output)) is None:
        tags = MapTags(scheme, apply(grid.affine, trained_on(model.spec, grid, unit.year, None)))
        for variable, name in (("class", MAP), ("confidence", CONFIDENCE)):
            write_cog(output.store, variable, output.fingerprints, unit.folder / name, tags)
        write_bytes(unit.folder / THUMBNAIL, png(map_picture(unit.folder / MAP)))
        write_json(unit.folder / _WRITTEN, {"fingerprint": _pictures(unit.folder, output)})

    labels, note = labels_for(site, scheme), ""
    if labels is None:
        has_some = site.labels and site.labels.files
        note = "the classes in [labels] are not the model's" if has_some else why_no_labels(unit)
    result = replace(assessing.assess_map(unit, labels, note, start_pool), warnings=warnings)
    if labels and labels.field_ground is not None and result.reference == "raster":
        result = replace(result, reference="field data")
    assessing.write_tables(result)
    record = {key: value for key, value in asdict(result).items() if not isinstance(value, Path)}
    write_json(unit.folder / SUMMARY, {"fingerprint": _fingerprint(site, output), **record})
    return result


def _pictures(folder: Path, output: TiledOutput[MapTask]) -> str:
    stamps = [stamp(str(folder / name))[1:] for name in (MAP, CONFIDENCE, THUMBNAIL)]
    return fingerprint(output.fingerprint, stamps)


def _fingerprint(site: SitePlan, output: TiledOutput[MapTask]) -> str:
    labels = site.labels and site.labels.identity
    return fingerprint(output.fingerprint, labels, assessing.identity(site.unit))
