"""Reading the bytes of a catalog's files, wherever they are."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cropcube_catalog import traffic
from cropcube_catalog.access import local
from cropcube_catalog.errors import AssetError, CatalogError
from cropcube_catalog.hrefs import is_url, is_web, plain, unsigned
from cropcube_catalog.scenes import Json

if TYPE_CHECKING:
    from cropcube_catalog.access.remote import RemoteFile

__all__ = ["Access", "access_for"]

MERGE_GAP = 4096
"""Ranges at most this many bytes apart are fetched as one."""


@dataclass(frozen=True, repr=False)
class Access:
    """Thread-safe and picklable. Connections and tokens belong to the process, not to this.

    The methods raise AssetError when bytes cannot be had.
    """

    catalog: str
    requester_pays: bool = False

    def __repr__(self) -> str:
        return f"Access({unsigned(self.catalog)!r}, requester_pays={self.requester_pays})"

    def read_ranges(self, href: str, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
        """The bytes of each (start, end), end excluded, in the order given."""
        if any(not 0 <= start <= end for start, end in ranges):
            raise ValueError("a range must have 0 <= start <= end")
        spans = _merged(ranges)
        if not spans:
            return [memoryview(b"")] * len(ranges)
        href = plain(href)
        parts = (
            self._remote(href).read_spans(spans) if is_url(href) else local.read_spans(href, spans)
        )
        for (start, end), part in zip(spans, parts, strict=True):
            if len(part) != end - start:
                raise AssetError(
                    f"{unsigned(href)} ends before byte {end}; it is truncated, so replace it or "
                    "exclude its scene."
                )
        traffic.add(read=sum(map(len, parts)))
        starts = [start for start, _ in spans]
        within = (max(bisect_right(starts, start) - 1, 0) for start, _ in ranges)
        return [
            parts[i][start - starts[i] : end - starts[i]]
            for i, (start, end) in zip(within, ranges, strict=True)
        ]

    def head(self, href: str, n: int) -> tuple[bytes, int]:
        """The first ``n`` bytes or fewer, and the file's size, in one request."""
        href = plain(href)
        first, size = self._remote(href).head(n) if is_url(href) else local.head(href, n)
        traffic.add(read=len(first))
        return first, size

    def read(self, href: str) -> bytes:
        """The whole file."""
        href = plain(href)
        content = self._remote(href).read() if is_url(href) else local.read(href)
        traffic.add(read=len(content))
        return content

    def read_json(self, href: str) -> Json:
        """A STAC document. Raises CatalogError."""
        if is_web(href):
            from cropcube_catalog.access.signatures import inherited
            from cropcube_catalog.access.web import fetch_json

            return fetch_json(inherited(href, self.catalog))
        try:
            document = json.loads(self.read(href))
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise CatalogError(f"{href} is not a JSON object; name a STAC catalog or repair it.")
        return document

    def root_href(self) -> str:
        """The catalog's first document, which for a folder is the STAC file at its top."""
        href = plain(self.catalog)
        if is_url(href):
            return href
        names = ("catalog.json", "collection.json", "items.json")
        path = Path(href).absolute()
        return str(next((path / name for name in names if (path / name).is_file()), path))

    def _remote(self, href: str) -> "RemoteFile":
        from cropcube_catalog.access.remote import RemoteFile

        return RemoteFile(href, self.catalog, self.requester_pays)


def access_for(catalog: str, requester_pays: bool = False) -> Access:
    """Access to the files of a provider, STAC API or static catalog."""
    return Access(catalog, requester_pays)


def _merged(ranges: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for start, end in sorted((int(start), int(end)) for start, end in ranges if end > start):
        if spans and start - spans[-1][1] <= MERGE_GAP:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans
