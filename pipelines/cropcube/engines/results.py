"""What tasks return, and their failures as one error."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from cropcube.engines.runner import Failure, Pool, run_tasks
from cropcube.errors import CropcubeError, InputError, PartlyFailedError

_CAUSES_SHOWN = 5

StartPool = Callable[[], AbstractContextManager[Pool]]
Work = TypeVar("Work")


def results_of(
    pool: Pool, tasks: Sequence[Work], label: str, step: str | None = None
) -> Iterator[tuple[Work, Any]]:
    """Each task that succeeds, with its result. An error for the others follows the last.

    Work that is no `step` is worthless with a part missing, so there the first failure ends it.
    """
    failures = []
    for task, result in run_tasks(pool, tasks, label):
        if not isinstance(result, Failure):
            yield task, result
        elif step:
            failures.append(result)
        else:
            raise (InputError if result.bad_input else CropcubeError)(result.message)
    raise_failures(failures, len(tasks), str(step))


def in_order(tasks: Sequence[Work], start_pool: StartPool, label: str) -> list[Any]:
    """The result of every task, or an error. With no tasks, no pool starts."""
    if not tasks:
        return []
    with start_pool() as pool:
        found = {id(task): result for task, result in results_of(pool, tasks, label)}
    return [found[id(task)] for task in tasks]


def raise_failures(failures: Sequence[Failure], total: int, label: str) -> None:
    if not failures:
        return
    causes = sorted({failure.message.rstrip(".") for failure in failures})
    message = (
        f"{len(failures)} of {total} {label} tiles failed: {'; '.join(causes[:_CAUSES_SHOWN])}"
    )
    if len(causes) > _CAUSES_SHOWN:
        message += f"; and {len(causes) - _CAUSES_SHOWN} more causes, which `cropcube status` lists"
    if any(cause.startswith("scene ") for cause in causes):
        message += (
            ". Mend the file and run again (with --refresh if its address changed), or add its "
            "scene to `exclude` in [imagery]"
        )
    is_hopeless = len(failures) == total and all(failure.bad_input for failure in failures)
    raise (InputError if is_hopeless else PartlyFailedError)(message)
