"""A job's stacks, models, maps, tables of areas and experiment as STAC items."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from cropcube.experiment import steps as experiment
from cropcube.results import Json
from cropcube.results.maps import MapResult
from cropcube.steps.assessing import ROTATION
from cropcube.steps.items.fields import item_id
from cropcube.steps.items.maps import of_areas, of_map, of_rotation
from cropcube.steps.items.models import of_experiment, of_model
from cropcube.steps.items.stacks import of_stack
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan
from cropcube_catalog.paths import AnyPath

__all__ = ["item_id", "items_of"]


def items_of(
    plan: JobPlan, models: Sequence[Model], used: Model | None, maps: Mapping[AnyPath, MapResult]
) -> Iterator[Json]:
    """Each comes after those that it is derived from."""
    yield from (of_stack(plan, site.unit, stack) for site in plan.sites for stack in site.stacks)
    yield from (of_model(plan, model) for model in models)
    for site in plan.mapped_sites:
        if used and (result := maps.get(site.unit.folder)):
            yield of_map(plan, site, used, result)
            if result.hectares:
                yield of_areas(plan, site.unit, result)
    for _, group in groupby((site.unit for site in plan.mapped_sites), lambda unit: unit.site):
        units = sorted(group, key=lambda unit: unit.year)
        if len(units) > 1 and (units[0].folder.parent / ROTATION[0]).exists():
            yield of_rotation(plan, units)
    if plan.job.experiment and (tests := experiment.saved(plan)):
        yield of_experiment(plan, tests, [m for m in models if m.folder.name in tests.matrix()[0]])
