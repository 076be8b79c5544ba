"""The report of a run: one HTML page that needs no other file."""

import base64
from collections.abc import Sequence
from importlib.metadata import version

import jinja2

from cropcube.report.pictures import png, trimmed
from cropcube.results.jobs import RunResult
from cropcube.results.maps import NO_DATA, in_unit
from cropcube_catalog.paths import AnyPath, fetched, write_bytes
from cropcube_catalog.publish.catalog import Catalog
from cropcube_models.spec import ModelSpec

REPORT = "report.html"
_REFERENCES = {
    "raster": "labelled pixels",
    "field data": "pixels of field data",
    "sample": "points of a probability sample",
}


def write_report(
    result: RunResult, output: AnyPath, model: ModelSpec | None, excluded: Sequence[str]
) -> None:
    """The run must have been published, since its imagery is described from its items."""
    items = {
        output / asset["href"]: item
        for item in Catalog.at(str(output)).items()
        for asset in item["assets"].values()
        if "data" in asset.get("roles", ())
    }
    steps = (step for step in result.steps if step.step in ("cube", "composite"))
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.filters |= {"count": "{:,}".format, "percent": _percent, "share": _share, "size": _size}

    def located(path: str | AnyPath) -> AnyPath:
        return output / path if isinstance(path, str) else path

    pages.filters["picture"] = lambda path: _embedded(located(path).read_bytes())
    pages.filters["trimmed"] = lambda path: _embedded(png(trimmed(fetched(located(path)))))
    pages.globals |= {"in_unit": in_unit, "NO_DATA": NO_DATA, "REFERENCES": _REFERENCES}
    page = pages.get_template("page.html").render(
        run=result,
        model=model,
        items=items,
        stacks=[(step, items[step.path]) for step in steps if step.path in items],
        excluded=excluded,
        version=version("cropcube"),
    )
    write_bytes(output / REPORT, page.encode())


def _embedded(image: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"


def _share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _percent(value: float | None) -> str:
    if value is not None and 0 < value < 0.0005:
        return "<0.1%"
    return "n/a" if value is None else f"{value:.1%}"


def _size(value: float | None) -> str:
    """Three digits at least, and no decimals beyond those."""
    if value is None:
        return "n/a"
    return f"{value:z,.{0 if abs(value) >= 100 or not value else 1 if abs(value) >= 10 else 2}f}"
