"""A job file as a whole: its top-level keys, and how its tables must agree."""

from typing import Any, Self

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cropcube.job.assess import AssessTable
from cropcube.job.histograms import OWN_MAP
from cropcube.job.schema import (
    AreaTable,
    CompositeTable,
    ComputeTable,
    CubeTable,
    ExperimentTable,
    HistogramsTable,
    ImageryTable,
    Labels,
    MapTable,
    ModelTable,
    SiteTable,
)
from cropcube.job.values import (
    Location,
    Name,
    Table,
    Word,
    Years,
    located,
)
from cropcube.yields.job import YieldTable
from cropcube_catalog.hrefs import unsigned
from cropcube_catalog.paths import is_bucket
from cropcube_catalog.products.profile import Product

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

    def for_years(self, years: tuple[int, ...], counted: tuple[int, ...] = ()) -> "Job":
        """To composite and map these years. Models and histograms keep the years that they had.

        `counted` are those in the output's histograms, which earlier runs may have added.
        """
        tables: dict[str, Table] = {}
        named = {*(self.years or ()), *(y for s in self.sites.values() for y in s.years or ())}
        added = tuple(sorted({*years, *(set(counted) - named)}))

        def widened(own: tuple[int, ...] | None) -> dict[str, object]:
            return {"years": own and tuple(sorted({*own, *added}))}

        if counts := self.histograms:
            tables["histograms"] = counts.model_copy(update=widened(counts.years))
        if self.map:
            is_mask = counts and counts.mask and counts.mask.source == OWN_MAP  # of every year
            update = widened(self.map.years) if is_mask else {"years": years}
            tables["map"] = self.map.model_copy(update=update)
        job = self.model_copy(update=tables)
        job._asked_years = added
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
