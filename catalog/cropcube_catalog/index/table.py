"""An index file, whose columns are read when a query first needs them.

Arrow's own conversions to NumPy import pandas, which would take as long as all the rest of a
search. So this module reads Arrow's buffers itself.
"""

import threading
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_url
from cropcube_catalog.index.root import Root
from cropcube_catalog.index.sweep import UNKNOWN
from cropcube_catalog.index.times import EARLIEST, LATEST
from cropcube_catalog.index.values import Kind, Rows, Values
from cropcube_catalog.scenes import Json

FORMAT_VERSION = 1
SOURCE, POSITION, STAMP = "cropcube:source", "cropcube:position", "cropcube:stamp"
RESERVED = {"type", "stac_version", "stac_extensions", "id", "collection", "geometry", "bbox"}
RESERVED |= {"links", "assets", SOURCE, POSITION, STAMP}

_SEAL = b"cropcube-crc32="
UNSEALED = _SEAL + b"00000000"
"""A value in the file's footer, which `sealed` turns into a checksum of all else."""

_BATCH = 1024


class StaleError(CatalogError):
    """An item's file changed between a search and the reading of its hits."""


@dataclass(frozen=True)
class Hit:
    """An item as its file has it, and that file's path."""

    item: Json
    source: str


class Index:
    """One state of a catalog, newest item first. Thread-safe."""

    def __init__(self, root: Root, content: bytes) -> None:
        """Raises ValueError unless the file is a whole index of this format and of this root."""
        if not content.startswith(seal := _checksum(content), content.rindex(_SEAL)):
            raise ValueError("it is damaged")
        self.checksum = seal.removeprefix(_SEAL).decode()
        self.root, self._lock = root, threading.Lock()
        # Arrow's own allocator clears huge pages, which takes three times as long as the reading.
        self._file = pq.ParquetReader(pa.system_memory_pool())
        self._file.open(pa.BufferReader(content))
        self._values: dict[str, Values] = {}
        self._columns: dict[str, pa.Array] = {}
        self.schema = self._file.schema_arrow
        record = orjson.loads((self.schema.metadata or {}).get(b"cropcube", b"{}"))
        if (record.get("format"), record.get("root")) != (FORMAT_VERSION, root.name):
            raise ValueError("it is not this catalog's index")
        self.documents: dict[str, int] = record["documents"]
        """The stamp of every linked file that is not one item."""
        self.catalogs: dict[str, Json] = record["catalogs"]
        """The root and the collections by their paths, without the links to what they hold."""
        self.problems: list[str] = record["problems"]

    def __len__(self) -> int:
        return int(self._file.metadata.num_rows)

    def is_current(self) -> bool:
        stamps = list(self.files.values())
        return UNKNOWN not in stamps and self.root.stamps(list(self.files)) == stamps

    @cached_property
    def files(self) -> dict[str, int]:
        """The stamp of every linked file."""
        stamps = _numbers(self._column(STAMP)).tolist()
        return self.documents | dict(zip(self.sources, stamps, strict=True))

    @cached_property
    def sources(self) -> list[str]:
        return self._column(SOURCE).to_pylist()  # type: ignore[no-any-return]

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {source: row for row, source in enumerate(self.sources)}

    @cached_property
    def edges(self) -> list[NDArray[np.float64]]:
        """West, south, east and north of every geometry; NaN where there is none."""
        return [_numbers(self._column("bbox").field(edge)) for edge in range(4)]

    @cached_property
    def spans(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
        """Every item's first and last instant, and whether it has a time at all."""
        time, start, end = (
            self.values(name) if name in self.schema.names else self.values("datetime")
            for name in ("datetime", "start_datetime", "end_datetime")
        )
        first = np.where(start.known, start.data, np.where(time.known, time.data, EARLIEST))
        last = np.where(end.known, end.data, np.where(time.known, time.data, LATEST))
        return first, last, time.known | start.known | end.known

    @property
    def properties(self) -> dict[str, Kind]:
        """What a filter can name, besides `geometry`."""
        return {
            field.name.removeprefix("properties."): _kind(field.type)
            for field in self.schema
            if field.name not in RESERVED or field.name in ("id", "collection")
        }

    def values(self, name: str) -> Values:
        """A property of every item. Dots lead into objects. Unknown where an item lacks it."""
        if name not in self._values:
            column, keys = self.find(name)
            if column is None:
                return Values("any", np.full(len(self), None), np.zeros(len(self), np.bool_))
            self._values[name] = _values(self._column(column), keys)
        return self._values[name]

    def find(self, name: str) -> tuple[str | None, list[str]]:
        """The column that holds a property, and the keys that lead to it there."""
        parts = name.removeprefix("properties.").split(".")
        for cut in range(len(parts), 0, -1):
            column = ".".join(parts[:cut])
            if column in RESERVED and name not in ("id", "collection"):
                column = f"properties.{column}"
            if column in self.schema.names:
                return column, parts[cut:]
        return None, []

    def geometries(self, rows: Rows) -> NDArray[np.object_]:
        import shapely

        column = self._column("geometry")
        return shapely.from_wkb(np.array([column[row].as_py() for row in rows.tolist()], object))

    def hits(self, rows: Sequence[int] | Rows) -> Iterator[Hit]:
        """The items from their own files. Raises StaleError if one is no longer the indexed one."""
        positions, lists = _numbers(self._column(POSITION)), dict[str, Json | None]()
        indexed, column = _numbers(self._column(STAMP)), self._column(SOURCE)
        for start in range(0, len(rows), _BATCH):
            batch = [int(row) for row in rows[start : start + _BATCH]]
            sources = [column[row].as_py() for row in batch]
            paths = list(set(sources) - set(lists))
            files = dict(zip(paths, self.root.read(paths), strict=True)) | lists
            stamps = indexed[batch].tolist()
            if not is_url(self.root.href):
                stamps = self.root.stamps(sources)
            for row, source, stamp in zip(batch, sources, stamps, strict=True):
                if (item := files[source]) is None or stamp != indexed[row]:
                    raise StaleError(f"{source} changed during the search; search again")
                if (position := positions[row]) >= 0:
                    lists[source], item = item, item["features"][position]
                yield Hit(item, source)

    def table(self) -> pa.Table:
        with self._lock:
            return self._file.read_all()

    def _column(self, name: str) -> pa.Array:
        with self._lock:
            if name not in self._columns:
                # By number, because a dot in a name would be taken for a path.
                leaves = self._leaves[name]
                table = self._file.read_all(column_indices=leaves, use_threads=False)
                chunks = table[0].chunks
                self._columns[name] = chunks[0] if len(chunks) == 1 else table[0].combine_chunks()
            return self._columns[name]

    @cached_property
    def _leaves(self) -> dict[str, list[int]]:
        leaves: dict[str, list[int]] = {}
        for number, path in enumerate(self._file.column_paths):
            leaves.setdefault(path[0], []).append(number)
        return leaves


def sealed(content: bytes) -> bytes:
    before, _, after = content.rpartition(UNSEALED)
    return before + _checksum(content) + after


def _checksum(content: bytes) -> bytes:
    at, view = content.rindex(_SEAL), memoryview(content)
    return _SEAL + b"%08x" % zlib.crc32(view[at + len(UNSEALED) :], zlib.crc32(view[:at]))


def _kind(kind: pa.DataType) -> Kind:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "number"
    if pa.types.is_timestamp(kind):
        return "time"
    if pa.types.is_string(kind):
        return "text"
    return "boolean" if pa.types.is_boolean(kind) else "list" if pa.types.is_list(kind) else "any"


def _values(column: pa.Array, keys: list[str]) -> Values:
    kind = _kind(column.type)
    if keys or kind not in ("number", "time"):
        values = column.to_pylist()
        if column.type == pa.json_():
            values = [text and orjson.loads(text) for text in values]
        for key in keys:
            values = [value.get(key) if isinstance(value, dict) else None for value in values]
        return Values.of("any" if keys else kind, values)
    known = np.ones(len(column), np.bool_)
    if column.null_count:
        bits = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
        known = bits[column.offset :][: len(column)].astype(np.bool_)
    return Values(kind, np.where(known, _numbers(column), 0), known)


def _numbers(column: pa.Array) -> NDArray[Any]:
    dtype = np.float64 if pa.types.is_floating(column.type) else np.int64
    return np.frombuffer(column.buffers()[1] or b"", dtype, len(column), 8 * column.offset)
