"""What CQL2's operators compute, by their names in lower case."""

import operator
import re
import unicodedata
from collections.abc import Callable
from fnmatch import translate
from typing import Any

import numpy as np

COMPARISONS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le}
COMPARISONS |= {">": operator.gt, ">=": operator.ge}
ARITHMETIC: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
ARITHMETIC |= {"%": np.fmod, "^": np.float_power, "div": lambda a, b: np.trunc(a / b)}
TEXTS: dict[str, Callable[[str], str]] = {
    "casei": str.casefold,
    "accenti": lambda text: re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)),
}
SETS: dict[str, Callable[[set[Any], set[Any]], bool]] = {
    "a_equals": operator.eq,
    "a_contains": operator.ge,
    "a_containedby": operator.le,
    "a_overlaps": lambda a, b: not a.isdisjoint(b),
}
SPATIAL = {"intersects", "disjoint", "contains", "within"}
SPATIAL |= {"equals", "touches", "crosses", "overlaps"}
# Of the intervals a to b and c to d.
TEMPORAL: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "t_intersects": lambda a, b, c, d: (a <= d) & (c <= b),
    "t_disjoint": lambda a, b, c, d: (a > d) | (c > b),
    "t_equals": lambda a, b, c, d: (a == c) & (b == d),
    "t_before": lambda a, b, c, d: b < c,
    "t_meets": lambda a, b, c, d: b == c,
    "t_during": lambda a, b, c, d: (c < a) & (b < d),
    "t_overlaps": lambda a, b, c, d: (a < c) & (c < b) & (b < d),
    "t_starts": lambda a, b, c, d: (a == c) & (b < d),
    "t_finishes": lambda a, b, c, d: (c < a) & (b == d),
}
CONVERSES = {"t_after": "t_before", "t_metby": "t_meets", "t_contains": "t_during"}
CONVERSES |= {"t_overlappedby": "t_overlaps", "t_startedby": "t_starts"}
CONVERSES |= {"t_finishedby": "t_finishes"}


def as_set(values: list[Any]) -> set[Any]:
    return {repr(each) if isinstance(each, list | dict) else each for each in values}


def like_pattern(like: str) -> re.Pattern[str]:
    """By way of a glob, whose translation never backtracks exponentially."""
    parts = re.findall(r"\\.|.", like, re.DOTALL)
    wild = {"%": "*", "_": "?"}
    glob = (wild.get(p) or (f"[{p[-1]}]" if p[-1] in "*?[" else p[-1]) for p in parts)
    return re.compile(translate("".join(glob)))
