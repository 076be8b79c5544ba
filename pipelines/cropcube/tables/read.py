"""Reading a table as people save it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.store.inputs import on_disk
from cropcube.tables import PARQUET, SPREADSHEETS, formats, layout, numerals
from cropcube_catalog.paths import AnyPath, version_of

_ESCAPED = r"^'([=+\-@])"  # how the writer keeps text from running as a formula
_CODE = r"\s*(0\d|\d{16})"  # a number would lose these leading zeros or last digits
_EVIDENCE = 20_000  # cells that are searched for the table's decimal mark


@dataclass(frozen=True, eq=False)
class Table:
    """`frame` is indexed by row number in the file. Cells of text files are text."""

    path: AnyPath
    frame: pd.DataFrame
    separator: str = ""

    def find(self, *names: str) -> str | None:
        """The column of the first name that has one, ignoring case, spaces, _ and -."""
        for name in names:
            if name in self.frame.columns:
                return name
            if found := self._keys.get(_key(name)):
                return found
        return None

    def require(self, *names: str) -> str:
        """As `find`, but raises InputError."""
        if (found := self.find(*names)) is None:
            columns = list(self.frame.columns)
            listed = ", ".join(columns[:20]) + (", ..." if columns[20:] else "")
            raise InputError(f"{self.path} has no column {names[0]!r}; it has {listed}")
        return found

    def text(self, column: str) -> NDArray[np.str_]:
        """Stripped cells, "" where empty. A spreadsheet's 17.0 is "17"."""
        codes, values = pd.factorize(self.frame[column])
        texts = [re.sub(_ESCAPED, r"\1", _text(value)) for value in values]
        # macOS writes an accent as a character of its own.
        return np.array([*(unicodedata.normalize("NFC", text) for text in texts), ""])[codes]

    def numbers(
        self, columns: Sequence[str], *, missing: Collection[str] = ()
    ) -> NDArray[np.float64]:
        """(row, column), NaN where empty, NA or one of `missing`. Raises InputError."""
        values = np.empty((len(columns), len(self.frame)))
        for target, column in zip(values, columns, strict=True):
            cells = self.frame[column]
            try:
                target[:] = self._numbers(cells, missing)
                if np.isinf(target).any():
                    raise numerals.NumeralError(int(np.isinf(target).argmax()))
            except numerals.NumeralError as error:
                problem = "is not a number; correct it or leave it empty"
                if error.is_ambiguous:
                    problem = (
                        "could hold a decimal mark or a thousands separator; write the column "
                        "without thousands separators and not with exactly three decimals"
                    )
                raise InputError(
                    f"{_text(cells.iloc[error.position])!r} in row {cells.index[error.position]}, "
                    f"column {column!r} of {self.path} {problem}"
                ) from None
        return values.T

    def typed(self) -> pd.DataFrame:
        """`frame` with numbers for the text columns that hold nothing else. Codes stay text."""
        frame = self.frame.copy(deep=False)
        for name, cells in self.frame.items():
            if cells.dtype == formats.TEXT and not cells.str.match(_CODE).any():
                with suppress(InputError):
                    values = self.numbers([str(name)])[:, 0]
                    is_whole = ((values % 1 == 0) & (np.abs(values) < 2**53)).all()
                    frame[name] = values.astype(np.int64) if is_whole else values
        return frame

    def _numbers(self, cells: "pd.Series[Any]", missing: Collection[str]) -> NDArray[np.float64]:
        if pd.api.types.is_numeric_dtype(cells):
            return cells.to_numpy(np.float64, na_value=np.nan)
        if cells.dtype == formats.TEXT:
            return numerals.parse(pa.array(cells.array), self._marks, self.separator, missing)
        # A spreadsheet's column, in which some numbers were typed as text.
        is_number = np.array([type(cell) in (int, float) for cell in cells], bool)
        texts = pa.array(cells.mask(is_number, "").map(_text), pa.string())
        values = numerals.parse(texts, self._marks, self.separator, missing).copy()
        values[is_number] = cells[is_number]
        return values

    @cached_property
    def _marks(self) -> set[str]:
        step = 1 + self.frame.size // _EVIDENCE
        cells = self.frame.iloc[::step].to_numpy(object).ravel()
        texts = [cell.strip() for cell in cells if isinstance(cell, str)]
        return numerals.decimal_marks(pa.array(texts, pa.string()))

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {_key(column): column for column in reversed(self.frame.columns)}


