"""Reading a job file, and saying what is wrong with it in a sentence."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from cropcube.errors import InputError, blamed
from cropcube.job import schema
from cropcube.job.assess import AssessTable
from cropcube.job.document import Job
from cropcube.job.histograms import MaskTable
from cropcube.job.values import Years, locate
from cropcube.store import formats
from cropcube.yields.job import YieldTable
from cropcube_catalog.paths import AnyPath, path_of
from cropcube_catalog.products.profile import Product

YearsGiven = int | str | Iterable[int]

_TABLES: dict[str, type[BaseModel]] = {
    "area": schema.AreaTable,
    "imagery": schema.ImageryTable,
    "composite": schema.CompositeTable,
    "cube": schema.CubeTable,
    "labels": schema.LabelsTable,
    "map": schema.MapTable,
    "experiment": schema.ExperimentTable,
    "assess": AssessTable,
    "histograms": schema.HistogramsTable,
    "mask": MaskTable,
    "yield": YieldTable,
    "compute": schema.ComputeTable,
}
# Tables whose keys are the user's own names, with the table that stands under each.
_NAMED: dict[str, type[BaseModel] | None] = {
    "sites": schema.SiteTable,
    "models": schema.ModelTable,
    "products": Product,
    "classes": None,
    "seasons": None,
    "bands": None,
    "qualities": None,
    "ranges": None,
}


def load_job(
    location: str | AnyPath, *, years: YearsGiven = (), output: str | AnyPath | None = None
) -> Job:
    """`years` and `output` override the file's. Raises InputError, naming the key and the cause."""
    path = path_of(location)
    path = path.expanduser().absolute() if isinstance(path, Path) else path
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = _fold_keys(tomllib.loads(text))
    except OSError as error:
        raise blamed(error, f"the job file {path} cannot be read") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_toml_hint(text, error)}") from None
    tables.setdefault("name", path.stem)
    tables.setdefault("output", f"runs/{tables['name']}")
    if output is not None:
        tables["output"] = str(output) and locate(str(output), Path.cwd())
    if asked := _years(years):
        tables.setdefault("years", asked)
    try:
        job = Job.model_validate(tables, context={"folder": path.parent})
    except ValidationError as error:
        raise InputError(f"{path.name}: {explain(error)}") from None
    return job.for_years(asked, _counted_years(job)) if asked else job


def _counted_years(job: Job) -> tuple[int, ...]:
    record = job.histograms and formats.HISTOGRAMS.read(path_of(job.output) / "histograms.json")
    return tuple(record.get("summary", {}).get("years", ())) if record else ()


def _years(given: YearsGiven) -> tuple[int, ...]:
    text = str(given) if isinstance(given, int | str) else ",".join(map(str, given))
    try:
        spans = [part.split("-") for part in re.split(r"[,;\s]+", text) if part]
        ends = [TypeAdapter(Years).validate_python(span) for span in spans]
        if all(span[0] <= span[-1] and len(span) < 3 for span in ends):
            return tuple(sorted({year for span in ends for year in range(span[0], span[-1] + 1)}))
    except ValidationError:
        pass
    raise InputError(f"write years as in 2024, 2019,2021 or 2019-2022 (not {text})")


def explain(error: ValidationError) -> str:
    """The first problem. An unknown key comes before the others, which it has often caused."""
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    place = [str(part) for part in problem["loc"] if not re.search(r"\[|^\d$", str(part))]
    if problem["type"] == "extra_forbidden":
        return _unknown_key(place)
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        cause = f"{cause[0].lower()}{cause[1:]} (found {problem['input']!r})"
    return f"{'.'.join(place)}: {cause}" if place else cause


def _unknown_key(place: list[str]) -> str:
    *tables, key = place
    table: type[BaseModel] | None = Job
    if tables in (["cube", "products"], ["histograms", "products"]):
        table = schema.ImageryTable
    elif tables:
        table = _NAMED.get(tables[-2]) if len(tables) > 1 and tables[-2] in _NAMED else None
        table = table or _TABLES.get(tables[-1])
    known = [field.alias or name for name, field in table.model_fields.items()] if table else []
    message = f"unknown key {key!r}" + (f" in [{'.'.join(tables)}]" if tables else "")
    if close := difflib.get_close_matches(key, known, n=1, cutoff=0.7):
        return f"{message}; did you mean {close[0]!r}?"
    if tables and key in Job.model_fields:
        return f"{message}; it belongs at the top of the file, above the first table"
    return f"{message}; the keys there are {', '.join(known)}" if known else message


def _fold_keys(table: Mapping[str, Any], own_names: bool = False) -> dict[str, Any]:
    """Keys in lower case with underscores, apart from the names that users choose."""
    folded: dict[str, Any] = {}
    for key, value in table.items():
        name = key if own_names else key.lower().replace("-", "_")
        if name in folded:
            raise InputError(f"the job file gives {name!r} twice")
        named = not own_names and name in _NAMED
        folded[name] = _fold_keys(value, named) if isinstance(value, dict) else value
    return folded


def _toml_hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    number = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    if "\\" in line:
        return "; write paths with / or inside 'single quotes'"
    if re.search("[\u00a0\u3000]", line):
        return "; it has a no-break or wide space, so type its spaces again"
    if re.search("[\u2018\u2019\u201c\u201d\uff0c]", line):
        return "; use plain quotes and commas"
    return ""
