"""A job's stacks, models, maps, tables of areas and experiment as STAC items."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from cropcube.areas import zones
from cropcube.experiment import steps as experiment
from cropcube.job.sites import SiteYear, span_of
from cropcube.learning.seen import seen_lonlat
from cropcube.report.previews import Previews, previews_of
from cropcube.results import Json
from cropcube.results.experiment import ExperimentResult
from cropcube.results.maps import MapResult
from cropcube.space.grid import crs_of, shape_of
from cropcube.steps.assessing import AREAS, ROTATION
from cropcube.steps.finishing import CONFIDENCE, MAP, THUMBNAIL
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan, SitePlan, Stack
from cropcube_catalog.hrefs import is_url
from cropcube_catalog.products.profile import Band
from cropcube_catalog.publish.catalog import item_path
from cropcube_catalog.publish.items import Link, file_asset, with_thumbnail
from cropcube_catalog.publish.models import model_item
from cropcube_catalog.publish.rasters import Place, map_item, overview_asset, stack_item
from cropcube_catalog.publish.zonal import table_item
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE

_SIZES = {"counted": "counted_ha", "estimate": "estimated_ha", "margin": "margin_ha"}


def items_of(
    plan: JobPlan, models: Sequence[Model], used: Model | None, maps: Mapping[Path, MapResult]
) -> Iterator[Json]:
    """Each comes after those that it is derived from."""
    yield from (_stack(plan, site.unit, stack) for site in plan.sites for stack in site.stacks)
    yield from (_model(plan, model) for model in models)
    for site in plan.mapped_sites:
        if used and (result := maps.get(site.unit.folder)):
            yield _map(plan, site, used, result)
            if result.hectares:
                yield _areas(plan, site.unit, result)
    for _, group in groupby((site.unit for site in plan.mapped_sites), lambda unit: unit.site):
        units = sorted(group, key=lambda unit: unit.year)
        if len(units) > 1 and (units[0].folder.parent / ROTATION[0]).exists():
            yield _rotation(plan, units)
    if plan.job.experiment and (tests := experiment.saved(plan)):
        yield _experiment(plan, tests, [m for m in models if m.folder.name in tests.matrix()[0]])


def item_id(job: str, unit: SiteYear, step: str) -> str:
    return "-".join(filter(None, (job, unit.site, str(unit.year), step)))


def _stack(plan: JobPlan, unit: SiteYear, stack: Stack) -> Json:
    layout, task = stack.output.store.layout, stack.output.tasks[0]
    bands = {
        name: Band(
            assets=(name,),
            dtype=variable.dtype,
            fill=variable.fill,
            scale=variable.scale,
            offset=variable.offset,
            unit=variable.attrs["units"],
        )
        for name, variable in layout.variables.items()
        if variable.fill is not None
    }
    lists = {each.query.product.name: each for each in stack.scene_lists}
    scenes = [scene for each in lists.values() for scene in each.within(layout.periods)]
    seen = previews_of(stack.output, unit.area)
    properties = {
        "cropcube:products": list(lists),
        "cropcube:reducer": task.settings.reducer,
        "cropcube:resampling": task.settings.resampling,
        "cropcube:scenes": len(scenes),
        "cropcube:excluded_scenes": sorted({id for e in lists.values() for id in e.query.exclude}),
        "cropcube:empty_periods": stack.empty_periods,
        "cropcube:cloud_gaps": seen.gaps,
        "cropcube:never_clear": seen.unseen,
    }
    links = [Link("via", _href(plan, each.path), f"{name} scenes") for name, each in lists.items()]
    links += [Link("derived_from", s.source, s.id) for s in scenes if s.source and is_url(s.source)]
    # No path outside the output is published; the scene list has them all.
    files = (Path(scene.source) for scene in scenes if scene.source)
    links += [Link("derived_from", _href(plan, f)) for f in files if f.is_relative_to(plan.output)]
    if stack.step == "composite" and plan.job.composite and plan.job.composite.source == "cube":
        links.append(_derived_from("cubes", _id(plan, unit, "cube")))
    span = span_of(layout.periods)
    item = stack_item(
        _id(plan, unit, stack.step),
        f"{stack.step}s",
        _place(unit, unit.area.covered_lonlat),
        span.start,
        span.end,
        _href(plan, stack.output.store.path),
        bands,
        layout.axis,
        [str(period.start if layout.axis == "time" else period) for period in layout.periods],
        _properties(plan, unit) | properties,
        links,
    )
    item["assets"] |= _overviews(plan, seen)
    return with_thumbnail(item, _href(plan, seen.thumbnail), "Mean of the periods")


def _overviews(plan: JobPlan, seen: Previews) -> Json:
    def asset(path: Path, title: str, variables: list[str]) -> Json:
        plain = overview_asset(_href(plan, path), title, seen.transform, seen.shape)
        return {**plain, "cropcube:variables": variables}

    clear = asset(seen.clear, "Clear views in all periods", [seen.counts])
    assets = {"clear-count": {**clear, "statistics": {"maximum": seen.most_clear}}}
    if seen.colour:
        assets["true-colour"] = asset(seen.colour, "Mean of the periods", seen.colours)
    return assets


def _model(plan: JobPlan, model: Model) -> Json:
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
        _model_id(plan, model),
        _geojson(ground),
        date(min(years), 1, 1),
        date(max(years), 12, 31),
        _href(plan, model.folder / WEIGHTS_FILE),
        _href(plan, model.folder / SPEC_FILE),
        spec.arch,
        spec.parameters,
        spec.inputs.bands,
        len(spec.inputs.periods),
        _classes(model),
        _properties(plan, None) | properties,
        [_derived_from("composites", _id(plan, site.unit, "composite")) for site in sites],
    )
    if sites:
        seen = previews_of(sites[0].composite_output, sites[0].unit.area)
        return with_thumbnail(item, _href(plan, seen.thumbnail), "Imagery that it learnt from")
    made = plan.mapped_sites[0].unit.folder / THUMBNAIL
    return with_thumbnail(item, _href(plan, made), "A map that it made")


def _map(plan: JobPlan, site: SitePlan, model: Model, result: MapResult) -> Json:
    unit, span = site.unit, span_of(site.unit.periods)
    properties: Json = {
        "cropcube:pixel_counts": result.pixels,
        "cropcube:sensor": site.image.sensor,
        "cropcube:model_sensor": model.spec.inputs.sensor,
    }
    if result.accuracy:
        properties["cropcube:accuracy"] = result.accuracy
    item = map_item(
        _id(plan, unit, "map"),
        _place(unit, unit.area.lonlat),
        span.start,
        span.end,
        _href(plan, unit.folder / "map.zarr"),
        {
            "map": _href(plan, unit.folder / MAP),
            "confidence": _href(plan, unit.folder / CONFIDENCE),
        },
        _href(plan, unit.folder / THUMBNAIL),
        _classes(model),
        _properties(plan, unit) | _figures(result) | properties,
        [
            _derived_from("composites", _id(plan, unit, "composite")),
            _derived_from("models", _model_id(plan, model)),
        ],
    )
    outlines = (unit.folder / MAP).with_suffix(zones.SUFFIX)
    item["assets"]["zones"] = file_asset(_href(plan, outlines), "Boundary and zones", "metadata")
    for path in (unit.folder / name for name in result.tables if name not in AREAS):
        item["assets"][path.name] = file_asset(_href(plan, path), path.name, "data")
    return item


def _areas(plan: JobPlan, unit: SiteYear, result: MapResult) -> Json:
    properties = _figures(result) | {"cropcube:zones": len(result.hectares) - 1}
    files = [unit.folder / name for name in AREAS]
    return _table(
        plan, _id(plan, unit, "areas"), [unit], files, _properties(plan, unit) | properties
    )


def _rotation(plan: JobPlan, units: Sequence[SiteYear]) -> Json:
    properties = _properties(plan, units[0]) | {"cropcube:years": [unit.year for unit in units]}
    del properties["cropcube:year"]
    files = [units[0].folder.parent / name for name in ROTATION if not name.endswith(".json")]
    id = "-".join(filter(None, (plan.job.name, units[0].site, "rotation")))
    return _table(plan, id, units, files, properties)


def _experiment(plan: JobPlan, result: ExperimentResult, models: Sequence[Model]) -> Json:
    units = [site.unit for site in plan.tested_sites]
    span = span_of(sorted(period for unit in units for period in unit.periods))
    main, *others = (result.folder / name for name in (*result.tables, *result.figures))
    item = table_item(
        f"{plan.job.name}-experiment",
        "experiments",
        _geojson(shapely.union_all([unit.area.lonlat for unit in units])),
        span.start,
        span.end,
        {_href(plan, main): main},
        _properties(plan, None),
        [_derived_from("models", _model_id(plan, model)) for model in models]
        + [_derived_from("composites", _id(plan, unit, "composite")) for unit in units],
    )
    for path in others:
        caption = result.figures.get(path.name)
        role = "graphic" if caption else "data"
        item["assets"][path.stem] = file_asset(_href(plan, path), caption or path.name, role)
    return item


def _table(
    plan: JobPlan, id: str, units: Sequence[SiteYear], files: Sequence[Path], properties: Json
) -> Json:
    """Figures from the maps of `units`."""
    item = table_item(
        id,
        "areas",
        _geojson(units[0].area.lonlat),
        span_of(units[0].periods).start,
        span_of(units[-1].periods).end,
        {_href(plan, path): path for path in files},
        properties,
        [_derived_from("maps", _id(plan, unit, "map")) for unit in units],
    )
    return with_thumbnail(item, _href(plan, units[-1].folder / THUMBNAIL), "The map")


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
    for whole in result.hectares[:1]:
        figures["cropcube:area_ha"] = whole["area"]
        for name, sizes in whole["classes"].items():
            for key, figure in _SIZES.items():
                put(figure, name, sizes[key])
    return figures


def _id(plan: JobPlan, unit: SiteYear, step: str) -> str:
    return item_id(plan.job.name, unit, step)


def _model_id(plan: JobPlan, model: Model) -> str:
    return f"{plan.job.name}-{model.folder.name}-model"


def _derived_from(collection: str, id: str) -> Link:
    return Link("derived_from", item_path(collection, id), id)


def _href(plan: JobPlan, path: Path) -> str:
    return path.relative_to(plan.output).as_posix()


def _classes(model: Model) -> list[tuple[str, str]]:
    return [(each.name, each.color) for each in model.spec.classes.classes]


def _geojson(lonlat: BaseGeometry) -> Json:
    """With few vertices, but over all the ground, so that a search finds its very edge."""
    tolerance = min(5e-4, lonlat.area**0.5 / 1000)  # degrees
    if not (simple := lonlat.simplify(tolerance)).covers(lonlat):
        simple = simple.buffer(1.1 * tolerance, join_style="mitre", mitre_limit=2)
    return dict(shapely.geometry.mapping(simple))


def _place(unit: SiteYear, lonlat: BaseGeometry) -> Place:
    grid = unit.area.grid
    return Place(crs_of(grid), tuple(grid.affine[:6]), shape_of(grid), _geojson(lonlat))


def _properties(plan: JobPlan, unit: SiteYear | None) -> Json:
    properties = {
        "description": plan.job.description,
        "cropcube:job": plan.job.name,
        "cropcube:site": unit and unit.site,
        "cropcube:year": unit and unit.year,
    }
    return {key: value for key, value in properties.items() if value}
