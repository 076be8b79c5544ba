"""The report of a run: one HTML page that needs no other file."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from cropcube.results.jobs import RunResult
from cropcube.steps.finishing import THUMBNAIL
from cropcube.store.files import write_bytes
from cropcube_models.spec import ModelSpec


def write_report(result: RunResult, model: ModelSpec | None, excluded: Sequence[str]) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.filters |= {"thumbnail": _thumbnail, "share": _share, "count": "{:,}".format}
    page = pages.get_template("page.html").render(run=result, model=model, excluded=excluded)
    write_bytes(result.report, page.encode())


def _thumbnail(cog: Path) -> str:
    return (
        "data:image/png;base64," + base64.b64encode(cog.with_name(THUMBNAIL).read_bytes()).decode()
    )


def _share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"
