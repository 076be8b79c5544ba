"""The commands that take a job file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import cropcube
from cropcube.cli.options import Json, emit

app = Typer()

_TEMPLATES = "county, corn-belt, paper, heihe, heilongjiang, conus, ningxia-yield or us-soy-yield."

Job = Annotated[Path, Argument(help="The job file.")]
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
def plan(job: Job, refresh: Refresh = False, as_json: Json = False) -> None:
    """Show a job's scenes, tiles, bytes, memory and gaps, without reading pixels."""
    emit(cropcube.plan(job, refresh=refresh), as_json, "jobs")


@app.command()
def run(
    job: Job,
    dask: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
    ray: Annotated[str | None, Option(help="A Ray cluster's address.")] = None,
    refresh: Refresh = False,
    as_json: Json = False,
) -> None:
    """Run or resume a job."""
    emit(cropcube.run(job, dask=dask, ray=ray, refresh=refresh), as_json, "jobs")


@app.command()
def status(job: Job, as_json: Json = False) -> None:
    """Show what is done, failed and left."""
    emit(cropcube.status(job), as_json, "jobs")
