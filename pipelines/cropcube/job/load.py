"""Reading a job file, and saying what is wrong with it in a sentence."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cropcube.errors import InputError
from cropcube.job import schema
from cropcube.job.assess import AssessTable
from cropcube.job.histograms import MaskTable
from cropcube.yields.job import YieldTable
from cropcube_catalog.products.profile import Product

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


def load_job(path: str | Path) -> schema.Job:
    """Raises InputError, naming the file, the key and the cause."""
    path = Path(path).expanduser().absolute()
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = _fold_keys(tomllib.loads(text))
    except OSError as error:
        raise InputError(f"the job file {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_toml_hint(text, error)}") from None
    tables.setdefault("name", path.stem)
    tables.setdefault("output", f"runs/{tables['name']}")
    try:
        return schema.Job.model_validate(tables, context={"folder": path.parent})
    except ValidationError as error:
        raise InputError(f"{path.name}: {explain(error)}") from None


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
    table: type[BaseModel] | None = schema.Job
    if tables in (["cube", "products"], ["histograms", "products"]):
        table = schema.ImageryTable
    elif tables:
        table = _NAMED.get(tables[-2]) if len(tables) > 1 and tables[-2] in _NAMED else None
        table = table or _TABLES.get(tables[-1])
    known = [field.alias or name for name, field in table.model_fields.items()] if table else []
    message = f"unknown key {key!r}" + (f" in [{'.'.join(tables)}]" if tables else "")
    if close := difflib.get_close_matches(key, known, n=1, cutoff=0.7):
        return f"{message}; did you mean {close[0]!r}?"
    if tables and key in schema.Job.model_fields:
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
    if re.search("[\u2018\u2019\u201c\u201d\uff0c]", line):
        return "; use plain quotes and commas"
    return ""
