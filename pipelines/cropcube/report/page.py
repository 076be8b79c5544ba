"""The report of a run: one HTML page that needs no other file."""

import base64
import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import jinja2

from cropcube.report.pictures import png, trimmed
from cropcube.results import Json
from cropcube.results.jobs import RunResult
from cropcube.results.maps import NO_DATA, RotationResult, in_unit
from cropcube.steps.assessing import ROTATION
from cropcube.store.files import write_bytes
from cropcube_catalog.publish.catalog import Catalog
from cropcube_models.spec import ModelSpec

_REFERENCES = {
    "raster": "labelled pixels",
    "field data": "pixels of field data",
    "sample": "points of a probability sample",
}


def write_report(result: RunResult, model: ModelSpec | None, excluded: Sequence[str]) -> None:
    """The run must have been published, since its imagery is described from its items."""
    output = result.catalog.parent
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
    pages.filters["picture"] = lambda path: _embedded((output / path).read_bytes())
    pages.filters["trimmed"] = lambda path: _embedded(png(trimmed(output / path)))
    pages.globals |= {"in_unit": in_unit, "NO_DATA": NO_DATA, "REFERENCES": _REFERENCES}
    page = pages.get_template("page.html").render(
        run=result,
        model=model,
        items=items,
        stacks=[(step, items[step.path]) for step in steps if step.path in items],
        rotations=_rotations(result, items),
        excluded=excluded,
        version=version("cropcube"),
    )
    write_bytes(result.report, page.encode())


def _rotations(result: RunResult, items: dict[Path, Json]) -> list[RotationResult]:
    sites = [each.path.parents[1] for each in result.maps]
    found = []
    for site in dict.fromkeys(sites):
        if sites.count(site) > 1 and site / ROTATION[0] in items:
            record = json.loads((site / ROTATION[-1]).read_bytes())
            del record["fingerprint"]
            found.append(RotationResult(**record))
    return found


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
    return f"{value:,.{0 if abs(value) >= 100 or not value else 1 if abs(value) >= 10 else 2}f}"
