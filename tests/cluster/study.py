"""A tiny simulated study, its runs, and what is asked of their outputs."""

import hashlib
import json
import re
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pystac
import shapely
from rasterio.warp import transform_geom

import cropcube
from cropcube.simulate import Region, simulate_landsat, write_labels
from tests.cluster.machines import Machine
from tests.cluster.storage import BUCKET
from tests.jobs import YEAR, write_job

REGION, TILE = Region("home", -89.4, 40.4, 256, field_size=400, seed=1), 96
SHARD = r"(composite|map)\.zarr/\w+/c/(?:0/)?(\d+)/(\d+)$"
MARKER = r"(composite|map)\.zarr/_tiles/\d+/(\d+)_(\d+)\.(?!failed)"
# Fingerprints, times and addresses are in these files or their names.
_OWN_NAME = r"^(runs|\.cropcube)/|(^|/)(scenes|_tiles|\.locks|\.composite)/"


def write_inputs(folder):
    """training.toml trains a model and maps with it; job.toml maps with the one in model/."""
    simulate_landsat(folder / "archive", [REGION], [YEAR], passes=4, zones=1, rows=1, block=128)
    write_labels(folder / "cdl.tif", REGION, YEAR)
    west, south, east, north = REGION.bounds(5070)
    middle = (west + east) / 2
    zones = {"西": (west, south, middle, north), "east": (middle, south + 900, east, north)}
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": dict(transform_geom("EPSG:5070", "EPSG:4326", shapely.box(*box))),
        }
        for name, box in zones.items()
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (folder / "zones.geojson").write_text(json.dumps(collection))
    tables = {
        "area": {"boundary": "zones.geojson", "zone_field": "name"},
        "imagery": {"bands": ["red", "nir", "swir1"]},
        "labels": {"source": "cdl.tif"},
        "compute": {"tile": TILE, "workers": 2},
    }
    exact, items = {"precision": "float32"}, "archive/items.json"
    trains = write_job(folder, items, **tables, models={"default": {"steps": 30}}, map=exact)
    trains.rename(folder / "training.toml")
    write_job(folder, items, **tables, map=exact | {"model": "model"})


