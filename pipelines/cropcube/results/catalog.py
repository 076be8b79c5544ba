"""What is found in a catalog of results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from cropcube.results import Json

if TYPE_CHECKING:
    import pandas as pd
    import pystac


@dataclass(frozen=True)
class Hit:
    """A STAC item with absolute hrefs, and the catalog that it was found in."""

    item: Json
    catalog: str

    @property
    def id(self) -> str:
        return str(self.item["id"])

    @property
    def collection(self) -> str | None:
        return self.item.get("collection")

    @property
    def properties(self) -> Json:
        return dict(self.item["properties"])

    def open(self, asset: str | None = None) -> Any:
        """An asset, by default the main one. Raises InputError.

        A Zarr store is a lazy xarray Dataset, a GeoTIFF a lazy DataArray, a table a pandas
        DataFrame and JSON a dict.
        """
        from cropcube.querying.opening import open_asset

        return open_asset(self, asset)

    def __repr__(self) -> str:
        return f"Hit({self.collection}/{self.id})"


@dataclass(frozen=True)
class SearchResult(Sequence[Hit]):
    """The hits in order. `matched` counts those beyond the limit too."""

    hits: list[Hit]
    matched: int

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | list[Hit]:
        return self.hits[index]

    def __len__(self) -> int:
        return len(self.hits)

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def to_json(self) -> Json:
        """An ItemCollection."""
        return {
            "type": "FeatureCollection",
            "features": [hit.item for hit in self],
            "links": [],
            "numberMatched": self.matched,
            "numberReturned": len(self),
        }

    def to_pystac(self) -> "pystac.ItemCollection":
        """For odc-stac and stackstac."""
        import pystac

        return pystac.ItemCollection([hit.item for hit in self])

    def to_frame(self) -> "pd.DataFrame":
        """A row for each hit, with its properties."""
        import pandas as pd

        return pd.DataFrame({"id": h.id, "collection": h.collection, **h.properties} for h in self)


@dataclass(frozen=True)
class Sighting:
    """One map at a point. `name` is None where it has no data; `confidence` is in percent."""

    year: int | None
    name: str | None
    confidence: int | None
    color: str | None
    id: str


@dataclass(frozen=True)
class HistoryResult:
    lon: float
    lat: float
    maps: list[Sighting]


@dataclass(frozen=True)
class ClassArea:
    """A pixel count and its ground area. The zone None is the whole polygon."""

    year: int | None
    id: str
    zone: str | None
    name: str
    pixels: int
    hectares: float


@dataclass(frozen=True)
class HectaresResult:
    areas: list[ClassArea]
    note: str = "pixel counts, which carry the maps' errors; they are not estimates of area"


@dataclass(frozen=True)
class IndexResult:
    index: str
    items: int


@dataclass(frozen=True)
class ExportResult:
    collections: Path
    items: Path
    count: int
