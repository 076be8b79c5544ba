"""The commands that take a job file."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import cropcube
from cropcube.cli.options import Json, emit

app = Typer()

_TEMPLATES = "county, corn-belt, paper, heihe, heilongjiang, conus, ningxia-yield or us-soy-yield."

_STEPS = "cube, composite, train, map, assess, experiment, histograms or publish"

Job = Annotated[str, Argument(help="The job file, on a disk or in a bucket.")]
Years = Annotated[str, Option(help="In place of the file's years: 2024, 2019,2021 or 2019-2022.")]
Output = Annotated[str | None, Option(help="In place of the file's output: a folder or a bucket.")]
Refresh = Annotated[bool, Option("--refresh", help="Search the catalogs again.")]


@app.command()
def demo(
    folder: Annotated[Path, Argument(help="Where to put it.")] = Path("runs/demo"),
    as_json: Json = False,
) -> None:
    """Run the main job on a simulated archive, with no network."""
    emit(cropcube.demo(folder), as_json, "jobs")


@app.command()
def init(
    template: Annotated[str, Argument(help=_TEMPLATES)],
    path: Annotated[Path | None, Argument(help="The file to write; TEMPLATE.toml.")] = None,
    as_json: Json = False,
) -> None:
    """Write a commented job file for a real region."""
    emit(cropcube.init(template, path), as_json, "jobs")


@app.command()
def plan(
    job: Job,
    refresh: Refresh = False,
    years: Years = "",
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Show a job's scenes, tiles, bytes, memory and gaps, without reading pixels."""
    emit(cropcube.plan(job, refresh=refresh, years=years, output=output), as_json, "jobs")


@app.command()
def run(
    job: Job,
    dask: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
    ray: Annotated[str | None, Option(help="A Ray cluster's address.")] = None,
    refresh: Refresh = False,
    years: Years = "",
    output: Output = None,
    step: Annotated[list[str] | None, Option(help=f"Only this, or these: {_STEPS}.")] = None,
    log: Annotated[
        Literal["auto", "text", "json"], Option(help="With auto, JSON where there is no terminal.")
    ] = "auto",
    as_json: Json = False,
) -> None:
    """Run or resume a job."""
    if log == "json" or (log == "auto" and not sys.stderr.isatty()):
        from cropcube.progress import log_as_json

        log_as_json()
    result = cropcube.run(
        job, dask=dask, ray=ray, refresh=refresh, years=years, output=output, steps=step or ()
    )
    emit(result, as_json, "jobs")


@app.command()
def status(job: Job, years: Years = "", output: Output = None, as_json: Json = False) -> None:
    """Show what is done, failed and left."""
    emit(cropcube.status(job, years=years, output=output), as_json, "jobs")
