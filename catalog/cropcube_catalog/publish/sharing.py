"""Publishing a job's results in a catalog that other people use.

Data are copied in, since nobody else can reach the job's folder. Each version of them gets a folder
of its own, and the item is switched to it when it is whole. So a reader never meets a mixture.
"""

import hashlib
import posixpath
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.footprints import on_globe
from cropcube_catalog.index.files import publish_index
from cropcube_catalog.index.root import is_inside
from cropcube_catalog.paths import AnyPath, files_under, version_of
from cropcube_catalog.publish.catalog import Catalog, check_ids, item_path, local_assets
from cropcube_catalog.scenes import Json

_COPIES = 8  # at a time


def check_writable(catalog: Catalog) -> None:
    """Raise CatalogError now for what would stop `share` after the work is done."""
    catalog.check()
    probe = f".cropcube-{uuid.uuid4().hex}"
    catalog.store.write(probe, b"")
    catalog.store.delete(probe)


def share(
    items: Sequence[Json], output: AnyPath, catalog: Catalog, copied: Callable[[int], object] = int
) -> None:
    """Add or replace items whose hrefs are relative to `output`. Raises CatalogError.

    `copied` is told how many items are done.
    """
    check_ids(items)
    for item in items:
        _check_same_result(item, catalog.item(item["collection"], item["id"]))
    for done, item in enumerate(items, 1):
        _share(item, output, catalog)
        copied(done)
    catalog.link({i["collection"] for i in items}, "results", "Results of cropcube jobs", items)
    publish_index(catalog)


def _share(item: Json, output: AnyPath, catalog: Catalog) -> None:
    home = (
        "data/" + item_path(item["collection"], item["id"]).removeprefix("stac/")[: -len(".json")]
    )
    groups = defaultdict(list)  # assets that lie together stay together, as a model's must
    for href in sorted(local_assets(item)):
        groups[posixpath.dirname(href)].append(href)
    uploaded: dict[str, str] = {}
    used: dict[str, str] = {}

    def make(old: Json | None) -> Json:
        _check_same_result(item, old)
        moved: dict[str, str] = {}
        used.clear()
        for folder, hrefs in groups.items():
            files = {name: v for href in hrefs for name, v in _files(output / href).items()}
            version = _version(files, item)
            target = next((f for f in _folders(old, home) if f"/{version}-" in f), None)
            if not (target and _is_whole(catalog, target, files)):
                if version not in uploaded:
                    uploaded[version] = f"{home}/{version}-{uuid.uuid4().hex[:8]}"
                    try:
                        _upload(catalog, uploaded[version], files, output / folder)
                    except BaseException:
                        for unused in uploaded.values():
                            catalog.store.delete(unused)
                        raise
                target = uploaded[version]
            used[version] = target
            moved |= {href: f"{target}/{posixpath.basename(href)}" for href in hrefs}

        def placed(entry: Json) -> Json:
            return {**entry, "href": moved.get(entry["href"], entry["href"])}

        links = [
            placed(link)
            for link in item["links"]
            if link["href"] in moved or link["href"][:5] == "stac/" or not is_inside(link["href"])
        ]
        return {**item, "assets": {k: placed(a) for k, a in item["assets"].items()}, "links": links}

    replaced = catalog.put(item["collection"], item["id"], make)
    for folder in {*_folders(replaced, home), *uploaded.values()} - set(used.values()):
        catalog.store.delete(folder)


def _check_same_result(item: Json, old: Json | None) -> None:
    """Two jobs can share a name by chance. A rerun is taken to cover much the same ground."""
    if old is None:
        return
    new_ground, old_ground = on_globe(item["geometry"]), on_globe(old["geometry"])
    common = new_ground.intersection(old_ground).area
    jobs = {each["properties"].get("cropcube:job") for each in (item, old)}
    if len(jobs) > 1 or common < min(new_ground.area, old_ground.area) / 2:
        raise CatalogError(
            f"the shared catalog already has {item['id']}, from another job or for other ground; "
            f"rename this job, or delete {item_path(item['collection'], item['id'])} there"
        )


def _folders(item: Json | None, home: str) -> set[str]:
    """The versions that an item uses. Nothing outside its own folder is ever deleted."""
    folders = (posixpath.dirname(href) for href in (local_assets(item) if item else ()))
    return {folder for folder in folders if posixpath.dirname(folder) == home}


def _files(path: AnyPath) -> dict[str, str]:
    """The version of an asset's file, or of each in its folder, by its name beside the asset."""
    if path.is_dir():
        files = sorted(files_under(path).items())
        return {
            f"{path.name}/{n}": v for n, v in files if not posixpath.basename(n).startswith(".")
        }
    return {path.name: str(version_of(path))}


def _version(files: Mapping[str, str], item: Json) -> str:
    """From the content of the files that have a checksum, and the version of the others."""
    assets = item["assets"].values()
    sums = {posixpath.basename(asset["href"]): asset.get("file:checksum") for asset in assets}
    states = [(name, sums.get(name) or version) for name, version in files.items()]
    return hashlib.sha256(repr(states).encode()).hexdigest()[:16]


def _is_whole(catalog: Catalog, target: str, files: Iterable[str]) -> bool:
    return {f"{target}/{name}" for name in files} <= catalog.store.files(target)


def _upload(catalog: Catalog, target: str, files: Iterable[str], folder: AnyPath) -> None:
    with ThreadPoolExecutor(_COPIES) as pool:
        list(pool.map(lambda name: catalog.store.copy_in(folder / name, f"{target}/{name}"), files))
