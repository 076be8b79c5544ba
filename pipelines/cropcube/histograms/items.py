"""A job's histograms and forecasts as STAC items."""

from dataclasses import asdict, replace

import shapely

from cropcube.histograms.plan import HistogramPlan
from cropcube.job.histograms import OWN_MAP
from cropcube.results import Json
from cropcube.results.histograms import HistogramResult
from cropcube.steps.items import item_id
from cropcube.yields.job import YieldOutcome
from cropcube_catalog.paths import AnyPath, fetched
from cropcube_catalog.publish.catalog import item_path
from cropcube_catalog.publish.items import Link
from cropcube_catalog.publish.zonal import TableFile, histogram_item, yield_item


def items_of(
    plan: HistogramPlan, result: HistogramResult, outcome: YieldOutcome | None
) -> list[Json]:
    job = plan.job

    def href(path: AnyPath) -> str:
        return path.relative_to(str(plan.path.parent)).as_posix()

    def table(path: AnyPath) -> TableFile:
        return TableFile.of(fetched(path), href(path))

    ground = shapely.union_all([each.ground for each in plan.zonings.values()])
    geometry = dict(shapely.geometry.mapping(ground.simplify(5e-3)))
    steps = sorted(step for season in plan.seasons for step in season.steps)
    shared = {"cropcube:job": job.name, "cropcube:simulated": result.simulated}
    shared |= {"description": job.description} if job.description else {}
    properties = {
        "cropcube:products": [found.query.product.name for found in plan.seasons[0].scene_lists],
        "cropcube:excluded_scenes": sorted({id for e in plan.scene_lists for id in e.excluded}),
        "cropcube:mask_in_season": result.mask_in_season,
        "cropcube:empty_zones": result.empty_zones,
        "cropcube:uncovered_zones": result.uncovered_zones,
        "cropcube:empty_steps": result.empty_steps,
    }
    links = [Link("via", href(e.path), f"{e.query.product.name} scenes") for e in plan.scene_lists]
    if plan.table.mask and plan.table.mask.source == OWN_MAP:
        units = (replace(s.unit, year=s.mask_year or s.unit.year) for s in plan.seasons)
        maps = (item_id(job.name, unit, "map") for unit in units)
        links += [Link("derived_from", item_path("maps", id), id) for id in maps]
    axes: Json = {
        "zone": plan.zones,
        "year": result.years,
        "band": result.bands,
        "time": result.days,
    }
    id = f"{job.name}-histograms"
    items = [
        histogram_item(
            id, geometry, steps[0].start, steps[-1].end, href(result.path),
            table(result.outlines), axes, result.bins,
            shared | properties, links,
        )
    ]  # fmt: skip
    if outcome:
        years = {forecast.year for forecast in outcome.forecasts}
        steps = sorted(step for s in plan.seasons if s.unit.year in years for step in s.steps)
        properties = {
            "cropcube:target": outcome.target,
            "cropcube:unit": outcome.unit,
            "cropcube:production_unit": outcome.production_unit,
            "cropcube:years": sorted(years),
            "cropcube:test_years": list(outcome.test_years),
            "cropcube:forecaster": outcome.default,
            "cropcube:interval_level": outcome.level,
            "cropcube:rmse": outcome.scores[outcome.default].rmse,
            "cropcube:scores": {name: asdict(score) for name, score in outcome.scores.items()},
        }
        items.append(
            yield_item(
                f"{job.name}-yield", geometry, steps[0].start, steps[-1].end,
                {key: table(path) for key, path in outcome.tables.items()},
                {caption: href(path) for caption, path in outcome.figures.items()},
                sorted(href(path) for path in outcome.model.iterdir() if path.name[0] != "."),
                shared | properties,
                [Link("derived_from", item_path("histograms", id), id)],
            )
        )  # fmt: skip
    return items
