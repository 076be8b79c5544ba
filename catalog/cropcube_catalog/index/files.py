"""Where indexes are kept.

Publishing leaves one in the catalog. A search never writes there: it mends a copy in the user's
cache, so the catalog may be read-only or somebody else's.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cropcube_catalog.cache import cache_folder
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_url, is_web
from cropcube_catalog.index.root import Root
from cropcube_catalog.index.sweep import FEWEST_FILES, UNKNOWN, Sweep, manifest
from cropcube_catalog.paths import write_bytes

if TYPE_CHECKING:
    from cropcube_catalog.index.table import Index
    from cropcube_catalog.publish.catalog import Catalog

INDEX = "stac/items.parquet"


def sweeping(root: Root) -> Sweep:
    """Begin the check of a large catalog's files, so that it runs while libraries load."""
    return Sweep(root.folder, str(_cached(root).with_suffix(".manifest")))


def current(
    root: Root, sweep: Sweep, known: "Index | None" = None, say: Callable[[str], object] = str
) -> "Index":
    """An index that agrees with every file of the catalog. Raises CatalogError.

    `known` is the one to start from. `say` is told before a whole catalog is read.
    """
    old = None
    for index in [known] if known is not None else _stored(root):
        if verdict := sweep.verdict(index.checksum):
            return index
        if verdict is None and index.is_current():
            return _with_manifest(index)
        old = index if old is None else old
    if old is None:
        say(f"indexing {root}")

    from cropcube_catalog.index.build import built
    from cropcube_catalog.index.table import Index

    content = built(root, old)
    if not is_web(root.href):
        _keep(_cached(root), content)
    return _with_manifest(Index(root, content))


def _with_manifest(index: "Index") -> "Index":
    is_large = len(index) >= FEWEST_FILES and len(index.files) >= FEWEST_FILES
    if is_large and not is_url(index.root.href) and UNKNOWN not in index.files.values():
        _keep(_cached(index.root).with_suffix(".manifest"), manifest(index.checksum, index.files))
    return index


def _keep(path: Path, content: bytes) -> None:
    with suppress(OSError):  # with no cache, each search reads the catalog again
        write_bytes(path, content)


def publish_index(catalog: "Catalog", root: Root | None = None, *, anew: bool = False) -> "Index":
    """Bring the index in the catalog itself up to date, or make it from nothing."""
    from cropcube_catalog.index.table import STAMP, Index

    root = root or Root.of(catalog.store.location)
    old = None if anew else _published(root)
    if old is not None and old.is_current():
        return old
    taken = (catalog.store.read(INDEX) or b"") if old is None else b""
    if taken.endswith(b"PAR1") and STAMP.encode() not in taken:
        raise CatalogError(f"{root.absolute(INDEX)} is not from cropcube; move it away")
    from cropcube_catalog.index.build import built

    content = built(root, old)
    catalog.store.write(INDEX, content)
    return Index(root, content)


def _published(root: Root) -> "Index | None":
    """The index in the catalog itself, whether it is current or not."""
    return None if is_web(root.href) else _opened(root, root.absolute(INDEX))


def _stored(root: Root) -> Iterator["Index"]:
    if (cached := _opened(root, str(_cached(root)))) is not None:
        yield cached
    if (own := _published(root)) is not None:
        yield own


def _opened(root: Root, href: str) -> "Index | None":
    """None if it is absent, damaged or of another format, since it can be made again."""
    from cropcube_catalog.index.table import Index

    try:
        return Index(root, root.access.read(href))
    except (ValueError, CatalogError):
        return None


def _cached(root: Root) -> Path:
    name = hashlib.sha256(root.href.encode()).hexdigest()[:24]
    return cache_folder() / "indexes" / f"{name}.parquet"
