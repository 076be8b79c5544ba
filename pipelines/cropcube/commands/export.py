"""`cropcube export`: a catalog as files for pgstac."""

from pathlib import Path

import orjson

from cropcube.commands.search import checked_index
from cropcube.errors import InputError, as_input_error
from cropcube.results.catalog import ExportResult
from cropcube_catalog.index.export import pgstac_collections, pgstac_items
from cropcube_catalog.index.root import Root
from cropcube_catalog.paths import replacing, write_bytes


@as_input_error()
def export(catalog: str | Path, folder: str | Path, *, base: str | None = None) -> ExportResult:
    """Write collections.ndjson and items.ndjson, which `pypgstac load` reads.

    Hrefs are absolute. `base` is where readers will find the catalog's folder, if not where it is
    now. Raises InputError.
    """
    index, folder = checked_index(Root.of(catalog)), Path(folder).expanduser().absolute()
    paths = folder / "collections.ndjson", folder / "items.ndjson"
    if folder.is_file():
        raise InputError(f"{folder} is a file; name a folder")
    mark = folder / ".cropcube-export"
    if not mark.exists() and (taken := next(filter(Path.exists, paths), None)):
        raise InputError(f"{taken} is not from `cropcube export`; choose another folder")
    write_bytes(mark, b"")
    with replacing(paths[0]) as collections, replacing(paths[1]) as items:
        for file, documents in ((collections, pgstac_collections), (items, pgstac_items)):
            for document in documents(index, base):
                file.write(orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE))
    return ExportResult(*paths, len(index))
