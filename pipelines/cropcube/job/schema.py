"""The tables and keys of a job file."""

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
    Name,
    Periods,
    Table,
    Texts,
    Word,
    Words,
    Years,
    crs_code,
    listed,
    located,
    lower,
)
from cropcube.yields.job import YieldTable
from cropcube_catalog.hrefs import unsigned
from cropcube_catalog.paths import is_bucket
from cropcube_catalog.products.profile import Product

MAX_PERIODS = 366
_TAKEN_NAMES = (
    "models",
    "stac",
    "yield",
    "experiment",
    "previews",
    "runs",
    "catalog.json",
    "report.html",
    "histograms.zarr",
    "zones.parquet",
)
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


class Job(Table):
    name: Name
    description: str = ""
    years: Years | None = None
    output: Location
    publish: Location | None = None  # a catalog shared between jobs
    area: AreaTable | None = None
    sites: dict[Name, SiteTable] = Field(default_factory=dict)
    imagery: ImageryTable = Field(default_factory=ImageryTable)
    products: dict[Word, Product] = Field(default_factory=dict)
    cube: CubeTable | None = None
    composite: CompositeTable | None = None
    labels: Labels | None = None
    models: dict[Name, ModelTable] = Field(default_factory=dict)
    map: MapTable | None = None
    experiment: ExperimentTable | None = None
    assess: AssessTable = Field(default_factory=AssessTable)
    histograms: HistogramsTable | None = None
    yields: YieldTable | None = Field(None, alias="yield")
    compute: ComputeTable = Field(default_factory=ComputeTable)
    _asked_years: tuple[int, ...] = ()

    @property
    def asked_years(self) -> tuple[int, ...]:
        """Those given on the command line, if any were."""
        return self._asked_years

    def for_years(self, years: tuple[int, ...]) -> "Job":
        """To composite and map these years. Models and histograms keep the years that they had."""
        tables: dict[str, Table] = {}
        if self.map:
            tables["map"] = self.map.model_copy(update={"years": years})
        if self.histograms and self.histograms.years:
            both = tuple(sorted({*self.histograms.years, *years}))
            tables["histograms"] = self.histograms.model_copy(update={"years": both})
        job = self.model_copy(update=tables)
        job._asked_years = years
        return job

    @model_validator(mode="before")
    @classmethod
    def _yield_needs_histograms(cls, tables: Any) -> Any:
        return {"histograms": {}, **tables} if "yield" in tables else tables

    @field_validator("models")
    @classmethod
    def _resolve_bases(
        cls, tables: dict[str, ModelTable], info: ValidationInfo
    ) -> dict[str, ModelTable]:
        """`base` becomes the name of an earlier model, or an absolute path."""
        resolved: dict[str, ModelTable] = {}
        for name, table in tables.items():
            if table.base in tables.keys() - resolved.keys():
                raise ValueError(f"{name} is fine-tuned from {table.base}, so put it after that")
            is_path = table.base is not None and table.base not in resolved
            resolved[name] = table.model_copy(
                update={"base": located(str(table.base), info)} if is_path else {}
            )
        return resolved

    @field_validator("experiment")
    @classmethod
    def _fill_in(cls, table: ExperimentTable, info: ValidationInfo) -> ExperimentTable:
        """By default every model is tested, on the sites that none is trained on."""
        known, sites = info.data.get("models", {}), info.data.get("sites", {})
        models = table.models or tuple(known)
        if not models or not set(models) <= set(known):
            raise ValueError("its models must be among the job's [models.NAME]")
        if table.forest not in (None, *models):
            raise ValueError(
                f"forest names the model whose ground it learns from: one of {', '.join(models)}"
            )
        trained = {
            site for name in models if not known[name].base for site in known[name].sites or sites
        }
        tested = table.sites or tuple(site for site in sites if site not in trained)
        return table.model_copy(
            update={"models": models, "sites": tested, "forest": table.forest or models[0]}
        )

    @field_validator("map")
    @classmethod
    def _resolve_model(cls, table: MapTable, info: ValidationInfo) -> MapTable:
        """`model` becomes the name of one of the job's models, or an absolute path."""
        trained = list(info.data.get("models", ()))
        if table.model is None and len(trained) != 1:
            raise ValueError("name a model: one of the job's [models.NAME], or a model folder")
        model = table.model or trained[0]
        return table.model_copy(
            update={"model": model if model in trained else located(model, info)}
        )

    @model_validator(mode="after")
    def _tables_agree(self) -> Self:
        if (self.area is None) == (not self.sites):
            raise ValueError("give either [area] or some [sites.NAME]")
        if not (self.composite or self.cube or self.models or self.map or self.histograms):
            raise ValueError(
                "there is nothing to do; add [composite], [cube], [models.NAME], [map], "
                "[histograms] or [yield]"
            )
        if "://" in self.output and not (is_bucket(self.output) and self.output[5:6].isalnum()):
            raise ValueError(
                f"output must be a folder, or start with s3://, gs:// or az:// and a bucket, "
                f"not {unsigned(self.output)}"
            )
        if not self.years and not (self.sites and all(s.years for s in self.sites.values())):
            raise ValueError("years is missing; write for example years = [2021]")
        for title, table in (("composite", self.composite), ("histograms", self.histograms)):
            if table and table.source == "cube" and not self.cube:
                raise ValueError(f'[{title}] has source = "cube", but there is no [cube]')
        for names in (self.sites, self.models):
            if len({name.casefold() for name in names}) < len(names):
                raise ValueError(f"{', '.join(names)}: names must differ by more than letter case")
        if taken := [name for name in self.sites if name.lower() in _TAKEN_NAMES]:
            raise ValueError(f"a site cannot be called {taken[0]}: the output uses that name")
        return self
