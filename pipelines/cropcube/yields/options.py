"""The settings that the yield commands and the job's [yield] table share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cropcube.errors import InputError
from cropcube.store.inputs import matching
from cropcube_catalog.paths import AnyPath, path_of
from cropcube_models.yields.presets import PRESETS

Paths = str | AnyPath | Iterable[str | AnyPath]
Years = str | int | Iterable[int]


@dataclass(frozen=True)
class Options:
    target: str = "yield"
    column: str | None = None  # of the figures, or NASS's data item
    unit: str | None = None
    plausible: tuple[float, float] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    season_start: str | None = None  # for regional means
    until: str | int | None = None  # the forecast date as MM-DD, or a number of steps
    network: str = "narrow"
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.target not in ("yield", "production"):
            raise InputError(f"there is no target {self.target!r}; choose yield or production")
        if self.network not in PRESETS:
            raise InputError(f"there is no network {self.network!r}; choose {' or '.join(PRESETS)}")
        if (self.steps is not None and self.steps < 1) or not 0 <= self.seed < 2**32:
            raise InputError("steps must be 1 or more, and the seed from 0 to 4294967295")
        if self.plausible and not self.plausible[0] < self.plausible[1]:
            raise InputError("the plausible range is empty; write the lower limit first")


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"the level {level:g} is not a probability; write 0.9 for 90% intervals")


def parse_years(years: Years) -> list[int]:
    """From 2018, "2018-2022", "2016,2018-2020" or any collection of years."""
    text = str(years) if isinstance(years, str | int) else ",".join(map(str, years))
    found: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{4})\s*(?:[-:\u2013]\s*(\d{4})\s*)?", part)
        if not match or (match[2] or match[1]) < match[1]:
            raise InputError(f"{text!r} does not name years; write 2020, 2018-2022 or 2018,2020")
        found.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(found)


def parse_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, re.split(r"[,:]|(?<=\d)-", text))
    except ValueError:
        raise InputError(f"{text!r} is not a range; write it as 0,15") from None
    return low, high


def expand_paths(paths: Paths) -> list[AnyPath]:
    """Paths, with patterns such as soybean_*.csv replaced by the files that they match."""
    found = []
    for path in map(path_of, [paths] if isinstance(paths, str | AnyPath) else paths):
        matches = matching(str(path)) if "*" in str(path) and not path.exists() else [path]
        if not matches or not matches[0].exists():
            raise InputError(f"{path} does not exist; check the path")
        found += matches
    if not found:
        raise InputError("no file was given; name at least one")
    return found
