"""`cropcube demo`: the whole flow from end to end, on a simulated archive, with no network."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from cropcube.commands.run import run
from cropcube.errors import InputError, as_input_error
from cropcube.job.load import load_job
from cropcube.progress import say, track
from cropcube.report.pictures import class_picture, map_picture, png, true_colour
from cropcube.results.jobs import DemoResult
from cropcube.simulate.demo import JOB, label_sample, simulate_demo
from cropcube.space.masks import mask_of
from cropcube.space.windows import Window
from cropcube.steps.assessing import SAMPLE
from cropcube.steps.planning import plan_job
from cropcube.steps.scenes import SceneList
from cropcube.store.inputs import check_folders
from cropcube_catalog.paths import fetched, replace_folder, scratch, write_bytes


@as_input_error()
def demo(folder: str | Path = "runs/demo") -> DemoResult:
    """Train on a simulated US site, map a simulated Heihe, estimate areas and forecast yields."""
    folder = Path(folder).expanduser().absolute()
    check_folders(folder)
    job, inputs = folder / "demo.toml", folder / "simulated"
    if not job.exists():
        if folder.is_file() or inputs.exists() or (folder / "demo.png").exists():
            raise InputError(f"{folder} holds files that the demo would replace; choose another")
        write_bytes(job, JOB.encode())
    if not inputs.exists():
        with scratch(job) as work, track("simulate Landsat and MODIS archives"):
            simulate_demo(work / "simulated")
            replace_folder(work / "simulated", inputs)
    result = run(job)
    mapped = fetched(result.maps[0].path)
    sheet = mapped.with_name(SAMPLE)
    if sheet.exists() and label_sample(sheet, inputs):
        say("labelled the sample from the simulated truth; running again for the intervals")
        result = replace(run(job), steps=result.steps)
    write_bytes(folder / "demo.png", _picture(job, mapped))
    values = {field.name: getattr(result, field.name) for field in fields(result)}
    return DemoResult(**values, picture=folder / "demo.png")


def _picture(job: Path, mapped: Path) -> bytes:
    """The mapped region three times: in true colour, as mapped, and as it really is."""
    site = plan_job(load_job(job), SceneList.find).mapped_sites[0]
    image, boundary = site.image, site.unit.area.boundary
    left, top, right, bottom = map(round, boundary.bounds)
    window = Window(top, left, bottom, right)
    pixels = image.select([image.bands.index(band) for band in ("red", "green", "blue")]).read(
        window
    )
    summer = np.ma.array(pixels.values, mask=pixels.values == pixels.nodata)[3:5].mean(axis=0)
    panels = [
        true_colour(summer.filled(np.nan) * pixels.scale[0] + pixels.offset[0]),
        map_picture(mapped)[window.slices],
    ]
    if site.labels:
        panels.append(class_picture(site.labels.read(window), site.labels.scheme))
    inside = mask_of(boundary, window)[..., None]
    return png(
        np.hstack([np.pad(each * inside, ((0, 0), (0, 12), (0, 0))) for each in panels])[:, :-12]
    )
