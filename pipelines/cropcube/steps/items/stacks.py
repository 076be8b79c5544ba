"""Composites and cubes as STAC items."""

from pathlib import Path

from cropcube.job.sites import SiteYear, span_of
from cropcube.report.previews import Previews, previews_of
from cropcube.results import Json
from cropcube.steps.items.fields import derived_from, href, id_in, place_of, properties_of
from cropcube.steps.planning import JobPlan, Stack
from cropcube_catalog.hrefs import is_url
from cropcube_catalog.paths import AnyPath
from cropcube_catalog.products.profile import Band
from cropcube_catalog.publish.items import Link, with_thumbnail
from cropcube_catalog.publish.rasters import overview_asset, stack_item


def of_stack(plan: JobPlan, unit: SiteYear, stack: Stack) -> Json:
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
        "cropcube:excluded_scenes": sorted({id for e in lists.values() for id in e.excluded}),
        "cropcube:empty_periods": stack.empty_periods,
        "cropcube:cloud_gaps": seen.gaps,
        "cropcube:never_clear": seen.unseen,
    }
    links = [Link("via", href(plan, each.path), f"{name} scenes") for name, each in lists.items()]
    links += [Link("derived_from", s.source, s.id) for s in scenes if s.source and is_url(s.source)]
    # No path outside the output is published; the scene list has them all.
    files = (Path(scene.source) for scene in scenes if scene.source and not is_url(scene.source))
    links += [
        Link("derived_from", href(plan, f)) for f in files if f.is_relative_to(str(plan.output))
    ]
    if stack.step == "composite" and plan.job.composite and plan.job.composite.source == "cube":
        links.append(derived_from("cubes", id_in(plan, unit, "cube")))
    span = span_of(layout.periods)
    item = stack_item(
        id_in(plan, unit, stack.step),
        f"{stack.step}s",
        place_of(unit, unit.area.covered_lonlat),
        span.start,
        span.end,
        href(plan, stack.output.store.path),
        bands,
        layout.axis,
        [str(period.start if layout.axis == "time" else period) for period in layout.periods],
        properties_of(plan, unit) | properties,
        links,
    )
    item["assets"] |= _overviews(plan, seen)
    return with_thumbnail(item, href(plan, seen.thumbnail), "Mean of the periods")


def _overviews(plan: JobPlan, seen: Previews) -> Json:
    def asset(path: AnyPath, title: str, variables: list[str]) -> Json:
        plain = overview_asset(href(plan, path), title, seen.transform, seen.shape)
        return {**plain, "cropcube:variables": variables}

    clear = asset(seen.clear, "Clear views in all periods", [seen.counts])
    assets = {"clear-count": {**clear, "statistics": {"maximum": seen.most_clear}}}
    if seen.colour:
        assets["true-colour"] = asset(seen.colour, "Mean of the periods", seen.colours)
    return assets
