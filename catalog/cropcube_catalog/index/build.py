"""Bringing an index up to date with its catalog. Only new and changed items are read."""

from dataclasses import dataclass, field

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from cropcube_catalog.documents import links_of
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import unsigned
from cropcube_catalog.index.columns import Record, has_links, is_item, joined, tabulate
from cropcube_catalog.index.root import Root
from cropcube_catalog.index.sweep import MISSING, UNKNOWN
from cropcube_catalog.index.table import FORMAT_VERSION, UNSEALED, Index, sealed
from cropcube_catalog.scenes import Json

_BATCH = 4096  # items held as JSON at a time
_EDGES = {edge: ["bbox", edge] for edge in ("xmin", "ymin", "xmax", "ymax")}
_GEO = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {
        "geometry": {"encoding": "WKB", "geometry_types": [], "covering": {"bbox": _EDGES}}
    },
}


@dataclass
class _Walk:
    """What following a catalog's `child` and `item` links has found so far."""

    root: Root
    documents: dict[str, int] = field(default_factory=dict)
    catalogs: dict[str, Json] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    tables: list[pa.Table] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)

    def visit(self, path: str, stamp: int, document: Json | None) -> list[str]:
        """Note a document, and return the paths that it links to."""
        kind = document.get("type") if document else None
        if document and kind == "Feature" and is_item(document):
            self._add(Record(document, path, -1, stamp))
            return []
        self.documents[path] = stamp
        if document and kind == "FeatureCollection" and isinstance(document.get("features"), list):
            for position, item in enumerate(document["features"]):
                if is_item(item):
                    self._add(Record(item, path, position, stamp))
                else:
                    self.problems.append(f"feature {position + 1} of {path} is not a STAC item")
            return []
        if not document or kind == "Feature" or not _is_catalog(document):
            cause = "does not exist" if stamp == MISSING else "is not valid STAC"
            if path == self.root.name:
                raise CatalogError(f"{self.root} {cause}; name a catalog, or repair this one")
            self.problems.append(f"{unsigned(path)} is linked but {cause}")
            return []
        if path == self.root.name and "conformsTo" in document and links_of(document, "search"):
            raise CatalogError(f"{self.root} is a STAC API; query it with pystac-client")
        if path == self.root.name or "extent" in document:
            others = [link for link in document["links"] if link["rel"] not in ("child", "item")]
            self.catalogs[path] = {**document, "links": others}
        links = links_of(document, "child", "item")
        return [self.root.path_of(link["href"], path) for link in links]

    def flush(self) -> None:
        self.tables.append(tabulate(self.records, self.root))
        self.records.clear()

    def _add(self, record: Record) -> None:
        self.records.append(record)
        if len(self.records) == _BATCH:
            self.flush()


def built(root: Root, old: Index | None) -> bytes:
    """The index as a Parquet file. Raises CatalogError."""
    indexed = {p: stamp for p, stamp in old.files.items() if p not in old.documents} if old else {}
    walk, kept, seen, level = _Walk(root), set[str](), {root.name}, [root.name]
    while level:
        # Each stamp is taken before its file is read, so a write in between shows next time.
        stamps = dict(zip(level, root.stamps(level), strict=True))
        kept |= {path for path in level if indexed.get(path) == stamps[path] != UNKNOWN}
        changed, level = [path for path in level if path not in kept], []
        for start in range(0, len(changed), _BATCH):
            batch = changed[start : start + _BATCH]
            present = [path for path in batch if stamps[path] != MISSING]
            root.settle(present)
            documents = dict(zip(present, root.read(present), strict=True))
            for path in batch:
                level += walk.visit(path, stamps[path], documents.get(path))
        level = [path for path in dict.fromkeys(level) if path not in seen]
        seen.update(level)
    walk.flush()
    if old and kept:
        walk.tables.append(old.table().filter(np.array([path in kept for path in old.sources])))
    return _parquet(joined(walk.tables), walk)


def _is_catalog(document: Json) -> bool:
    return isinstance(document.get("id"), str) and "links" in document and has_links(document)


def _parquet(table: pa.Table, walk: _Walk) -> bytes:
    collections = {each["id"]: each for each in walk.catalogs.values() if "extent" in each}
    ours = {"format": FORMAT_VERSION, "root": walk.root.name, "problems": walk.problems}
    metadata = {
        "geo": _GEO,
        "stac-geoparquet": {"version": "1.0.0", "collections": collections},
        "cropcube": ours | {"documents": walk.documents, "catalogs": walk.catalogs},
    }
    table = table.replace_schema_metadata({k: orjson.dumps(v) for k, v in metadata.items()})
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, compression="snappy") as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"cropcube:checksum": UNSEALED})
    return sealed(sink.getvalue().to_pybytes())
