"""The declarative description of a satellite product."""

from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from cropcube_catalog.quality import CLEAR, NO_DATA, NOT_CLEAR

ANY_PROVIDER = "*"


def listed(value: Any) -> Any:
    """Where a list is wanted, people also write a single value."""
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
AssetKeys = Annotated[Names, Field(min_length=1)]
Values = Annotated[tuple[int, ...], BeforeValidator(listed)]
Bit = Annotated[int, Field(ge=0, le=15)]
StoredType = Literal["uint8", "int8", "uint16", "int16"]


def _require_storable(values: tuple[int, ...], dtype: str) -> None:
    limits = np.iinfo(dtype)
    for value in values:
        if not limits.min <= value <= limits.max:
            raise ValueError(f"{value} does not fit in {dtype}")


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Band(_Table):
    """One measured layer. The physical value is ``stored * scale + offset``."""

    assets: AssetKeys
    """STAC asset keys, tried in order."""
    index: int | None = Field(default=None, ge=1)
    """The band's number in an asset that holds several."""
    dtype: StoredType
    scale: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    offset: float = Field(default=0.0, allow_inf_nan=False)
    fill: int
    valid: tuple[int, int] | None = None
    """Stored values outside this inclusive range are missing."""
    unit: str = "1"
    quality: str | None = None
    """The name of the product's quality rule that masks this band."""
    categorical: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_storable((self.fill, *(self.valid or ())), self.dtype)
        if self.valid and self.valid[0] > self.valid[1]:
            raise ValueError("valid must be [lowest, highest]")
        return self


class BitField(_Table):
    """Bits ``first`` to ``last`` inclusive, read as a number, must be one of ``allowed``."""

    first: Bit
    last: Bit
    allowed: Annotated[Values, Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.first > self.last:
            raise ValueError("first must not be above last")
        if not all(0 <= value <= self.largest for value in self.allowed):
            raise ValueError(f"bits {self.first} to {self.last} hold 0 to {self.largest}")
        return self

    @property
    def largest(self) -> int:
        """The field's value with every bit set."""
        return (1 << (self.last - self.first + 1)) - 1


class Quality(_Table):
    """A quality layer and its rule. A pixel is clear when it has data and passes every test."""

    assets: AssetKeys
    dtype: StoredType
    fill: Values = ()
    """Values that mean no data, so that another scene of the same pass may be used."""
    fill_bits: tuple[Bit, ...] = ()
    """Any of these bits, when set, also means no data."""
    unset_bits: tuple[Bit, ...] = ()
    """Bits that are all unset in a clear pixel. Bit 0 is the least significant."""
    fields: tuple[BitField, ...] = ()
    values: Values | None = None
    """The only whole values that are clear, for layers that hold classes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_storable((*self.fill, *(self.values or ())), self.dtype)
        return self

    def states(self) -> NDArray[np.uint8]:
        """A table of NO_DATA, NOT_CLEAR or CLEAR, indexed by the quality value cast to uint16.

        It is cached and read-only.
        """
        return _states(self)


@lru_cache(maxsize=64)
def _states(rule: Quality) -> NDArray[np.uint8]:
    codes = np.arange(1 << 16)

    def among(values: tuple[int, ...]) -> NDArray[np.bool_]:
        return np.isin(codes, [value & 0xFFFF for value in values])

    def any_set(bits: tuple[int, ...]) -> NDArray[np.bool_]:
        return (codes & sum(1 << bit for bit in set(bits))).astype(np.bool_)

    clear = ~any_set(rule.unset_bits)
    for field in rule.fields:
        clear &= np.isin((codes >> field.first) & field.largest, field.allowed)
    if rule.values is not None:
        clear &= among(rule.values)
    table = np.where(clear, CLEAR, NOT_CLEAR).astype(np.uint8)
    table[among(rule.fill) | any_set(rule.fill_bits)] = NO_DATA
    table.flags.writeable = False
    return table


class Product(_Table):
    """Which items belong to a product, what their assets hold, and which pixels are clear."""

    name: str = ""
    """A job file's profile takes the name of its table."""
    collections: dict[str, Names] = {}
    """Collection ids by provider. A plain id or list stands for any provider."""
    resolution: float = Field(gt=0, allow_inf_nan=False)
    """Metres."""
    bands: dict[str, Band] = Field(min_length=1)
    qualities: dict[str, Quality] = {}
    default_bands: Names = ()
    """All bands, if not given."""
    period_days: int | None = Field(default=None, gt=0)
    """The days that one item covers, for products that are composites themselves."""
    is_survey: bool = False
    """A place is flown once in a year at most, so a composite is by default of the whole year."""
    naming: Literal["plain", "landsat", "modis", "hls", "sentinel-2", "cdl"] = "plain"
    """The convention by which items tell their platform, pass and version."""
    platforms: Names = ()
    """The platforms that can be asked for. Empty allows any."""
    default_platforms: Names = ()
    """Empty means all."""
    platform_assets: dict[str, dict[str, AssetKeys]] = {}
    """Keys that replace a band's own, by platform and band, where band numbers differ."""

    @field_validator("collections", mode="before")
    @classmethod
    def _for_any_provider(cls, value: Any) -> Any:
        return {ANY_PROVIDER: value} if isinstance(value, str | list | tuple) else value

    @model_validator(mode="before")
    @classmethod
    def _default_to_all_bands(cls, table: Any) -> Any:
        bands = table.get("bands") if isinstance(table, dict) else None
        if isinstance(bands, dict) and not table.get("default_bands"):
            return {**table, "default_bands": tuple(bands)}
        return table

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, band in self.bands.items():
            if band.quality is not None and band.quality not in self.qualities:
                raise ValueError(f"band {name} names quality {band.quality}, which has no table")
            if name in self.qualities:
                raise ValueError(f"{name} names both a band and a quality; rename one")
        named = [*self.default_bands, *(n for keys in self.platform_assets.values() for n in keys)]
        if unknown := [name for name in named if name not in self.bands]:
            raise ValueError(f"{unknown[0]} is not among the bands ({', '.join(self.bands)})")
        return self

    def __hash__(self) -> int:
        return hash((self.name, frozenset(self.bands.items()), frozenset(self.qualities.items())))

    @property
    def collection_ids(self) -> tuple[str, ...]:
        """The product's collection ids at all providers."""
        return tuple(dict.fromkeys(name for names in self.collections.values() for name in names))

    def layers(self, bands: tuple[str, ...]) -> tuple[str, ...]:
        """The given bands, then the qualities that mask them."""
        rules = (self.bands[name].quality for name in bands)
        return tuple(dict.fromkeys((*bands, *filter(None, rules))))

    def asset_keys(self, layer: str, platform: str) -> tuple[str, ...]:
        """The asset keys that may hold a band or quality on a platform, best first."""
        general = (self.bands.get(layer) or self.qualities[layer]).assets
        return self.platform_assets.get(platform, {}).get(layer, general)
