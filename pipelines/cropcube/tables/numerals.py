"""Numbers from text, with either decimal mark and any thousands separator."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "#N/A", "-", "--")
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_WRITTEN_WITH = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?$"
    for mark, other in (".,", ",.")
}


class NumeralError(ValueError):
    """The cell at `position` is no number or, if `is_ambiguous`, could be either of two."""

    def __init__(self, position: int, is_ambiguous: bool = False) -> None:
        self.position, self.is_ambiguous = position, is_ambiguous


def decimal_marks(cells: pa.Array) -> set[str]:
    """The marks that some cell proves: 0.5 and 1,234,567 prove the point, 1,234 nothing."""
    point, comma = (pc.match_substring_regex(cells, _WRITTEN_WITH[mark]) for mark in ".,")
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return {mark for mark, found in only.items() if pc.any(found).as_py()}


def parse(
    cells: pa.Array, marks: set[str], separator: str, missing: Collection[str]
) -> NDArray[np.float64]:
    """One column. `marks` are what the rest of the table proves. Raises NumeralError."""
    absent = pa.array([*MISSING, *missing], cells.type)
    has_point = marks == {"."} or (not marks and separator != ";")
    with suppress(pa.ArrowInvalid):
        if has_point:
            return _cast(cells, absent)
        if marks == {","} and not pc.any(pc.match_substring(cells, ".")).as_py():
            return _cast(pc.replace_substring(cells, ",", "."), absent)

    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, absent), None, pc.utf8_normalize(cells, "NFKC"))
    cells = pc.replace_substring(cells, "\u2212", "-")
    cells = pc.replace_substring_regex(cells, "[ '\u2019](\\d{3})\\b", r"\1")
    point, comma = (pc.match_substring_regex(cells, _WRITTEN_WITH[mark]) for mark in ".,")
    if (wrong := pc.index(pc.or_(point, comma), False).as_py()) >= 0:
        raise NumeralError(wrong)
    marks = decimal_marks(cells) or marks
    if not marks and _is_american(cells, separator):
        marks = {"."}
    doubtful = pc.index(pc.match_substring_regex(cells, _AMBIGUOUS), True).as_py()
    if doubtful >= 0 and len(marks) != 1:
        raise NumeralError(doubtful, is_ambiguous=True)
    as_point = pc.replace_substring(cells, ",", "")
    as_comma = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    use_point = pc.invert(comma) if marks == {","} else point
    return _cast(pc.if_else(use_point, as_point, as_comma), absent)


def _is_american(cells: pa.Array, separator: str) -> bool:
    """Whether a comma-separated file has 950 beside "1,234", as counts do and decimals do not."""
    short = pc.match_substring_regex(cells, r"^\d{1,3}$")
    return separator == "," and bool(pc.any(short).as_py())


def _cast(cells: pa.Array, absent: pa.Array) -> NDArray[np.float64]:
    if pc.any(is_absent := pc.is_in(cells, absent)).as_py():
        cells = pc.if_else(is_absent, None, cells)
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))
