"""Everything that can be found wrong with a job before a pixel is read."""

from cropcube.experiment import steps as experiment
from cropcube.steps import assessing, modelling
from cropcube.steps.planning import JobPlan


def check(plan: JobPlan) -> None:
    """Raises InputError."""
    plan.check_scenes()
    modelling.check(plan)
    experiment.check(plan)
    assessing.check_references([site.unit for site in plan.mapped_sites])
