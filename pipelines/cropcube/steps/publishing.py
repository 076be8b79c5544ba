"""A job's results as STAC items, beside those of its earlier runs."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from cropcube.job.sites import SiteYear, span_of
from cropcube.learning.seen import seen_lonlat
from cropcube.progress import track
from cropcube.results import Json
from cropcube.results.maps import MapResult
from cropcube.space.grid import crs_of, shape_of
from cropcube.steps.finishing import CONFIDENCE, MAP, THUMBNAIL
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan, SitePlan, Stack
from cropcube.steps.tiled import TiledOutput, TileTask
from cropcube_catalog.hrefs import is_url
from cropcube_catalog.index.files import publish_index
from cropcube_catalog.products.profile import Band
from cropcube_catalog.publish.catalog import Catalog, item_path, local_assets
from cropcube_catalog.publish.items import Link, Place, map_item, model_item, stack_item, with_files
from cropcube_catalog.publish.sharing import check_writable, share
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE

CATALOG = "catalog.json"


def publish(
    plan: JobPlan,
    models: Sequence[Model],
    used: Model | None,
    maps: Mapping[Path, MapResult],
    others: Sequence[Json] = (),
) -> None:
    """`maps` are by their site's folder, and `used` is the model that made them.

    `others` are finished items of further steps.
    """
    items = [_stack(plan, site.unit, stack) for site in plan.sites for stack in site.stacks]
    items += [_model(plan, model) for model in models]
    if used:
        items += [_map(plan, site, used, maps[site.unit.folder]) for site in plan.mapped_sites]
    items += others
    items = [with_files(item, plan.output) for item in items]
    catalog, job = Catalog.at(str(plan.output)), plan.job
    catalog.withdraw([item for item in catalog.items() if _is_outdated(item, items, plan.output)])
    catalog.add(items, job.name, job.description or f"Results of the cropcube job {job.name}")
    publish_index(catalog)
    if shared := _shared(plan):
        with track(f"publish to {shared.store.location}") as update:
            share(items, plan.output, shared, lambda done: update(done, len(items), "items"))


def check_shared(plan: JobPlan) -> None:
    """Refuse a shared catalog that cannot be written, before any work is done."""
    if shared := _shared(plan):
        check_writable(shared)


def withdraw(plan: JobPlan, outputs: Sequence[TiledOutput[TileTask]]) -> None:
    """Take out of the job's catalog the items whose stores are about to be written to."""
    stores = (o.store for o in outputs if o.store.exists() and o.pending())
    if hrefs := {_href(plan, store.path) for store in stores}:
        catalog = Catalog.at(str(plan.output))
        catalog.withdraw([item for item in catalog.items() if local_assets(item) & hrefs])


def _shared(plan: JobPlan) -> Catalog | None:
    catalog = Catalog.at(location) if (location := getattr(plan.job, "publish", None)) else None
    is_own = catalog and Path(catalog.store.location).resolve() == plan.output.resolve()
    return None if is_own else catalog


def _is_outdated(old: Json, items: Sequence[Json], output: Path) -> bool:
    """Items of other years and sites stay while their data exist, and are no other item's."""
    if any((item["collection"], item["id"]) == (old["collection"], old["id"]) for item in items):
        return False
    data = {a["href"] for item in items for a in item["assets"].values() if "data" in a["roles"]}
    data |= {
        href for item in items if item["collection"] == "models" for href in local_assets(item)
    }
    return any(href in data or not (output / href).exists() for href in local_assets(old))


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
    properties = {
        "cropcube:products": list(lists),
        "cropcube:reducer": task.settings.reducer,
        "cropcube:resampling": task.settings.resampling,
        "cropcube:scenes": len(scenes),
        "cropcube:excluded_scenes": sorted({id for e in lists.values() for id in e.query.exclude}),
        "cropcube:empty_periods": stack.empty_periods,
    }
    links = [Link("via", _href(plan, each.path), f"{name} scenes") for name, each in lists.items()]
    links += [Link("derived_from", s.source, s.id) for s in scenes if s.source and is_url(s.source)]
    if stack.step == "composite" and plan.job.composite and plan.job.composite.source == "cube":
        links.append(_derived_from("cubes", _id(plan, unit, "cube")))
    span = span_of(layout.periods)
    return stack_item(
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


def _model(plan: JobPlan, model: Model) -> Json:
    spec, name = model.spec, model.folder.name
    sites = plan.trained_sites(name) if name in plan.job.models else []
    # A model from undated or unplaced rasters is filed under the maps that it made.
    ground = seen_lonlat(spec) or shapely.union_all([s.unit.area.lonlat for s in plan.mapped_sites])
    years = {seen["year"] for seen in spec.provenance.get("seen", ())} - {None}
    years = years or {site.unit.year for site in plan.mapped_sites}
    properties = {"cropcube:sensor": spec.inputs.sensor, "cropcube:periods": spec.inputs.periods}
    return model_item(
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


def _map(plan: JobPlan, site: SitePlan, model: Model, result: MapResult) -> Json:
    unit, span = site.unit, span_of(site.unit.periods)
    properties: Json = {
        "cropcube:pixel_counts": result.pixels,
        "cropcube:sensor": site.image.sensor,
        "cropcube:model_sensor": model.spec.inputs.sensor,
    }
    if result.accuracy:
        properties["cropcube:overall_accuracy"] = result.accuracy["overall"]
        properties["cropcube:kappa"] = result.accuracy["kappa"]
        properties["cropcube:accuracy"] = result.accuracy
    return map_item(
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
        _properties(plan, unit) | properties,
        [
            _derived_from("composites", _id(plan, unit, "composite")),
            _derived_from("models", _model_id(plan, model)),
        ],
    )


def _id(plan: JobPlan, unit: SiteYear, step: str) -> str:
    return "-".join(filter(None, (plan.job.name, unit.site, str(unit.year), step)))


def _model_id(plan: JobPlan, model: Model) -> str:
    return f"{plan.job.name}-{model.folder.name}-model"


def _derived_from(collection: str, id: str) -> Link:
    return Link("derived_from", item_path(collection, id), id)


def _href(plan: JobPlan, path: Path) -> str:
    return path.relative_to(plan.output).as_posix()


def _classes(model: Model) -> list[tuple[str, str]]:
    return [(each.name, each.color) for each in model.spec.classes.classes]


def _geojson(lonlat: BaseGeometry) -> Json:
    return dict(shapely.geometry.mapping(lonlat.simplify(5e-4)))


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
