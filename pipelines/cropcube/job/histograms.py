"""The values of the [histograms] table: its crop mask, its days and its ranges."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cropcube.job.periods import Day
from cropcube.job.values import Catalog, Table, Texts, located
from cropcube_catalog.products.profile import listed

CDL, OWN_MAP = ("cdl",), ("map",)
_VECTORS = (".geojson", ".json", ".gpkg", ".shp", ".zip", ".fgb", ".kml", ".kmz", ".gml", ".gdb")
_COMMON_YEAR = 2002  # no leap year, nor is the one before


class MaskTable(Table):
    source: Texts = Field(min_length=1)
    crop: Annotated[tuple[StrictInt | str, ...], BeforeValidator(listed)] = ()
    share: float = Field(0.5, gt=0, le=1)
    complete: bool = False  # ground that it does not label has none of the crop
    lag: int | None = Field(None, ge=0, le=50)
    year: int | None = Field(None, ge=1972, le=2100)
    catalog: Catalog | None = None
    layer: str | None = None
    where: str | None = None

    @field_validator("source")
    @classmethod
    def _locate(cls, sources: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        named = tuple(source.lower() for source in sources)
        return named if named in (CDL, OWN_MAP) else tuple(located(s, info) for s in sources)

    @property
    def yearly(self) -> bool:
        return self.source in (CDL, OWN_MAP) or any("{year}" in each for each in self.source)

    @property
    def is_polygons(self) -> bool:
        return self.source[0].lower().endswith(_VECTORS)

    @model_validator(mode="after")
    def _keys_suit_the_source(self) -> Self:
        if self.crop if self.is_polygons else self.layer or self.where:
            raise ValueError("choose among polygons with `where`, and among classes with `crop`")
        if self.lag is not None and (self.year is not None or not self.yearly):
            raise ValueError("lag needs a mask for each year: cdl, map or a {year}, and no `year`")
        return self


def _mask(value: Any) -> Any:
    return {"source": value} if isinstance(value, str | list) else value


def day_number(value: Any) -> Any:
    """MM-DD as a day of a common year, because MODIS's steps ignore leap days. 1 January is 1."""
    if not isinstance(value, str):
        return value
    return (Day.parse(value).of(_COMMON_YEAR) - date(_COMMON_YEAR, 1, 1)).days + 1


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError(f"write a range as [lowest, highest], not {list(ends)}")
    return ends


Mask = Annotated[MaskTable, BeforeValidator(_mask)]
DayNumber = Annotated[int, Field(ge=-364, le=366, strict=True), BeforeValidator(day_number)]
Range = Annotated[tuple[float, float], AfterValidator(_ascending)]
