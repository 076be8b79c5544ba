"""Planning a year of Landsat over a simulated conterminous US, beside odc-stac and stackstac.

Every row is a whole command. Nothing reads a pixel.
"""

import argparse
import calendar
import json
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import shapely

import cropcube
from benchmarks import united_states
from benchmarks.contest import REPOSITORY
from benchmarks.measure import measure
from benchmarks.united_states import YEAR
from cropcube.job.load import load_job
from cropcube.report.previews import save_sample
from cropcube.simulate.items import Json, write_items
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube.store.output import claim
from tests.servers import Server, serve

MONTHS = [[f"{m:02d}-01", f"{m:02d}-{calendar.monthrange(YEAR, m)[1]}"] for m in range(1, 13)]
_PAGE = 250  # items, as Planetary Computer sends by default


def write_job(path: Path, area: str, catalog: str) -> Path:
    path.write_text(
        f"years = [{YEAR}]\noutput = 'output'\n[area]\n{area}\n"
        f"[imagery]\ncatalog = {json.dumps(catalog)}\n[composite]\nperiods = {json.dumps(MONTHS)}\n"
    )
    return path


def index(server: Server, items: list[Json]) -> None:
    """Answer from a spatial index, so that the server's own work is not what gets timed."""
    tree = shapely.STRtree([shapely.geometry.shape(item["geometry"]) for item in items])

    @cache
    def hits(area: str) -> list[int]:
        return sorted(tree.query(shapely.from_geojson(area), predicate="intersects").tolist())

    def search(body: Json, method: str) -> tuple[int, Json]:
        found, start = hits(json.dumps(body["intersects"])), int(body.get("token", 0))
        link = {"rel": "next", "href": f"{server.api_url}/search", "method": method}
        links = [link | {"body": body | {"token": start + _PAGE}}] * (start + _PAGE < len(found))
        features = [items[number] for number in found[start : start + _PAGE]]
        return 200, {"type": "FeatureCollection", "features": features, "links": links}

    server.search = search


def finish(job: Path) -> None:
    """Give the job a finished composite, in which every tile is the same empty one."""
    plan = plan_job(load_job(job), SceneList.find)
    output = plan.sites[0].composite_output
    store, first = output.store, output.tasks[0]
    with claim(plan.output, []):
        store.create()
    store.write(first.tile, store.layout.blank(first.tile.shape), first.fingerprint)
    for task in output.tasks:
        shape = (len(MONTHS), *task.tile.shape)
        names = store.layout.variables
        save_sample(task, dict.fromkeys(names, np.broadcast_to(np.uint16(0), shape)))
        files = {store._shard(name, task.tile): store._shard(name, first.tile) for name in names}
        marker = store._marker(task.tile.name, task.fingerprint)
        files[marker] = store._marker(first.tile.name, first.fingerprint)
        for file, original in files.items() if task is not first else ():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.hardlink_to(original)
    assert not cropcube.run(job).steps[0].computed


def row(title: str, *arguments: object) -> None:
    usage = measure([sys.executable, "-m", *map(str, arguments)], REPOSITORY)
    print(
        f"| {title} | {usage.wall:.1f} | {usage.cpu:.1f} | {usage.memory / 2**30:.2f} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["file", "api", "finished"])
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--delay", type=float, default=0.25, help="seconds for each page")
    parser.add_argument("--peers", nargs="*", default=["odc", "stackstac"])
    options, land = parser.parse_args(), united_states.outline()
    items = united_states.items(land, options.items)
    print(f"{len(items):,} items; an outline of {shapely.get_num_coordinates(land):,} vertices\n")
    print("| Command | Seconds | Core-seconds | GiB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="cropcube-benchmark-") as scratch:
        folder = Path(scratch)
        catalog, outline = str(write_items(folder, items)), "boundary = 'outline.gpkg'"
        united_states.write_shapes(folder / "outline.gpkg", np.array([land]))
        job = write_job(folder / "file.toml", outline, catalog)
        if "file" in options.parts:
            row("`plan`, from a file of items", "cropcube", "plan", job)
            united_states.write_shapes(folder / "counties.gpkg", united_states.counties(land))
            counties = "boundary = 'counties.gpkg'\nzone_field = 'zone'"
            zoned = write_job(folder / "counties.toml", counties, catalog)
            row("The same by 3,100 counties", "cropcube", "plan", zoned)
        if "api" in options.parts:
            with serve(folder, delay=options.delay) as server:
                index(server, items)
                remote = write_job(folder / "api.toml", outline, server.api_url)
                row("`plan`, from a STAC API", "cropcube", "plan", remote)
                for peer in options.peers:
                    arguments = peer, server.api_url, folder / "outline.gpkg", YEAR
                    row(f"pystac-client, {peer}", "benchmarks.peers.continental", *arguments)
        if "finished" in options.parts:
            finish(job)
            row("`status` of the finished job", "cropcube", "status", job)
            row("`run` with nothing to do", "cropcube", "run", job)


if __name__ == "__main__":
    main()
