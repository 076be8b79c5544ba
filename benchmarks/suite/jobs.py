"""Start-up, planning, the report, and a whole job from search to map."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
import shapely

import cropcube
from benchmarks.archives import YEAR
from benchmarks.suite import inputs
from benchmarks.suite.harness import (
    Feature,
    Trial,
    Verdict,
    as_accurate,
    calling,
    command,
    peer,
    python,
    result,
)
from benchmarks.suite.inputs import IOWA, NEBRASKA, cached, job_file, running
from cropcube.simulate.region import reproject

_TWO_PERIODS = '[composite]\nperiods = [["04-01", "06-20"], ["07-01", "10-15"]]\n'
_MAPPING = f"{inputs.DASK}, cropcube.engines.ray, cropcube_models.inference.engine"
_SCENE, _SPACING = 185_010, 160_020  # metres


def start(_: int) -> Trial:
    ours = python("", "__import__('cropcube').__name__")
    title = "`cropcube --help`, and `import cropcube`"
    return Trial(title, command("--help"), ours, None, lambda *_: Verdict("", True))


def _write_items(path: Path, paths: int, rows: int) -> None:
    """Full-size scenes of a season over the Great Plains. They have no files."""
    template = json.dumps(json.loads(NEBRASKA.archive(1).catalog.read_text())["features"][0])
    items = []
    for track, row in product(range(paths), range(rows)):
        centre = shapely.Point(_SPACING * (track - 5.5), 1_000_000 + _SPACING * (row + 0.5))
        lon = reproject(centre.buffer(1), "EPSG:5070", "EPSG:4326").centroid.x
        epsg = 32601 + int((lon + 180) // 6)
        x, y = reproject(centre.buffer(1), "EPSG:5070", f"EPSG:{epsg}").centroid.coords[0]
        west, north = (round(edge / 30) * 30 + 15 for edge in (x - _SCENE / 2, y + _SCENE / 2))
        square = shapely.box(west, north - _SCENE, west + _SCENE, north)
        ground = reproject(square, f"EPSG:{epsg}", "EPSG:4326").simplify(0.01)
        for visit in range(25):
            day = timedelta(8 * visit + track % 8, minutes=-6 * track, seconds=-24 * row)
            time, item = datetime(YEAR, 4, 1, 18, tzinfo=UTC) + day, json.loads(template)
            wrs, number = (f"{40 - track:03}", f"{40 - row:03}"), 8 + visit % 2
            item["id"] = f"LC0{number}_L2SP_{''.join(wrs)}_{time:%Y%m%d}_02_T1"
            item |= {"geometry": ground.__geo_interface__, "bbox": ground.bounds}
            item["properties"] |= {
                "datetime": time.isoformat(), "platform": f"landsat-{number}",
                "landsat:wrs_path": wrs[0], "landsat:wrs_row": wrs[1], "proj:epsg": epsg,
                "proj:shape": [_SCENE // 30] * 2, "proj:transform": [30, 0, west, 0, -30, north],
            }  # fmt: skip
            for key, asset in item["assets"].items():
                asset["href"] = f"{item['id']}/{item['id']}_{key}.TIF"
            items.append(item)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))


def plan(scale: int) -> Trial:
    paths, rows = (3, 3) if scale == 1 else (10, 9)
    folder = cached(f"items-{scale}", lambda to: _write_items(to / "items.json", paths, rows))
    bounds = [-6 * _SPACING, 1_000_000, (paths - 6) * _SPACING, 1_000_000 + rows * _SPACING]
    job = job_file(
        f"plan-{scale}",
        f"years = [{YEAR}]\n[area]\ncrs = 'EPSG:5070'\nbounds = {bounds}\nresolution = 30\n"
        f"[imagery]\ncatalog = '{folder / 'items.json'}'\n[composite]\n",
    )

    def check(ours: Path, theirs: Path) -> Verdict:
        scenes = result(ours)["stacks"][0]["scenes"]
        return Verdict(f"the same {scenes:,} scenes", scenes == result(theirs))

    return Trial(
        f"{25 * paths * rows:,} scenes over {paths * rows * (_SPACING / 30) ** 2 / 1e9:.1f} Gpx",
        command("plan", job, "--json"),
        calling("cropcube:plan", job),
        peer("lazy_stack:plan", job),
        check,
    )


def _model(name: str, tables: str) -> Path:
    """Trained briefly, on the small archive."""

    def make(folder: Path) -> None:
        archive, labels = IOWA.archive(1), f"[labels]\nsource = '{IOWA.labels(1)}'\n"
        (folder / "job.toml").write_text(archive.job(str(archive.catalog), labels + tables))
        cropcube.run(folder / "job.toml")

    return cached(f"model-{name}", make) / "output/models/default"


def default_model() -> Path:
    return _model("default", "[models.default]\nsteps = 150\n")


def paper_model() -> Path:
    return _model("paper", f"{_TWO_PERIODS}[models.default]\narch = 'resunet'\nsteps = 150\n")


def accuracy(map: Path, labels: Path) -> float:
    """Against CDL codes on the same lattice."""
    with rasterio.open(map) as mapped, rasterio.open(labels) as truth:
        codes = truth.read(1, window=truth.window(*mapped.bounds).round_offsets())
        return float(np.mean(mapped.read(1) == np.select([codes == 1, codes == 5], [1, 2], 3)))


def to_map(same_weights: bool, scale: int) -> Trial:
    archive = IOWA.archive(scale)
    default, paper = (
        job_file(f"map-{name}-{scale}", archive.job(str(archive.catalog), tables))
        for name, tables in (
            ("default", f"[map]\nmodel = '{default_model()}'\n"),
            ("paper", f"{_TWO_PERIODS}[map]\nmodel = '{paper_model()}'\n"),
        )
    )

    def check(ours: Path, theirs: Path) -> Verdict:
        maps = ours / f"output/{YEAR}/map.tif", theirs / "out.tif"
        return as_accurate(*(accuracy(each, IOWA.labels(scale)) for each in maps))

    ours, call = running(paper if same_weights else default, _MAPPING)
    theirs = peer("pipeline:write", paper)
    return Trial(IOWA.title(scale), ours, None if same_weights else call, theirs, check)


def report(scale: int) -> Trial:
    """A finished job that has lost its catalog and its report."""
    archive, count = IOWA.archive(1), 50 * scale

    def make(folder: Path) -> None:
        zones = inputs.write_zones(folder / "zones.json", archive.bounds, archive.crs, count)
        (folder / "job.toml").write_text(
            f"years = [{YEAR}]\noutput = 'output'\n[area]\nboundary = '{zones}'\n"
            f"zone_field = 'code'\n[imagery]\ncatalog = '{archive.catalog}'\n"
            f"[labels]\nsource = '{IOWA.labels(1)}'\n[map]\nmodel = '{default_model()}'\n"
        )
        cropcube.run(folder / "job.toml")

    folder = cached(f"report-{scale}", make)
    job, page = folder / "job.toml", folder / "output/report.html"
    lose = f"rm -rf '{page}' '{page.with_name('catalog.json')}' '{page.with_name('stac')}'"

    def check(ours: Path, _: Path) -> Verdict:
        is_whole = f"{count - 1:05}" in page.read_text()
        return Verdict("it lists the last zone", is_whole)

    ours = command("run", job), calling("cropcube:run", job, loads="pyogrio")
    title = f"The catalog and report of a finished map with {count} zones"
    return Trial(title, *(f"{lose} && {line}" for line in ours), None, check)


FEATURES = (
    Feature("start", None, start, sizes=("small",)),
    Feature("plan", "odc-stac, lazy", plan),
    Feature("map", "stackstac, `resunet`", partial(to_map, False)),
    Feature("map-same-weights", "stackstac, `resunet`", partial(to_map, True)),
    Feature("report", None, report),
)
