"""From scenes to composites, cubes and histograms."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyproj
import xarray as xr

from benchmarks.agreement import equal_share
from benchmarks.archives import YEAR, Archive
from benchmarks.suite import inputs
from benchmarks.suite.harness import Feature, Trial, Verdict, equal, peer, python, result
from benchmarks.suite.inputs import NEBRASKA, SUIHUA, Place, job_file, running

_PERIODS = [["04-01", "06-30"], ["07-01", "10-31"]]
_ODC = "odc-stac"


def _stack(name: str, title: str, archive: Archive, step: str, table: str, least: float) -> Trial:
    job = job_file(name, archive.job(str(archive.catalog), f"[{step}]\n{table}"))

    def check(ours: Path, theirs: Path) -> Verdict:
        return equal(equal_share(ours / f"output/{YEAR}/{step}.zarr", theirs / "out.zarr"), least)

    return Trial(title, *running(job), peer("reducers:write", job), check)


def composite(reducer: str, place: Place, scale: int) -> Trial:
    table = f"periods = {json.dumps(_PERIODS)}\nreducer = '{reducer}'"
    table += "\npercentile = 80" if reducer == "percentile" else ""
    # GDAL's warp is approximate, and takes a neighbouring pixel for some of the values.
    least = 0.9 if place.crs else 0.999
    archive = place.archive(scale)
    return _stack(f"{reducer}-{scale}", place.title(scale), archive, "composite", table, least)


def cube(scale: int) -> Trial:
    archive = inputs.modis(scale)
    archive = replace(archive, catalog=archive.catalog.with_name("09A1.json"))
    table = "start = '{}'\nend = '{}'\nstep = 8".format(*archive.span(0, archive.steps))
    title = f"26 steps of 7 MODIS bands, 30% cloudy, on {_pixels(archive)} px of their own grid"
    return _stack(f"cube-{scale}", title, archive, "cube", table, 0.999)


def open_cube(scale: int) -> Trial:
    archive = NEBRASKA.archive(scale)
    job = job_file(f"open-cube-{scale}", archive.job(str(archive.catalog), ""))
    call = (
        f"open_cube({str(archive.catalog)!r}, start='{YEAR}-04-01', end='{YEAR}-10-31', "
        f"bounds={archive.bounds}, crs='{archive.crs}').mean(['y', 'x']).values.tolist()"
    )

    def check(ours: Path, theirs: Path) -> Verdict:
        close = np.isclose(result(ours), result(theirs), rtol=0, atol=1e-4, equal_nan=True)
        return equal(close.mean(), 1, "means")

    title = f"The mean of each band and date of {NEBRASKA.title(scale)}"
    ours = python("from cropcube import open_cube", call)
    return Trial(title, None, ours, peer("reducers:means", job), check)


def histograms(scale: int) -> Trial:
    archive, count = inputs.modis(scale), 70 * scale
    crs = pyproj.CRS(archive.crs).to_wkt()
    zones = inputs.write_zones(archive.catalog.with_name("zones.json"), archive.bounds, crs, count)
    job = job_file(
        f"histograms-{scale}",
        f"years = [{YEAR}]\noutput = 'output'\n[area]\nboundary = '{zones}'\nzone_field = 'code'\n"
        f"[imagery]\ncatalog = '{archive.catalog}'\n[histograms]\n",
    )

    def check(ours: Path, theirs: Path) -> Verdict:
        own = xr.open_zarr(ours / "output/histograms.zarr").histogram[:, 0].to_numpy()
        return equal(np.mean(own == np.load(theirs / "out.npz")["counts"]), 0.999, "counts")

    title = f"{count} zones, 13 MODIS bands by 26 steps of {_pixels(archive)} px"
    theirs = peer("zonal_recipes:write", "tuned_loop", archive.catalog, zones, "out.npz", 26)
    return Trial(title, *running(job, f"{inputs.DASK}, pyogrio"), theirs, check)


def _pixels(archive: Archive) -> int:
    return round((archive.bounds[2] - archive.bounds[0]) / archive.resolution)


FEATURES = (
    Feature("median", f"{_ODC}, bottleneck", partial(composite, "median", SUIHUA)),
    Feature("percentile", f"{_ODC}, NumPy", partial(composite, "percentile", SUIHUA)),
    Feature("mean", f"{_ODC}, NumPy", partial(composite, "mean", NEBRASKA)),
    Feature("greenest", f"{_ODC}, NumPy", partial(composite, "greenest", NEBRASKA)),
    Feature("medoid", f"{_ODC}, NumPy", partial(composite, "medoid", NEBRASKA)),
    Feature("cube", _ODC, cube),
    Feature("open-cube", _ODC, open_cube),
    Feature("histograms", "rasterio, NumPy", histograms),
)
