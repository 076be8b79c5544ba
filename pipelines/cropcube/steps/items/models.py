"""Models, and the experiment that tests them, as STAC items."""

from collections.abc import Sequence
from datetime import date

import shapely

from cropcube.job.sites import span_of
from cropcube.learning.seen import seen_lonlat
from cropcube.report.previews import previews_of
from cropcube.results import Json
from cropcube.results.experiment import ExperimentResult
from cropcube.steps.exporting import THUMBNAIL
from cropcube.steps.items.fields import (
    classes_of,
    derived_from,
    footprint,
    href,
    id_in,
    model_id,
    properties_of,
)
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan
from cropcube_catalog.publish.items import file_asset, with_thumbnail
from cropcube_catalog.publish.models import model_item
from cropcube_catalog.publish.zonal import table_item
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE


def of_model(plan: JobPlan, model: Model) -> Json:
    spec, name = model.spec, model.folder.name
    sites = plan.trained_sites(name) if name in plan.job.models else []
    # A model from undated or unplaced rasters is filed under the maps that it made.
    ground = seen_lonlat(spec) or shapely.union_all([s.unit.area.lonlat for s in plan.mapped_sites])
    years = {seen["year"] for seen in spec.provenance.get("seen", ())} - {None}
    years = years or {site.unit.year for site in plan.mapped_sites}
    properties = {"cropcube:sensor": spec.inputs.sensor, "cropcube:periods": spec.inputs.periods}
    if validation := spec.training.get("validation"):
        properties["cropcube:validation_accuracy"] = validation["overall"]
    item = model_item(
        model_id(plan, model),
        footprint(ground),
        date(min(years), 1, 1),
        date(max(years), 12, 31),
        href(plan, model.folder / WEIGHTS_FILE),
        href(plan, model.folder / SPEC_FILE),
        spec.arch,
        spec.parameters,
        spec.inputs.bands,
        len(spec.inputs.periods),
        classes_of(model),
        properties_of(plan, None) | properties,
        [derived_from("composites", id_in(plan, site.unit, "composite")) for site in sites],
    )
    if sites:
        seen = previews_of(sites[0].composite_output, sites[0].unit.area)
        return with_thumbnail(item, href(plan, seen.thumbnail), "Imagery that it learnt from")
    made = plan.mapped_sites[0].unit.folder / THUMBNAIL
    return with_thumbnail(item, href(plan, made), "A map that it made")


def of_experiment(plan: JobPlan, result: ExperimentResult, models: Sequence[Model]) -> Json:
    units = [site.unit for site in plan.tested_sites]
    span = span_of(sorted(period for unit in units for period in unit.periods))
    main, *others = (result.folder / name for name in (*result.tables, *result.figures))
    item = table_item(
        f"{plan.job.name}-experiment",
        "experiments",
        footprint(shapely.union_all([unit.area.lonlat for unit in units])),
        span.start,
        span.end,
        {href(plan, main): main},
        properties_of(plan, None),
        [derived_from("models", model_id(plan, model)) for model in models]
        + [derived_from("composites", id_in(plan, unit, "composite")) for unit in units],
    )
    for path in others:
        caption = result.figures.get(path.name)
        role = "graphic" if caption else "data"
        item["assets"][path.stem] = file_asset(href(plan, path), caption or path.name, role)
    return item