def read_table(
    path: AnyPath,
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
    header: bool = True,
    repeats: bool = False,
    keeps_empty: Callable[[list[str]], bool] = lambda names: False,
) -> Table:
    """A text table, spreadsheet or Parquet file, without its titles, footers and empty rows.

    Without `header` the columns are named "1", "2" and so on. With `repeats`, a second column
    named NAME becomes "NAME (2)" instead of being refused. `keeps_empty` tells from the columns'
    names whether a row of empty cells is data. Raises InputError.
    """
    if (found := version_of(path)) is None:
        raise InputError(f"the table {path} does not exist or is not a file; check the path")
    formats.check_size(path, found[0])
    with on_disk(path) as file:
        if path.suffix.lower() in PARQUET:
            return Table(path, _parquet(file, repeats))
        if path.suffix.lower() in SPREADSHEETS:
            frame = _trimmed(file, formats.sheet_cells(file, sheet), header, repeats, keeps_empty)
            cells = frame.to_numpy(object)
            typed = pd.DataFrame(np.where(cells == "", np.nan, cells), frame.index, frame.columns)
            return Table(path, typed.infer_objects())
        text, separator = formats.text_cells(file, encoding)
        frame = _trimmed(file, text, header, repeats, keeps_empty)
        if keeps_empty(list(frame.columns)) and _is_blank(frame.iloc[:, 0]).any():
            frame = frame.drop(formats.blank_lines(file, encoding, separator), errors="ignore")
        return Table(path, frame, separator)


def _parquet(path: Path, repeats: bool) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            formats.check_size(path, file.metadata.num_rows * file.metadata.num_columns * 4)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a Parquet file ({error}); export it again") from None
    table = table.select([n for n, name in enumerate(table.column_names) if "__index_" not in name])
    table = table.rename_columns(_unique(path, [n.strip() for n in table.column_names], repeats))
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, split_blocks=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and column.type == pa.int64():  # as floats, long ids would be rounded
            frame[name] = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    return frame


def _trimmed(
    path: Path,
    cells: pd.DataFrame,
    header: bool,
    repeats: bool,
    keeps_empty: Callable[[list[str]], bool],
) -> pd.DataFrame:
    empty = np.arange(len(cells))
    for _, column in cells.items():
        empty = empty[_is_blank(column if len(empty) == len(cells) else column.iloc[empty])]
        if not len(empty):
            break
    kept = np.delete(np.arange(len(cells)), empty)
    if not len(kept):
        raise InputError(f"{path} is empty; give a table with a header and rows")
    head = _rows(cells, kept[: max(12, min(formats.HEAD, 40_000 // cells.shape[1]))])
    first = layout.header_of(head, named=header)
    kept = kept[first:]
    footer = layout.footer_of(_rows(cells, kept[-8:]), kept[-8:].tolist())
    kept = kept[: len(kept) - footer]
    names = [re.sub(_ESCAPED, r"\1", name) if header else "" for name in head[first]]
    if keeps_empty([name for name in names if name]):
        kept = np.arange(kept[0], kept[-1] + 1 if footer else len(cells))
    kept = kept[header:]
    is_run = len(kept) and kept[-1] - kept[0] == len(kept) - 1
    body = cells.iloc[kept[0] : kept[-1] + 1] if is_run else cells.iloc[kept]
    used = [n for n, name in enumerate(names) if name or not _is_blank(body.iloc[:, n]).all()]
    names = [names[n] or f"{'column ' * header}{place}" for place, n in enumerate(used, 1)]
    body = body if len(used) == body.shape[1] else body.iloc[:, used]
    body.columns = pd.Index(_unique(path, names, repeats))
    return body


def _rows(cells: pd.DataFrame, positions: NDArray[np.intp]) -> list[list[str]]:
    part = cells.iloc[positions[0] : positions[-1] + 1].to_numpy(object)
    return [[_text(cell) for cell in row] for row in part[positions - positions[0]]]


def _is_blank(cells: "pd.Series[Any]") -> NDArray[np.bool_]:
    if cells.dtype == formats.TEXT:
        return np.asarray(pc.equal(pc.utf8_trim_whitespace(pa.array(cells.array)), ""))
    return np.array([isinstance(cell, str) and not cell.strip() for cell in cells], bool)


def _unique(path: Path, names: list[str], repeats: bool) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        if seen[name] > 1 and not repeats:
            raise InputError(f"{path} has two columns named {name!r}; rename or remove one")
        unique.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
    return unique


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return "" if value is None or value is pd.NA or value != value else str(value)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name)).casefold()
