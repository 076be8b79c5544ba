"""The tables of a job file, each on its own."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cropcube.job.assess import AssessTable
from cropcube.job.histograms import DayNumber, Mask, Range
from cropcube.job.periods import Season, parse_season
from cropcube.job.values import (
    Box,
    Catalog,
    Classes,
    Location,
    Periods,
    Table,
    Texts,
    Word,
    Words,
    Years,
    crs_code,
    located,
    lower,
)
from cropcube_catalog.products.profile import listed

MAX_PERIODS = 366
_MODIS = ("modis-09a1", "modis-13a1", "modis-11a2", "modis-15a2h")


class LabelsTable(Table):
    source: Texts = Field(("cdl",), min_length=1)
    catalog: Catalog | None = None
    classes: Classes = "cdl-corn-soy"
    # Of field data.
    label: str | None = None
    datum: str | None = None
    crs: Annotated[str, BeforeValidator(crs_code)] | None = None
    layer: str | None = None
    encoding: str = "utf-8"

    @field_validator("source")
    @classmethod
    def _locate(cls, sources: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if [source.lower() for source in sources] == ["cdl"]:
            return ("cdl",)
        return tuple(located(source, info) for source in sources)


def _labels(value: Any) -> Any:
    return {"source": value} if isinstance(value, str | list) else value


Labels = Annotated[LabelsTable, BeforeValidator(_labels)]


class AreaTable(Table):
    boundary: Location | None = None
    layer: str | None = None
    where: str | None = None
    zone_field: str | None = None
    encoding: str = "utf-8"  # of a shapefile that does not name its own
    bbox: Box | None = None
    bounds: Box | None = None
    crs: Annotated[str, BeforeValidator(crs_code)] | None = None
    resolution: float | None = Field(None, gt=0)
    sample: int | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _one_extent(self) -> Self:
        if sum(extent is not None for extent in (self.boundary, self.bbox, self.bounds)) != 1:
            raise ValueError("give exactly one of boundary, bbox and bounds")
        if self.bounds and not self.crs:
            raise ValueError("bounds need the crs that they are in; for degrees use bbox")
        if not self.boundary and (self.layer or self.where or self.zone_field):
            raise ValueError("layer, where and zone_field need a boundary file")
        box = self.bbox or self.bounds
        if box and (box[0] >= box[2] or box[1] >= box[3]):
            raise ValueError(
                f"{list(box)} is empty or reversed; write [west, south, east, north], "
                "and make two sites of an area that crosses the 180th meridian"
            )
        return self


class SiteTable(AreaTable):
    years: Years | None = None
    periods: Periods | None = None
    labels: Labels | None = None
    assess: AssessTable | None = None


class ImageryTable(Table):
    catalog: Catalog = "planetary-computer"
    product: Word = "landsat"
    collection: str | None = None
    bands: Words = ()
    platforms: Words = ()
    tiers: Texts = ("T1",)
    max_cloud: float | None = Field(None, ge=0, le=100)
    exclude: Texts = ()
    requester_pays: bool = False


class StackTable(Table):
    """What composites and cubes have in common."""

    reducer: Word = "median"
    percentile: float | None = Field(None, ge=0, le=100)
    resampling: Annotated[Literal["nearest", "bilinear", "average"], BeforeValidator(lower)] = (
        "nearest"
    )
    indices: Words = ()
    fill_gaps: int = Field(0, ge=0, strict=True)

    @model_validator(mode="after")
    def _percentile_goes_with_its_reducer(self) -> Self:
        if (self.reducer == "percentile") != (self.percentile is not None):
            raise ValueError('reducer = "percentile" and percentile = NUMBER go together')
        return self


class CompositeTable(StackTable):
    periods: Periods | None = None
    source: Annotated[Literal["imagery", "cube"], BeforeValidator(lower)] = "imagery"


def _imagery(value: Any) -> Any:
    return {"product": value} if isinstance(value, str) else value


Imagery = Annotated[ImageryTable, BeforeValidator(_imagery)]


class CubeTable(StackTable):
    start: str | None = None
    end: str | None = None
    step: int = Field(8, ge=1, le=MAX_PERIODS)
    products: Annotated[tuple[Imagery, ...], BeforeValidator(listed)] = ()

    @model_validator(mode="after")
    def _span_is_whole(self) -> Self:
        if (self.start is None) != (self.end is None):
            raise ValueError("give both start and end, or neither")
        self.season()
        return self

    def season(self) -> Season | None:
        return parse_season([(self.start, self.end)]) if self.start and self.end else None


class HistogramsTable(Table):
    sites: Texts = ()
    years: Years | None = None
    products: Annotated[tuple[Imagery, ...], BeforeValidator(listed), Field(min_length=1)] = Field(
        default_factory=lambda: tuple(ImageryTable(product=name) for name in _MODIS)
    )
    start: DayNumber = 97
    end: DayNumber = 297  # the last step is the one that holds this day
    step: int = Field(8, ge=1, le=MAX_PERIODS)
    bins: int = Field(32, ge=2, le=250)
    ranges: dict[Word, Range] = Field(default_factory=dict)
    fill_gaps: int | None = Field(None, ge=0, le=16, strict=True)
    source: Annotated[Literal["imagery", "cube"], BeforeValidator(lower)] = "imagery"
    grid: Annotated[Literal["native", "area"], BeforeValidator(lower)] = "native"
    mask: Mask | None = None
    name_field: str | None = None

    @model_validator(mode="after")
    def _is_a_season(self) -> Self:
        if not 0 <= self.end - self.start < MAX_PERIODS:
            raise ValueError(
                "end must follow start within a year; "
                'a start in the year before is written as "prev 10-01"'
            )
        if self.source == "cube" and "products" in self.model_fields_set:
            raise ValueError('with source = "cube" the products are those of [cube]; remove these')
        return self


class ModelTable(Table):
    sites: Texts = ()
    years: Years | None = None
    base: str | None = None
    arch: Word | None = None
    preset: Word | None = None
    steps: int | None = Field(None, gt=0)
    seed: int = Field(0, ge=0)
    batch: int | None = None
    patch: int | None = None
    learning_rate: float | None = None
    augment: bool | None = None
    weights: str | None = None  # of an ImageNet encoder
    exact_places: bool = False  # of field data, in the model and its maps

    @field_validator("weights")
    @classmethod
    def _locate(cls, weights: str, info: ValidationInfo) -> str:
        return located(weights, info) if weights.endswith(".safetensors") else weights


class ExperimentTable(Table):
    models: Texts = ()
    sites: Texts = ()
    years: Years | None = None
    forest: str | None = None
    seasons: dict[str, str] = Field(default_factory=dict)


class MapTable(Table):
    model: str | None = None
    sites: Texts = ()
    years: Years | None = None
    precision: Annotated[Literal["auto", "float32", "bfloat16"], BeforeValidator(lower)] = "auto"
    align: Annotated[Literal["off", "shift", "stretch"], BeforeValidator(lower)] = "off"
    mask: Location | None = None
    mask_keep: Annotated[tuple[int | str, ...], BeforeValidator(listed)] = ()
    polygons: bool | None = None  # by default, for the aerial networks
    min_hectares: float = Field(0, ge=0)
    cog_pixels: int = Field(2_000_000_000, ge=1024)  # a larger grid becomes COG tiles and a mosaic

    @model_validator(mode="after")
    def _keeps_from_a_mask(self) -> Self:
        if self.mask_keep and not self.mask:
            raise ValueError("mask_keep needs a mask")
        return self


class ComputeTable(Table):
    tile: int | None = Field(None, ge=16, le=4096, multiple_of=16)
    workers: int | None = Field(None, gt=0, le=1024)
    trainers: int | None = Field(None, gt=0, le=1024)
    actors: int | None = Field(None, gt=0, le=1024)
    gpu_share: float | None = Field(None, ge=0.05, le=1)
