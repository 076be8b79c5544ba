"""The cells of text files and spreadsheets, indexed by their row numbers in the file."""

import csv
import re
import zipfile
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cropcube.errors import InputError
from cropcube.tables.layout import separator_of, width_of
from cropcube_catalog.paths import AnyPath

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 20_000
MAX_CELLS = 50_000_000  # of a sheet, from A1 to its last value: each takes memory, even if empty
TEXT = pd.StringDtype("pyarrow")
HEAD = 100  # rows, among which the header must be
_DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*><[fvi]')


def check_size(path: AnyPath, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 2**30:.1f} GiB, over the limit of {MAX_BYTES >> 30} GiB for a "
            "table; split it"
        )


def text_cells(path: Path, encoding: str) -> tuple[pd.DataFrame, str]:
    """Every cell as text, and the separator."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            lines = [line.removeprefix("\ufeff") for line in islice(file, HEAD)]
        if any("\0" in line for line in lines):
            raise UnicodeError
        declared = re.match(r'"?sep=(.)"?\s*$', lines[0], re.IGNORECASE) if lines else None
        separator = declared[1] if declared else separator_of(lines)
        width = width_of(list(csv.reader(lines, delimiter=separator)))
        if not width:
            raise InputError(f"{path} is empty; give a table with a header and rows")
        if width > MAX_COLUMNS:
            raise InputError(f"{path} has {width:,} columns, over the limit of {MAX_COLUMNS:,}")
        cells = _parse(path, encoding, separator, width)
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding; give one such as gbk") from None
    except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
        if not isinstance(error, UnicodeError) and "UTF8" not in str(error):
            raise InputError(f"{path} is not a table ({error}); check its quotes") from None
        raise InputError(
            f"{path} is not {encoding} text; save it as CSV UTF-8, or name its encoding with the "
            "encoding option, such as gbk, cp1252 or utf-16"
        ) from None
    return cells.iloc[1:] if declared else cells, separator


def _parse(path: Path, encoding: str, separator: str, width: int) -> pd.DataFrame:
    uneven: dict[int, str] = {}

    def keep(row: Any) -> str:
        uneven[row.number] = row.text
        return "skip"

    names = [str(n) for n in range(width)]
    # Without threads the parser knows row numbers. Large blocks keep wide tables in few pieces.
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=names, encoding=encoding, use_threads=False, block_size=2**24
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=keep,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    if uneven:
        rows = list(csv.reader(uneven.values(), delimiter=separator, strict=True))
        for number, row in zip(uneven, rows, strict=True):
            if any(row[width:]):
                raise InputError(
                    f"row {number} of {path} has {len(row)} cells where the table has {width}; "
                    f"put quotes around text that holds {separator!r}"
                )
        padded = zip(*((row + [""] * width)[:width] for row in rows), strict=True)
        even = np.delete(np.arange(len(table) + len(rows)), np.array(list(uneven)) - 1) + 1
        table = pa.concat_tables([table, pa.table(list(map(list, padded)), schema=table.schema)])
        table = table.take(np.argsort(np.concatenate([even, list(uneven)])))
    cells: pd.DataFrame = table.to_pandas(types_mapper=lambda _: TEXT)
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))


def blank_lines(path: Path, encoding: str, separator: str) -> list[int]:
    """The numbers of the lines that hold no cells, not even empty ones."""
    with path.open(encoding=encoding) as file:
        return [number for number, line in enumerate(file, 1) if separator not in line]


def _check_extent(path: Path, sheet: IO[bytes]) -> None:
    """One stray value in a far corner would make the parser ask for 500 GB, and abort."""

    def size(column: bytes, row: int) -> int:
        return row * int(sum((letter - 64) * 26**n for n, letter in enumerate(column[::-1])))

    part = sheet.read(2**12)
    if (stated := _DIMENSION.search(part)) and size(stated[1], int(stated[2])) <= MAX_CELLS:
        return
    column, row = b"A", 1  # the stated size counts cells that are only formatted, too
    while len(part := part[-(2**12) :] + sheet.read(2**22)):
        if found := _FILLED.findall(part):
            column = max({column, *(each for each, _ in found)}, key=lambda each: size(each, 1))
            row = max(row, int(found[-1][1]))
        if size(column, row) > MAX_CELLS:
            raise InputError(
                f"a sheet of {path} reaches column {column.decode()} and row {row:,}, over the "
                f"limit of {MAX_CELLS:,} cells; delete stray cells, or save it as CSV"
            )
        if len(part) < 2**22:
            return


def sheet_cells(path: Path, sheet: str | None) -> pd.DataFrame:
    """The named sheet, or the first visible one that holds a table. Empty cells are ""."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size(path, sum(entry.file_size for entry in archive.infolist()))
                for name in filter(re.compile(r"xl/worksheets/.*\.xml$").match, archive.namelist()):
                    with archive.open(name) as file:
                        _check_extent(path, file)
        with CalamineWorkbook.from_path(path) as book:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            if sheet is not None:
                names = [name for name in book.sheet_names if name.casefold() == sheet.casefold()]
            if not names:
                listed = ", ".join(book.sheet_names)
                raise InputError(f"{path} has no sheet {sheet!r}; it has {listed}")
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            for found in sheets:
                if found.height > 1 and found.width > 1:
                    break
            rows = found.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable spreadsheet ({error}); save it again") from None
    return pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1), dtype=object)
