"""The steps of a job by name, and which of them each one stands on."""

from collections.abc import Iterable

from cropcube.errors import InputError
from cropcube.job.document import Job
from cropcube.job.histograms import OWN_MAP

STEPS = ("cube", "composite", "train", "map", "assess", "experiment", "histograms", "publish")


def chosen(job: Job, names: str | Iterable[str]) -> set[str]:
    """The named steps, or with none all that the job has. Raises InputError."""
    texts = [names] if isinstance(names, str) else names
    asked = {name.strip().lower() for text in texts for name in text.split(",")}
    held = _needs(job)
    if unknown := sorted(asked - held.keys()):
        raise InputError(f"the job has no step {unknown[0]!r}; its steps are {', '.join(held)}")
    return asked or set(held)


def with_earlier(job: Job, steps: set[str]) -> set[str]:
    """These steps, and all whose results they use."""
    needs, found = _needs(job), set(steps)
    for step in reversed(needs):
        if step in found:
            found |= set(needs[step]) & needs.keys()
    return found


def _needs(job: Job) -> dict[str, tuple[str, ...]]:
    """For each step that the job has, in their order, those that it uses directly."""
    counts, composite = job.histograms, job.composite
    counted = ["cube"] if counts and counts.source == "cube" else []
    counted += ["assess"] if counts and counts.mask and counts.mask.source == OWN_MAP else []
    steps = {
        "cube": (job.cube, ()),
        "composite": (
            composite or job.models or job.map,
            ("cube",) if composite and composite.source == "cube" else (),
        ),
        "train": (job.models, ("composite",)),
        "map": (job.map, ("composite", "train")),
        "assess": (job.map, ("map",)),
        "experiment": (job.experiment, ("composite", "train")),
        "histograms": (counts, tuple(counted)),
        "publish": (job, STEPS),
    }
    return {name: needs for name, (table, needs) in steps.items() if table}
