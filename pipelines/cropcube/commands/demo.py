"""`cropcube demo`: the main job from end to end, on a simulated archive, with no network."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from cropcube.commands.run import run
from cropcube.errors import InputError, as_input_error
from cropcube.job.load import load_job
from cropcube.progress import track
from cropcube.report.pictures import class_picture, map_picture, png, true_colour
from cropcube.results.jobs import DemoResult
from cropcube.simulate import Region, simulate_landsat, write_labels
from cropcube.space.grid import shape_of
from cropcube.space.windows import Window
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube.store.files import replace_folder, scratch, write_bytes

_YEAR = 2021
_TRAIN = Region("illinois", -89.4, 40.4, 768, seed=1)
_MAP = Region("iowa", -95.2, 42.1, 768, field_size=650, season_shift=5, seed=2)
_JOB = f"""\
name = "demo"
description = "SIMULATED data: the imagery, fields and labels are invented, so these figures say nothing about real land."
years = [{_YEAR}]
output = "."

[sites.illinois]
crs = "EPSG:5070"
bounds = {list(_TRAIN.bounds("EPSG:5070"))}

[sites.iowa]
crs = "EPSG:5070"
bounds = {list(_MAP.bounds("EPSG:5070"))}

[imagery]
catalog = "simulated/items.json"
product = "landsat"

[labels]
source = "simulated/labels"
classes = "cdl-corn-soy"

[models.default]
sites = ["illinois"]
steps = 300

[map]
sites = ["iowa"]
"""  # noqa: E501


@as_input_error()
def demo(folder: str | Path = "runs/demo") -> DemoResult:
    """Simulate two regions, train on one, map the other and assess it."""
    folder = Path(folder).expanduser().absolute()
    job = folder / "demo.toml"
    if not job.exists():
        if folder.is_file() or (folder / "simulated").exists() or (folder / "demo.png").exists():
            raise InputError(f"{folder} holds files that the demo would replace; choose another")
        write_bytes(job, _JOB.encode())
    if not (folder / "simulated").exists():
        with scratch(job) as work, track("simulate a Landsat archive"):
            simulate_landsat(work / "simulated", [_TRAIN, _MAP], [_YEAR])
            for region in (_TRAIN, _MAP):
                write_labels(work / "simulated" / "labels" / f"{region.name}.tif", region, _YEAR)
            replace_folder(work / "simulated", folder / "simulated")
    result = run(job)
    write_bytes(folder / "demo.png", _picture(job, result.maps[0].path))
    values = {field.name: getattr(result, field.name) for field in fields(result)}
    return DemoResult(**values, picture=folder / "demo.png")


def _picture(job: Path, map: Path) -> bytes:
    """The mapped region three times: in true colour, as mapped, and as it really is."""
    site = plan_job(load_job(job), SceneList.find).mapped_sites[0]
    image, whole = site.image, Window.whole(shape_of(site.unit.area.grid))
    pixels = image.select([image.bands.index(band) for band in ("red", "green", "blue")]).read(
        whole
    )
    summer = np.ma.array(pixels.values, mask=pixels.values == pixels.nodata)[2:5].mean(axis=0)
    panels = [
        true_colour(summer.filled(np.nan) * pixels.scale[0] + pixels.offset[0]),
        map_picture(map),
    ]
    if site.labels:
        panels.append(class_picture(site.labels.read(whole), site.labels.scheme))
    return png(np.hstack([np.pad(panel, ((0, 0), (0, 12), (0, 0))) for panel in panels])[:, :-12])
