"""The record that each run leaves in its output: timings, bytes and versions."""

import platform
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version

from cropcube.errors import PartlyFailedError
from cropcube.progress import log
from cropcube.results import Json
from cropcube.results.jobs import StepResult
from cropcube.store import formats
from cropcube_catalog import traffic
from cropcube_catalog.hrefs import without_secrets
from cropcube_catalog.paths import AnyPath

FOLDER = "runs"
_LIBRARIES = ("cropcube", "dask", "numba", "numpy", "obstore", "pyproj", "rasterio", "ray", "torch")


class RunRecord:
    """Use it in a `with` block. The record of a run that was killed still says "running"."""

    def __init__(self, output: AnyPath, job: str, options: Json) -> None:
        now = datetime.now(UTC)
        self.path = output / FOLDER / f"{now:%Y%m%dT%H%M%S}Z-{uuid.uuid4().hex[:6]}.json"
        self.results: list[StepResult] = []
        self._start = _meter()
        self._record: Json = {
            "job": job,
            "state": "running",
            "started": now.isoformat(timespec="seconds"),
            "options": options,
            "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
            "steps": [],
        }

    def __enter__(self) -> "RunRecord":
        formats.RUN.write(self.path, self._record)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        state = "done" if error is None else "failed" if isinstance(error, Exception) else "stopped"
        state = "partly failed" if isinstance(error, PartlyFailedError) else state
        ending = {"state": state, "error": without_secrets(str(error or "")) or None}
        with suppress(*([OSError] if error else [])):  # the storage may be what failed
            formats.RUN.write(self.path, self._record | ending | _since(self._start))

    @contextmanager
    def step(self, name: str) -> Iterator[list[StepResult]]:
        """Measure a step. The block adds its results to the list."""
        start, results = _meter(), list[StepResult]()
        entry: Json = {"step": name}
        self._record["steps"].append(entry)
        try:
            yield results
            entry["total"] = sum(result.total for result in results)
            entry["computed"] = sum(result.computed for result in results)
        finally:
            entry |= _since(start)
        self.results += results
        log(f"{name} is done", **entry)


def _meter() -> tuple[float, int, int]:
    return time.monotonic(), *traffic.totals()


def _since(start: tuple[float, int, int]) -> Json:
    seconds, read, written = (now - then for now, then in zip(_meter(), start, strict=True))
    return {"seconds": round(seconds, 2), "read_bytes": read, "written_bytes": written}
