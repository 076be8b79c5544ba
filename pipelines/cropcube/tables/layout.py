"""Finding the table among a file's rows: its separator, its header and its footer."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

_SEPARATORS = "\t;,|"  # a tie goes to the earlier, since a comma may be a decimal one
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_TOTAL = re.compile(r"((grand )?totals?|sum|合计|总计)\W*", re.IGNORECASE)
_NOTE = re.compile(
    r"[#*(`]|(sources?|notes?|generated|exported|printed|end of|page)\b|.*[:\uff1a]|.{40}|注|备注",
    re.IGNORECASE,
)

Row = Sequence[str]


def separator_of(lines: Sequence[str]) -> str:
    """The separator that cuts the most lines into the same number of cells, two or more."""

    def evenness(separator: str) -> tuple[int, int]:
        widths = [len(row) for row in csv.reader(lines, delimiter=separator)]
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values(), default=0), -_SEPARATORS.index(separator)

    best = max(_SEPARATORS, key=evenness)
    return best if evenness(best)[0] else ","


def width_of(rows: Sequence[Row]) -> int:
    """The usual number of cells, or the header's if rows leave out their empty ends."""
    widths = [len(row) for row in rows if len(row) > 1] or [len(row) for row in rows if row] or [0]
    counts = Counter(widths)
    usual = max(counts, key=lambda width: (counts[width], width))
    return next(width for width in widths if width >= usual)


def header_of(rows: Sequence[Row], *, named: bool) -> int:
    """The position of the first row of the table, below any titles. No row is empty."""
    filled = [{n for n, cell in enumerate(row) if cell} for row in rows]
    body = [columns for columns in filled if len(columns) > 1] or filled
    counts = Counter(n for columns in body for n in columns)
    usual = {n for n, count in counts.items() if 2 * count >= len(body)}
    cover = [len(columns & usual) for columns in filled]
    first = next((n for n, count in enumerate(cover) if 2 * count > len(usual)), 0)
    if not named:
        return first
    # A title of several cells, such as "Exported, 2024", gives way to a fuller row of names.
    for later in range(first + 1, len(rows) - 1):
        if cover[first] == len(usual) or filled[first] >= usual - {min(usual)}:
            break
        if cover[later] > cover[first]:
            if any(_NUMBER.fullmatch(cell) for cell in rows[later]):
                break
            first = later
    return first


def footer_of(rows: Sequence[Row], numbers: Sequence[int]) -> int:
    """How many of these last rows are notes or a total. `numbers` are their row numbers."""
    start = len(rows)
    for position in range(len(rows) - 1, 0, -1):
        cells = [cell for cell in rows[position] if cell]
        is_lone = len(cells) == 1 and len(rows[position]) > 1 and bool(rows[position][0])
        is_apart = numbers[position] > numbers[position - 1] + 1
        is_note = is_lone and (_NOTE.match(cells[0]) or (is_apart and " " in cells[0]))
        is_sum = _TOTAL.fullmatch(cells[0]) and all(map(_NUMBER.fullmatch, cells[1:]))
        if is_note or is_sum:
            start = position
        elif not is_lone:
            break
    return len(rows) - start
