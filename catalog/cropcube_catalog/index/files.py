"""Where indexes are kept.

Publishing leaves one in the catalog. A search never writes there: it mends a copy in the user's
cache, so the catalog may be read-only or somebody else's.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_web
from cropcube_catalog.index.root import Root
from cropcube_catalog.index.table import STAMP, Index

if TYPE_CHECKING:
    from cropcube_catalog.publish.catalog import Catalog

INDEX = "stac/items.parquet"


def current(root: Root, known: Index | None = None, say: Callable[[str], object] = str) -> Index:
    """An index that agrees with every file of the catalog. Raises CatalogError.

    `say` is told before a whole catalog is read.
    """
    old = None
    for index in [known] if known is not None else _stored(root):
        if index.is_current():
            return index
        old = index if old is None else old
    if old is None:
        say(f"indexing {root}")
    return _rebuilt(root, old)


def _rebuilt(root: Root, old: Index | None) -> Index:
    from cropcube_catalog.index.build import built
    from cropcube_catalog.publish.disk import Disk

    content, cached = built(root, old), _cached(root)
    if not is_web(root.href):
        with suppress(CatalogError):  # with no cache, each search reads the catalog again
            Disk(str(cached.parent)).write(cached.name, content)
    return Index(root, content)


def publish_index(catalog: "Catalog", root: Root | None = None, *, anew: bool = False) -> Index:
    """Bring the index in the catalog itself up to date, or make it from nothing."""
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


def _published(root: Root) -> Index | None:
    """The index in the catalog itself, whether it is current or not."""
    return None if is_web(root.href) else _opened(root, root.absolute(INDEX))


def _stored(root: Root) -> Iterator[Index]:
    if (cached := _opened(root, str(_cached(root)))) is not None:
        yield cached
    if (own := _published(root)) is not None:
        yield own


def _opened(root: Root, href: str) -> Index | None:
    """None if it is absent, damaged or of another format, since it can be made again."""
    try:
        return Index(root, root.access.read(href))
    except (ValueError, CatalogError):
        return None


def _cached(root: Root) -> Path:
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("CROPCUBE_CACHE") or user_cache_path("cropcube"))
    return folder / "indexes" / f"{hashlib.sha256(root.href.encode()).hexdigest()[:24]}.parquet"
