"""Writing tables that open rightly in a spreadsheet."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.store.files import replacing

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_SHEET_ROWS, _SHEET_COLUMNS = 2**20 - 1, 2**14
_FORMULA = r"\s*[=+\-@]"
_HARMLESS = r"\s*[-+]*[\d.,]*([eE][-+]?\d+)?\s*"  # a number, or the dash of a missing one


def check_suffix(path: Path) -> None:
    """Raises InputError unless a table can be written under this name."""
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"{path} cannot hold a table; name a {' or '.join(SUFFIXES)} file")


def write_table(path: Path, frame: pd.DataFrame | Mapping[str, pd.DataFrame]) -> None:
    """Write whole or not at all, in the format of the suffix. A mapping names xlsx sheets."""
    check_suffix(path)
    suffix = path.suffix.lower()
    sheets = {"Sheet1": frame} if isinstance(frame, pd.DataFrame) else frame
    if len(sheets) != 1 and suffix != ".xlsx":
        raise InputError(f"{path} can hold only one table; name an .xlsx file")
    first = next(iter(sheets.values()))
    with replacing(path) as file:
        if suffix == ".xlsx":
            _workbook(path, file, sheets)
        elif suffix == ".parquet":
            mixed = [name for name in first if "mixed" in pd.api.types.infer_dtype(first[name])]
            first.astype(dict.fromkeys(mixed, "string")).to_parquet(file, index=False)
        else:
            _delimited(file, first, "\t" if suffix == ".tsv" else ",")


def _delimited(file: BinaryIO, frame: pd.DataFrame, separator: str) -> None:
    safe = pd.DataFrame({n: _inert(column) for n, (_, column) in enumerate(frame.items())})
    header = _inert(pd.Series(frame.columns, dtype="string")).tolist()
    text = safe.to_csv(sep=separator, index=False, header=header, lineterminator="\r\n")
    # Excel needs the mark to show Chinese, and plain CSV readers do better without it.
    file.write(b"" if text.isascii() else codecs.BOM_UTF8)
    file.write(text.encode())


def _inert(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """An apostrophe before whatever a spreadsheet would run. The reader takes it off."""
    if column.dtype.kind in "biufmM":
        return column
    text = column.astype("string[pyarrow]")
    runs = text.str.match(_FORMULA, na=False)
    if runs.any():
        runs &= ~text.str.fullmatch(_HARMLESS, na=False)
        return text.mask(runs, "'" + text.str.lstrip())
    return text


def _workbook(path: Path, file: BinaryIO, sheets: Mapping[str, pd.DataFrame]) -> None:
    import xlsxwriter

    for frame in sheets.values():
        if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
            raise InputError(f"the table is too large for the spreadsheet {path}; write a .csv")
    options = {"constant_memory": True, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(file, options) as book:
        bold = book.add_format({"bold": True})
        for name, frame in sheets.items():
            sheet = book.add_worksheet(re.sub(r"[\[\]:*?/\\']", " ", name)[:31])
            sheet.freeze_panes(1, 0)
            for column, title in enumerate(map(str, frame.columns)):
                sheet.set_column(column, column, max(12, len(title) + 2))
                sheet.write_string(0, column, title, bold)
            for row, cells in enumerate(frame.itertuples(index=False, name=None), 1):
                for column, cell in enumerate(cells):
                    if pd.isna(cell) or cell == "":
                        continue
                    if isinstance(cell, bool | np.bool_):
                        sheet.write_boolean(row, column, bool(cell))
                    elif isinstance(cell, int | float | np.number):
                        sheet.write_number(row, column, cell)
                    else:
                        sheet.write_string(row, column, str(cell))
