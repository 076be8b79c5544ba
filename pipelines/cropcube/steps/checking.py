"""Everything that can be found wrong with a job before a pixel is read."""

from cropcube.experiment import steps as experiment
from cropcube.steps import assessing, modelling
from cropcube.steps.planning import JobPlan


def check(plan: JobPlan) -> None:
    """Raises InputError."""
    plan.check_scenes()
    modelling.check(plan)
    experiment.check(plan)
    if (table := plan.job.map) and table.model:
        units = [site.unit for site in plan.mapped_sites]
        assessing.check_references(units, modelling.classes_of(plan, table.model))
