"""Maps, and their tables of areas and rotations, as STAC items."""

import re
from collections.abc import Sequence

from cropcube.job.sites import SiteYear, span_of
from cropcube.results import Json
from cropcube.results.maps import MapResult
from cropcube.steps.assessing import AREAS, ROTATION
from cropcube.steps.exporting import THUMBNAIL
from cropcube.steps.finishing import ZONES
from cropcube.steps.items.fields import (
    classes_of,
    derived_from,
    footprint,
    href,
    id_in,
    model_id,
    place_of,
    properties_of,
)
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan, SitePlan
from cropcube_catalog.paths import AnyPath
from cropcube_catalog.publish.items import file_asset, with_thumbnail
from cropcube_catalog.publish.rasters import map_item
from cropcube_catalog.publish.zonal import table_item

_SIZES = {"counted": "counted_ha", "estimate": "estimated_ha", "margin": "margin_ha"}


def of_map(plan: JobPlan, site: SitePlan, model: Model, result: MapResult) -> Json:
    unit, span = site.unit, span_of(site.unit.periods)
    confidence = result.path.with_name(f"confidence{result.path.suffix}")
    properties: Json = {
        "cropcube:pixel_counts": result.pixels,
        "cropcube:sensor": site.image.sensor,
        "cropcube:model_sensor": model.spec.inputs.sensor,
    }
    if result.accuracy:
        properties["cropcube:accuracy"] = result.accuracy
    item = map_item(
        id_in(plan, unit, "map"),
        place_of(unit, unit.area.lonlat),
        span.start,
        span.end,
        href(plan, unit.folder / "map.zarr"),
        {"map": href(plan, result.path), "confidence": href(plan, confidence)},
        href(plan, unit.folder / THUMBNAIL),
        classes_of(model),
        properties_of(plan, unit) | _figures(result) | properties,
        [
            derived_from("composites", id_in(plan, unit, "composite")),
            derived_from("models", model_id(plan, model)),
        ],
    )
    outlines = unit.folder / ZONES
    item["assets"]["zones"] = file_asset(href(plan, outlines), "Boundary and zones", "metadata")
    for path in (unit.folder / name for name in result.tables if name not in AREAS):
        item["assets"][path.name] = file_asset(href(plan, path), path.name, "data")
    return item


def of_areas(plan: JobPlan, unit: SiteYear, result: MapResult) -> Json:
    properties = _figures(result) | {"cropcube:zones": len(result.hectares) - 1}
    files = [unit.folder / name for name in AREAS]
    return _table(
        plan, id_in(plan, unit, "areas"), [unit], files, properties_of(plan, unit) | properties
    )


def of_rotation(plan: JobPlan, units: Sequence[SiteYear]) -> Json:
    properties = properties_of(plan, units[0]) | {"cropcube:years": [unit.year for unit in units]}
    del properties["cropcube:year"]
    files = [units[0].folder.parent / name for name in ROTATION if not name.endswith(".json")]
    id = "-".join(filter(None, (plan.job.name, units[0].site, "rotation")))
    return _table(plan, id, units, files, properties)


def _table(
    plan: JobPlan, id: str, units: Sequence[SiteYear], files: Sequence[AnyPath], properties: Json
) -> Json:
    """Figures from the maps of `units`."""
    item = table_item(
        id,
        "areas",
        footprint(units[0].area.lonlat),
        span_of(units[0].periods).start,
        span_of(units[-1].periods).end,
        {href(plan, path): path for path in files},
        properties,
        [derived_from("maps", id_in(plan, unit, "map")) for unit in units],
    )
    return with_thumbnail(item, href(plan, units[-1].folder / THUMBNAIL), "The map")


def _figures(result: MapResult) -> Json:
    """One plain number to a property, since that is what every STAC search can compare."""
    figures: Json = {"cropcube:warnings": result.warnings}

    def put(figure: str, name: str, value: float | None) -> None:
        if value is not None:
            plain = re.sub(r"\W+", "_", name)
            figures.setdefault(f"cropcube:{figure}_{plain}", value)

    if accuracy := result.accuracy:
        figures["cropcube:overall_accuracy"] = accuracy["overall"]
        figures["cropcube:kappa"] = accuracy["kappa"]
        figures["cropcube:reference"] = result.reference
        for name, scores in accuracy["classes"].items():
            put("f1", name, scores["f1"])
            put("iou", name, scores["iou"])
    for whole in result.hectares[:1]:
        figures["cropcube:area_ha"] = whole["area"]
        for name, sizes in whole["classes"].items():
            for key, figure in _SIZES.items():
                put(figure, name, sizes[key])
    return figures
