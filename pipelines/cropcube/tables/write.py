"""Writing tables that open rightly in a spreadsheet."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cropcube.errors import InputError
from cropcube_catalog.paths import AnyPath, replacing

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_SHEET_ROWS, _SHEET_COLUMNS = 2**20 - 1, 2**14
_ROWS_AT_ONCE = 2**14
_FORMULA = r"^\s*([=+\-@])"
_HARMLESS = r"^\s*[-+]*[\d.,]*([eE][-+]?\d+)?\s*$"  # a number, or the dash of a missing one


def check_suffix(path: AnyPath) -> None:
    """Raises InputError unless a table can be written under this name."""
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"{path} cannot hold a table; name a {' or '.join(SUFFIXES)} file")
    parents = path.parents if isinstance(path, Path) else ()
    if file := next((parent for parent in parents if parent.is_file()), None):
        raise InputError(f"{path} cannot be written, because {file} is a file; name a folder")


def write_table(path: AnyPath, frame: pd.DataFrame | Mapping[str, pd.DataFrame]) -> None:
    """Write whole or not at all, in the format of the suffix. A mapping names xlsx sheets."""
    check_suffix(path)
    suffix = path.suffix.lower()
    sheets = {"Sheet1": frame} if isinstance(frame, pd.DataFrame) else frame
    if len(sheets) != 1 and suffix != ".xlsx":
        raise InputError(f"{path} can hold only one table; name an .xlsx file")
    if suffix != ".parquet":
        sheets = {name: _flat(each) for name, each in sheets.items()}
    first = next(iter(sheets.values()))
    with replacing(path) as file:
        if suffix == ".xlsx":
            _workbook(path, file, sheets)
        elif suffix == ".parquet":
            mixed = [name for name in first if "mixed" in pd.api.types.infer_dtype(first[name])]
            first.astype(dict.fromkeys(mixed, "string")).to_parquet(file, index=False)
        else:
            _delimited(file, first, "\t" if suffix == ".tsv" else ",")


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """With text for the lists and bytes, such as geometries, that Parquet files hold."""

    def flat(cell: Any) -> Any:
        if isinstance(cell, bytes):
            return cell.hex()
        return cell if pd.api.types.is_scalar(cell) else str(cell)

    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if pd.api.types.infer_dtype(column) in ("bytes", "mixed"):
            frame[name] = column.map(flat)
    return frame


def _delimited(file: BinaryIO, frame: pd.DataFrame, separator: str) -> None:
    """Arrow's own writer quotes all text, and that of pandas is several times slower."""
    header = _cells(pd.Series(frame.columns, dtype=object), separator)
    columns = [_cells(column, separator) for _, column in frame.items()]
    # Excel needs the mark to show Chinese, and plain CSV readers do better without it.
    if not all(
        pc.all(pc.string_is_ascii(each), min_count=0).as_py() for each in [header, *columns]
    ):
        file.write(codecs.BOM_UTF8)
    file.write(f"{separator.join(header.to_pylist())}\r\n".encode())
    between = pa.scalar(separator, pa.large_string())
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        parts = (column.slice(start, _ROWS_AT_ONCE) for column in columns)
        lines = pc.binary_join_element_wise(*parts, between).to_pylist()
        file.write("\r\n".join([*lines, ""]).encode())


def _cells(column: "pd.Series[Any]", separator: str) -> pa.Array:
    """An apostrophe goes before whatever a spreadsheet would run. The reader takes it off."""
    if column.dtype.kind in "iuf":
        return pc.cast(pa.array(column), pa.large_string()).fill_null("")
    text = pc.cast(pa.array(column.astype("string[pyarrow]")), pa.large_string()).fill_null("")
    special = f'["{separator}\\r\\n]'
    if not pc.any(pc.match_substring_regex(text, f"{_FORMULA}|{special}")).as_py():
        return text
    escaped = pc.replace_substring_regex(text, _FORMULA, r"'\1", max_replacements=1)
    text = pc.if_else(pc.match_substring_regex(text, _HARMLESS), text, escaped)
    quoted = pc.replace_substring(text, '"', '""')
    quoted = pc.replace_substring_regex(quoted, "(?s)^(.+)$", r'"\1"')
    return pc.if_else(pc.match_substring_regex(text, special), quoted, text)


def _workbook(path: AnyPath, file: BinaryIO, sheets: Mapping[str, pd.DataFrame]) -> None:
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
