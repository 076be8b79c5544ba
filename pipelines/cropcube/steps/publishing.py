"""A job's results in its own catalog, beside those of earlier runs, and in a shared one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from cropcube.progress import track
from cropcube.report.pictures import histogram_picture, png
from cropcube.report.previews import FOLDER
from cropcube.results import Json
from cropcube.results.maps import MapResult
from cropcube.steps.items import items_of
from cropcube.steps.mapping import Model
from cropcube.steps.planning import JobPlan
from cropcube.steps.tiled import TiledOutput, TileTask
from cropcube_catalog.index.files import INDEX, publish_index
from cropcube_catalog.paths import AnyPath, path_of, write_bytes
from cropcube_catalog.publish.catalog import Catalog, local_assets
from cropcube_catalog.publish.items import with_files, with_thumbnail
from cropcube_catalog.publish.sharing import check_writable, share

CATALOG = "catalog.json"
_UNPUBLISHED = ".cropcube/unpublished"


def publish(
    plan: JobPlan,
    models: Sequence[Model],
    used: Model | None,
    maps: Mapping[AnyPath, MapResult],
    others: Sequence[Json] = (),
) -> None:
    """`maps` are by their site's folder, and `used` is the model that made them.

    `others` are finished items of further steps.
    """
    items = [*items_of(plan, models, used, maps), *others]
    items = [with_files(_pictured(item, plan.output), plan.output) for item in items]
    catalog = Catalog.at(str(plan.output))
    catalog.withdraw([item for item in catalog.items() if _is_outdated(item, items, plan.output)])
    catalog.add(items, plan.job.name, _description(plan))
    # Writing Parquet loads pandas and Arrow, which a job of imagery alone has no other use for.
    if models or others or (plan.output / INDEX).exists():
        publish_index(catalog)
    if shared := _shared(plan):
        with track(f"publish to {shared.store.location}") as update:
            share(items, plan.output, shared, lambda done: update(done, len(items), "items"))


@contextmanager
def publishing(output: AnyPath, *, to_the_end: bool) -> Iterator[None]:
    """Around a run: until one has published, the catalog and report may be of earlier results."""
    Catalog.at(str(output)).check()
    write_bytes(output / _UNPUBLISHED, b"")
    yield
    if to_the_end:
        (output / _UNPUBLISHED).unlink()


def is_published(plan: JobPlan) -> bool:
    return (plan.output / CATALOG).is_file() and not (plan.output / _UNPUBLISHED).is_file()


def check_shared(plan: JobPlan) -> None:
    """Refuse a shared catalog that cannot be written, before any work is done."""
    if shared := _shared(plan):
        check_writable(shared)


def withdraw(plan: JobPlan, outputs: Sequence[TiledOutput[TileTask]]) -> ExitStack:
    """Take out of the job's catalog the items whose stores are about to be written to.

    Write in a `with` block of the result. If that fails, items whose stores it left as they were
    come back.
    """
    stores = [o.store for o in outputs if o.pending() or o.store.working() != o.store]
    states = {s.path.relative_to(str(plan.output)).as_posix(): (s, s.done()) for s in stores}
    catalog, block = Catalog.at(str(plan.output)), ExitStack()
    items = [item for item in catalog.items() if local_assets(item) & {*states}] if states else []
    catalog.withdraw(items)

    @block.push
    def restore(error: type[BaseException] | None, *_: object) -> None:
        if error and items:
            changed = {href for href, (store, done) in states.items() if store.done() != done}
            if whole := [item for item in items if not local_assets(item) & changed]:
                catalog.add(whole, plan.job.name, _description(plan))

    return block


def _description(plan: JobPlan) -> str:
    return plan.job.description or f"Results of the cropcube job {plan.job.name}"


def _shared(plan: JobPlan) -> Catalog | None:
    catalog = Catalog.at(location) if (location := plan.job.publish) else None
    is_own = catalog and path_of(catalog.store.location).resolve() == plan.output.resolve()
    return None if is_own else catalog


def _is_outdated(old: Json, items: Sequence[Json], output: AnyPath) -> bool:
    """Items of other years and sites stay while their data exist, and are no other item's."""
    if any((item["collection"], item["id"]) == (old["collection"], old["id"]) for item in items):
        return False
    assets = (asset for item in items for asset in item["assets"].values())
    data = {asset["href"] for asset in assets if {"data", "mlm:model"} & set(asset["roles"])}
    return any(href in data or not (output / href).exists() for href in local_assets(old))


def _pictured(item: Json, output: AnyPath) -> Json:
    """The item with a thumbnail, if it has none and there is something to show."""
    assets = item["assets"]
    if "thumbnail" in assets:
        return item
    if item["collection"] == "histograms":
        href = f"{FOLDER}/histograms.png"
        write_bytes(output / href, png(histogram_picture(output / assets["data"]["href"])))
        return with_thumbnail(item, href, "Each band's values, upwards, through the last season")
    pictures = (asset for asset in assets.values() if asset["type"] == "image/png")
    return next((with_thumbnail(item, p["href"], p["title"]) for p in pictures), item)
