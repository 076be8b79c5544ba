"""What the items of a job share: ids, links, footprints and properties."""

import shapely
from shapely.geometry.base import BaseGeometry

from cropcube.job.sites import SiteYear
from cropcube.results import Json
from cropcube.space.grid import crs_of, shape_of
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan
from cropcube_catalog.paths import AnyPath
from cropcube_catalog.publish.catalog import item_path
from cropcube_catalog.publish.items import Link
from cropcube_catalog.publish.rasters import Place


def item_id(job: str, unit: SiteYear, step: str) -> str:
    return "-".join(filter(None, (job, unit.site, str(unit.year), step)))


def id_in(plan: JobPlan, unit: SiteYear, step: str) -> str:
    return item_id(plan.job.name, unit, step)


def model_id(plan: JobPlan, model: Model) -> str:
    return f"{plan.job.name}-{model.folder.name}-model"


def derived_from(collection: str, id: str) -> Link:
    return Link("derived_from", item_path(collection, id), id)


def href(plan: JobPlan, path: AnyPath) -> str:
    return path.relative_to(str(plan.output)).as_posix()


def classes_of(model: Model) -> list[tuple[str, str]]:
    return [(each.name, each.color) for each in model.spec.classes.classes]


def footprint(lonlat: BaseGeometry) -> Json:
    """With few vertices, but over all the ground, so that a search finds its very edge."""
    tolerance = min(5e-4, lonlat.area**0.5 / 1000)  # degrees
    if not (simple := lonlat.simplify(tolerance)).covers(lonlat):
        simple = simple.buffer(1.1 * tolerance, join_style="mitre", mitre_limit=2)
    return dict(shapely.geometry.mapping(simple))


def place_of(unit: SiteYear, lonlat: BaseGeometry) -> Place:
    grid = unit.area.grid
    return Place(crs_of(grid), tuple(grid.affine[:6]), shape_of(grid), footprint(lonlat))


def properties_of(plan: JobPlan, unit: SiteYear | None) -> Json:
    properties = {
        "description": plan.job.description,
        "cropcube:job": plan.job.name,
        "cropcube:site": unit and unit.site,
        "cropcube:year": unit and unit.year,
    }
    return {key: value for key, value in properties.items() if value}
