"""A job turned into the work of each step. Planning reads no pixel and writes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cropcube.errors import InputError, as_input_error
from cropcube.job.document import Job
from cropcube.job.periods import Period
from cropcube.job.schema import (
    CompositeTable,
    ExperimentTable,
    ImageryTable,
    MapTable,
    ModelTable,
    StackTable,
)
from cropcube.job.sites import SiteYear, choose, cube_imagery, site_years, span_of
from cropcube.learning.seasons import SEASON, Alignment, is_wanted
from cropcube.progress import say
from cropcube.reading.images import CompositeImage
from cropcube.reading.labels import Labels
from cropcube.reading.resampling import Reader
from cropcube.steps.labels import cdl_query, find_labels
from cropcube.steps.mapping import MapTask, Model, plan_map
from cropcube.steps.masking import Mask
from cropcube.steps.observations import FromCube, FromScenes, Observations
from cropcube.steps.scenes import SceneList, query_for
from cropcube.steps.stack import StackTask, name_layers, plan_stack
from cropcube.steps.tiled import TiledOutput
from cropcube.store.files import fingerprint
from cropcube_catalog.access import access_for
from cropcube_catalog.paths import AnyPath, path_of
from cropcube_catalog.products import product_named
from cropcube_catalog.search.query import Query

FindScenes = Callable[[Query, AnyPath], SceneList]


@dataclass(frozen=True)
class Stack:
    """A composite or a cube, and the searches behind it."""

    step: str
    output: TiledOutput[StackTask]
    scene_lists: Sequence[SceneList]

    @property
    def empty_periods(self) -> list[str]:
        """Each product and period that has no scene at all. The period keeps its slot."""
        return [
            f"{found.query.product.name} {period}"
            for found in self.scene_lists
            for period in found.empty(self.output.store.layout.periods)
        ]


@dataclass(frozen=True)
class SitePlan:
    unit: SiteYear
    cube: Stack | None
    composite: Stack | None
    labels: Labels | None
    label_list: SceneList | None

    @property
    def stacks(self) -> list[Stack]:
        return [stack for stack in (self.cube, self.composite) if stack]

    @property
    def composite_output(self) -> TiledOutput[StackTask]:
        assert self.composite, "a site that is trained on or mapped always has a composite"
        return self.composite.output

    @property
    def image(self) -> CompositeImage:
        layer = self.composite_output.tasks[0].layers[0]
        bands, sensor = tuple(layer.variables), layer.source.product.name
        return CompositeImage(self.composite_output.store, bands, sensor)

    def mask(self, table: MapTable) -> Mask | None:
        if table.mask is None:
            return None
        unit = self.unit
        path = table.mask.replace("{year}", str(unit.year)).replace("{site}", unit.site or "")
        return Mask.open(path_of(path), table.mask_keep, unit.area.grid)

    def plan_map(self, model: Model, table: MapTable) -> TiledOutput[MapTask]:
        composite, folder = self.composite_output, self.unit.folder
        tile, alignment = composite.store.layout.tile, None
        if is_wanted(table.align, model.spec):
            identity = fingerprint(composite.fingerprint, model.spec.inputs)
            alignment = Alignment(folder / SEASON, table.align, identity)
        return plan_map(
            folder / "map.zarr", self.unit.area, self.image, model, table.precision, tile,
            composite.under, alignment, self.mask(table),
        )  # fmt: skip


@dataclass(frozen=True)
class JobPlan:
    job: Job
    sites: Sequence[SitePlan]

    @property
    def output(self) -> AnyPath:
        return path_of(self.job.output)

    def trained_sites(self, name: str) -> list[SitePlan]:
        table = self.job.models[name]
        return self._choose(table, f"models.{name}")

    @property
    def mapped_sites(self) -> list[SitePlan]:
        return self._choose(self.job.map, "map") if self.job.map else []

    @property
    def tested_sites(self) -> list[SitePlan]:
        return self._choose(self.job.experiment, "experiment") if self.job.experiment else []

    def model_folder(self, model: str) -> AnyPath:
        return self.output / "models" / model if model in self.job.models else path_of(model)

    @property
    def map_model(self) -> AnyPath | None:
        return self.model_folder(str(self.job.map.model)) if self.job.map else None

    @property
    def scene_lists(self) -> list[SceneList]:
        imagery = [each for site in self.sites for s in site.stacks for each in s.scene_lists]
        return imagery + [site.label_list for site in self.sites if site.label_list]

    def check_scenes(self) -> None:
        """Raise InputError for a site that has none."""
        if frozen := [each.searched for each in self.scene_lists if each.frozen]:
            say(f"using the scenes found on {min(frozen)}; --refresh searches the catalog again")
        for site in self.sites:
            for stack in site.stacks:
                with as_input_error(f"{site.unit.title}: "):
                    for scene_list in stack.scene_lists:
                        scene_list.require_some(stack.output.store.layout.periods, site.unit.area)

    def _choose(self, table: ModelTable | MapTable | ExperimentTable, title: str) -> list[SitePlan]:
        folders = _folders([site.unit for site in self.sites], table, title)
        return [site for site in self.sites if site.unit.folder in folders]


def plan_job(job: Job, find: FindScenes) -> JobPlan:
    units = site_years(job)
    tables: dict[str, ModelTable | MapTable | ExperimentTable | None]
    tables = {f"models.{name}": table for name, table in job.models.items()}
    tables |= {"map": job.map, "experiment": job.experiment}
    used = {f for title, table in tables.items() if table for f in _folders(units, table, title)}
    if job.asked_years and not job.histograms:
        units = [unit for unit in units if unit.year in job.asked_years or unit.folder in used]
    return JobPlan(job, [_plan_site(job, unit, find, unit.folder in used) for unit in units])


def _folders(
    units: Sequence[SiteYear], table: ModelTable | MapTable | ExperimentTable, title: str
) -> set[AnyPath]:
    among = [unit for unit in units if isinstance(table, MapTable) or not unit.is_added]
    return {unit.folder for unit in choose(among, table.sites, table.years, title)}


def _plan_site(job: Job, unit: SiteYear, find: FindScenes, used: bool) -> SitePlan:
    """`used` says that the site and year are trained on, mapped or tested."""

    def search(imagery: ImageryTable, of_cube: bool) -> SceneList:
        span = span_of(unit.slots if of_cube else unit.periods)
        product = product_named(imagery.product, job.products)
        return find(query_for(imagery, product, unit.area, span), unit.folder)

    def stack(
        step: str, lists: list[SceneList], table: StackTable, *sources: Observations
    ) -> Stack:
        periods, axis = (unit.slots, "time") if step == "cube" else (unit.periods, "period")
        sources = sources or tuple(_from_scenes(each, unit, periods, table) for each in lists)
        layers = name_layers(
            [(s, each.query.bands) for s, each in zip(sources, lists, strict=True)]
        )
        path = unit.folder / f"{step}.zarr"
        output = plan_stack(path, unit.area, periods, axis, layers, table, job.compute.tile)
        return Stack(step, output, lists)

    cube = composite = labels = label_list = None
    if job.cube:
        cube = stack("cube", [search(each, True) for each in cube_imagery(job)], job.cube)
    table = job.composite or CompositeTable()
    if used or job.composite:
        if cube and table.source == "cube":
            scene_list, source = _from_cube(cube, job, unit)
            composite = stack("composite", [scene_list], table, source)
        else:
            composite = stack("composite", [search(job.imagery, False)], table)
    if used and unit.labels:
        query = cdl_query(job, unit)
        label_list = find(query, unit.folder) if query else None
        labels = find_labels(unit, unit.labels, label_list)
    return SitePlan(unit, cube, composite, labels, label_list)


def _from_scenes(
    found: SceneList, unit: SiteYear, periods: Sequence[Period], table: StackTable
) -> FromScenes:
    query = found.query
    access = access_for(query.catalog, query.requester_pays)
    reader = Reader(unit.area.grid, query.product, access, table.resampling)
    return FromScenes(reader, tuple(found.within(periods)))


def _from_cube(cube: Stack, job: Job, unit: SiteYear) -> tuple[SceneList, FromCube]:
    """The cube's layer of the [imagery] product, or its only one."""
    layers = list(zip(cube.scene_lists, cube.output.tasks[0].layers, strict=True))
    named = [pair for pair in layers if pair[0].query.product.name == job.imagery.product]
    if not named and len(layers) > 1:
        raise InputError("the cube has several products; name the composite's one in [imagery]")
    needed, held = span_of(unit.periods), span_of(unit.slots)
    if needed.start < held.start or needed.end > held.end:
        raise InputError(f"the composite's periods span {needed}, but the cube only {held}")
    found, layer = (named or layers)[0]
    slots = [
        [n for n, slot in enumerate(unit.slots) if found.falls_in(slot, period)]
        for period in unit.periods
    ]
    store = cube.output.store
    filled = layer.filled if layer.filled in store.layout.variables else None
    source = FromCube(store, found.query.product, layer.variables, slots, filled, cube.output)
    return found, source