def files(folder):
    paths = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def tile_of(name):
    """The step, row and column of a shard or of a finished tile's marker."""
    if found := re.search(SHARD, name):
        return found[1], int(found[2]), int(found[3])
    found = re.search(MARKER, name)
    return found and (found[1], int(found[2]) // TILE, int(found[3]) // TILE)


class Output(ExitStack):
    """The runs of a job into one place, which must end like the `reference`, a finished Output.

    Its drivers share a temporary folder, as runs on one machine do.
    """

    def __init__(self, job, location, reference=None, env=None, options=()):
        super().__init__()
        self.job, self.location, self.reference = job, location, reference
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cc")))
        self.env, self.options = {"TMPDIR": str(self.scratch), **(env or {})}, list(options)
        self.finished = {}  # each tile that was seen finished, with how many writes came before

    def command(self, *options):
        return ["cropcube", "run", self.job, "--output", self.location, *self.options, *options]

    def start(self, *options, **env):
        self.driver = self.enter_context(Machine(self.command(*options), self.env | env))
        return self.driver

    def finish(self, redone=0):
        """Run to the end. At most `redone` tiles were written again, none after it was finished."""
        self.start().ends(0)
        self.check_whole(redone)

    def check_whole(self, redone=0):
        assert self.check_no_half_product(), "status does not call it complete"
        writes, tiles = self.writes(), Counter()
        for name, count in Counter(name for name in writes if re.search(SHARD, name)).items():
            tiles[tile_of(name)] = max(tiles[tile_of(name)], count - 1)
        assert sum(tiles.values()) <= redone, +tiles
        for tile, since in self.finished.items():
            assert tile not in map(tile_of, writes[since:]), f"{tile} was finished, and redone"

    def check_no_half_product(self):
        """What the markers, the catalog or `status` call whole is so. Returns `complete`."""
        status = cropcube.status(self.job, output=self.location)
        folder, right = self.folder(), files(self.reference.folder())
        found = {n: data for n, data in files(folder).items() if ".cropcube-" not in n}
        same = {name for name, data in found.items() if right.get(name) == data}

        for name, data in found.items():
            if name.endswith(".json"):
                json.loads(data)
            elif name.endswith(".html"):
                assert data.rstrip().endswith(b"</html>")
            elif name.endswith(".parquet"):
                assert data.endswith(b"PAR1")
            elif name.endswith(".xlsx"):
                assert _sheets(data) == _sheets(right[name])
            elif name in right and not re.search(_OWN_NAME, name):
                assert name in same, f"{name} differs"

        wrong = {tile_of(name) for name in right.keys() - same if re.search(SHARD, name)}
        marked = {tile_of(name) for name in found if re.search(MARKER, name)}
        assert not marked & wrong
        self.finished = dict.fromkeys(marked, len(self.writes())) | self.finished
        for step in status.steps:
            if step.step in ("composite", "map"):
                assert step.done <= sum(tile[0] == step.step for tile in marked)
            elif step.step == "assess" and step.done:
                assert {f"{YEAR}/map.tif", f"{YEAR}/confidence.tif"} <= same

        items = _checked_items(folder, {step for step, _, _ in wrong})
        if status.complete:
            assert _names(files(folder)) == _names(right)
            assert items == _checked_items(self.reference.folder(), set())
            assert _figures(found) == _figures(right)
        return status.complete

    def records(self):
        """The run records, oldest first."""
        return [json.loads(path.read_text()) for path in sorted(self.folder().glob("runs/*"))]


class OnDisk(Output):
    def __init__(self, job, location, reference=None):
        super().__init__(job, location, reference)
        self.env |= {"PYTHONPATH": str(Path(__file__).with_name("tripwire"))}
        self.env |= {"WATCHED": str(location), "WRITES": str(self.scratch / "writes")}
        (self.scratch / "writes").touch()

    def folder(self):
        return self.location

    def writes(self):
        return (self.scratch / "writes").read_text().splitlines()

    def kill_at(self, pattern, nth):
        before = sum(bool(re.search(pattern, name)) for name in self.writes())
        return self.start(PATTERN=pattern, NTH=str(before + nth))


class InBucket(Output):
    def __init__(self, job, prefix, reference, storage, env, options):
        super().__init__(job, f"s3://{BUCKET}/{prefix}", reference, storage.driver | env, options)
        self.storage, self.prefix = storage, f"{prefix}/"
        self.callback(setattr, storage, "fault", storage.fault)

    def folder(self):
        shutil.rmtree(self.scratch / "copy", ignore_errors=True)
        return self.storage.download(self.location, self.scratch / "copy")

    def is_write(self, request, pattern=""):
        is_ours = request.method == "PUT" and request.path.startswith(self.prefix)
        return is_ours and re.search(pattern, request.path.removeprefix(self.prefix))

    def writes(self):
        requests = filter(self.is_write, list(self.storage.requests))
        return [request.path.removeprefix(self.prefix) for request in requests]

    def at(self, pattern, nth, act):
        """Call `act(request)` before the next run's nth matching write. Returns those so far."""
        seen, has_begun = [], False

        def fault(request):
            nonlocal has_begun  # until then, writes are the last of a stopped run's workers
            has_begun = has_begun or self.is_write(request, "^runs/")
            if has_begun and self.is_write(request, pattern):
                seen.append(request)
                if len(seen) >= nth and seen[nth - 1] is request:
                    return act(request)
            return None

        self.storage.fault = fault
        return seen

    def kill_at(self, pattern, nth):
        self.at(pattern, nth, lambda _: self.driver.process.kill())
        return self.start()


def _names(found):
    return {name for name in found if not re.search(_OWN_NAME, name)}


def _sheets(data):
    """A workbook without the time at which it was made."""
    with ZipFile(BytesIO(data)) as book:
        return {name: book.read(name) for name in book.namelist() if name.startswith("xl/")}


def _figures(found):
    summary = json.loads(found[f"{YEAR}/map.json"])
    return summary["accuracy"], summary["hectares"]


def _checked_items(folder, unfinished):
    """Each item's files, by its id, as a STAC client finds them."""
    if not (folder / "catalog.json").exists():
        return {}
    items = {}
    for item in pystac.Catalog.from_file(folder / "catalog.json").get_items(recursive=True):
        paths = {asset: Path(asset.get_absolute_href()) for asset in item.assets.values()}
        paths = {asset: path for asset, path in paths.items() if path.is_relative_to(folder)}
        for asset, path in paths.items():
            assert path.exists() and not (path.suffix == ".zarr" and path.stem in unfinished), path
            if checksum := asset.extra_fields.get("file:checksum"):
                assert checksum == "1220" + hashlib.sha256(path.read_bytes()).hexdigest(), path
        items[item.id] = _names(path.relative_to(folder).as_posix() for path in paths.values())
    return items
