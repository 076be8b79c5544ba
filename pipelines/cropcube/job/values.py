"""The kinds of value that a job file holds, read as people type them."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any

import pyproj
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
)

from cropcube.errors import InputError
from cropcube.job.periods import Season, parse_season
from cropcube_catalog.paths import AnyPath
from cropcube_catalog.products.profile import listed
from cropcube_catalog.providers import provider_of

_FILE_NAME = re.compile(r"\w[\w .,'()+-]*")


def lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _unique(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


def _name(name: str) -> str:
    letters = "".join(each for each in name if unicodedata.category(each)[0] != "M")  # no accents
    if not _FILE_NAME.fullmatch(letters) or name[-1] in ". " or len(name.encode()) > 100:
        raise ValueError(f"{name!r} names a folder: use up to 100 letters, digits, spaces, - or _")
    return name


def locate(text: str, folder: AnyPath) -> str:
    """A URL as it is, or a path made absolute from `folder`."""
    if "://" in text:
        return text
    if re.match(r"(s3|gs|az):", text, re.IGNORECASE):
        raise InputError(f"{text} is no bucket's URL; write two slashes, as in s3://BUCKET/FOLDER")
    path = Path(text.replace("\\", "/")).expanduser()
    if isinstance(folder, Path) or path.is_absolute():
        return os.path.normpath(Path(str(folder), path))
    return str(folder / path)


def located(text: str, info: ValidationInfo) -> str:
    return locate(text, (info.context or {}).get("folder", Path.cwd()))


def _catalog(text: str, info: ValidationInfo) -> str:
    """A provider's name, or else a location."""
    name = re.sub(r"[ _]", "-", text.strip().lower())
    return name if "://" not in name and provider_of(name) else located(text, info)


def crs_code(value: Any) -> str:
    try:
        crs = pyproj.CRS.from_user_input(value)
    except pyproj.exceptions.CRSError:
        raise ValueError(f"{value!r} is not a CRS; write a code such as EPSG:5070") from None
    code = crs.to_authority(min_confidence=100)
    return ":".join(code) if code else crs.to_wkt()


def _season(value: Any) -> Season:
    return parse_season(listed(value))


Name = Annotated[str, AfterValidator(_name)]
Location = Annotated[str, Field(min_length=1), AfterValidator(located)]
Catalog = Annotated[str, AfterValidator(_catalog)]
Word = Annotated[str, BeforeValidator(lower)]
Words = Annotated[tuple[Word, ...], BeforeValidator(listed), AfterValidator(_unique)]
Texts = Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_unique)]
Years = Annotated[
    tuple[Annotated[int, Field(ge=1972, le=2100)], ...],
    Field(min_length=1),
    BeforeValidator(listed),
    AfterValidator(_unique),
]
Periods = Annotated[Season, PlainValidator(_season)]
Box = tuple[float, float, float, float]
Classes = Word | dict[str, Annotated[list[int], BeforeValidator(listed)]]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
