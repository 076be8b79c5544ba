"""What a search finds: scenes and their files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Self

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Asset:
    """One single-band file."""

    href: str
    """An absolute local path or URL, never signed."""
    shift: int = 0
    """Added to stored values that are not fill, to reach the profile's scaling."""

    def to_json(self) -> Json:
        return {"href": self.href, "shift": self.shift}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        return cls(**record)


@dataclass(frozen=True, slots=True)
class Scene:
    """One STAC item, in the terms of a product profile."""

    id: str
    collection: str | None
    platform: str
    time: datetime
    """In UTC. The start, for an item that covers several days."""
    day: date
    """The one day it counts under: the local solar day, or the first day of its period."""
    overpass: str
    """Scenes with equal keys are one observation."""
    rank: int
    """Within an overpass the lowest rank with data wins, then the lowest id."""
    footprint: Json = field(hash=False)
    """A GeoJSON geometry in longitude and latitude, split at the antimeridian."""
    crs: str | None
    transform: tuple[float, ...] | None
    """Six numbers in Affine order. Where bands differ in resolution, those of the finest."""
    shape: tuple[int, int] | None
    """Rows and columns."""
    cloud_cover: float | None
    """Percent."""
    assets: dict[str, Asset] = field(hash=False)
    """By the profile's band and quality names."""
    source: str | None = None
    """The item's own URL or path."""

    def to_json(self) -> Json:
        return {
            **{name: getattr(self, name) for name in self.__dataclass_fields__},
            "time": self.time.isoformat(),
            "day": self.day.isoformat(),
            "transform": self.transform and list(self.transform),
            "shape": self.shape and list(self.shape),
            "assets": {name: asset.to_json() for name, asset in self.assets.items()},
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        parsed = {
            "time": datetime.fromisoformat(record["time"]),
            "day": date.fromisoformat(record["day"]),
            "transform": record["transform"] and tuple(record["transform"]),
            "shape": record["shape"] and tuple(record["shape"]),
            "assets": {name: Asset.from_json(asset) for name, asset in record["assets"].items()},
        }
        return cls(**{**record, **parsed})
