"""The commands and their options."""

import gc
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import cropcube

app = typer.Typer(
    help="Crop maps from satellite archives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Job = Annotated[Path, Argument(help="The job file.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Refresh = Annotated[bool, Option("--refresh", help="Search the catalogs again.")]
Periods = Annotated[
    str | None, Option(help="The dates of the raster's periods, as in 04-01/06-20,07-01/10-15.")
]
Year = Annotated[
    int | None, Option(help="The year of the imagery. Training ground is assessed in other years.")
]
Scale = Annotated[float | None, Option(help="Reflectance is value x scale + offset.")]
Offset = Annotated[float | None, Option(help="See --scale.")]
_CLASSES = "cdl-corn-soy, cdl-corn-soy-rice, binary, or your own: corn=1,wheat=22+23+24,other="


def _print(result: Any, as_json: bool) -> None:
    if as_json:
        print(json.dumps(asdict(result), indent=1, default=str))
    else:
        from cropcube.cli.tables import show

        show(result)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cropcube {version('cropcube')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    # Importing a command's libraries makes a million objects and no garbage. Keeping the collector
    # away from them, now and at exit, saves a third of a second.
    if not {"-h", "--help"} & set(sys.argv):
        gc.disable()
        getattr(cropcube, str(context.invoked_subcommand))
        gc.freeze()
        gc.enable()


@app.command()
def demo(
    folder: Annotated[Path, Argument(help="Where to put it.")] = Path("runs/demo"),
    as_json: Json = False,
) -> None:
    """Run the main job on a simulated archive, with no network."""
    _print(cropcube.demo(folder), as_json)


@app.command()
def init(
    template: Annotated[str, Argument(help="county, corn-belt, heihe, heilongjiang or conus.")],
    path: Annotated[Path | None, Argument(help="The file to write; TEMPLATE.toml.")] = None,
    as_json: Json = False,
) -> None:
    """Write a commented job file for a real region."""
    _print(cropcube.init(template, path), as_json)


@app.command()
def plan(job: Job, refresh: Refresh = False, as_json: Json = False) -> None:
    """Show a job's scenes, tiles, bytes, memory and gaps, without reading pixels."""
    _print(cropcube.plan(job, refresh=refresh), as_json)


@app.command()
def run(
    job: Job,
    dask: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
    ray: Annotated[str | None, Option(help="A Ray cluster's address.")] = None,
    refresh: Refresh = False,
    as_json: Json = False,
) -> None:
    """Run or resume a job."""
    _print(cropcube.run(job, dask=dask, ray=ray, refresh=refresh), as_json)


@app.command()
def status(job: Job, as_json: Json = False) -> None:
    """Show what is done, failed and left."""
    _print(cropcube.status(job), as_json)


@app.command()
def train(
    image: Annotated[list[Path], Option(help="A raster or a folder of them. Repeat for more.")],
    labels: Annotated[list[Path], Option(help="The class raster, or folder, of each --image.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    classes: Annotated[str, Option(help=_CLASSES)] = "cdl-corn-soy",
    arch: Annotated[str, Option(help="compact or resunet.")] = "compact",
    steps: Annotated[int | None, Option(help="Training steps; each network has a default.")] = None,
    seed: int = 0,
    periods: Periods = None,
    year: Year = None,
    scale: Scale = None,
    offset: Offset = None,
    as_json: Json = False,
) -> None:
    """Train a model on your own rasters."""
    result = cropcube.train(
        image, labels, out, classes=classes, arch=arch, steps=steps, seed=seed,
        periods=periods, year=year, scale=scale, offset=offset,
    )  # fmt: skip
    _print(result, as_json)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A model folder.")],
    image: Annotated[Path, Argument(metavar="INPUT", help="The raster to classify.")],
    output: Annotated[Path, Argument(help="The class GeoTIFF to write.")],
    confidence: Annotated[Path | None, Option(help="Write the confidence here too.")] = None,
    periods: Periods = None,
    year: Year = None,
    scale: Scale = None,
    offset: Offset = None,
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    ray: Annotated[str | None, Option(help="Run on Ray: an address, or 'local'.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that is no map.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Classify your own raster."""
    result = cropcube.predict(
        model, image, output, confidence=confidence, periods=periods, year=year, scale=scale,
        offset=offset, precision=precision, ray=ray, overwrite=overwrite,
    )  # fmt: skip
    _print(result, as_json)


@app.command()
def assess(
    map: Annotated[Path, Argument(help="A class raster.")],
    reference: Annotated[Path, Option(help="A reference raster, or a folder of them.")],
    classes: Annotated[str | None, Option(help=f"The reference's codes: {_CLASSES}")] = None,
    as_json: Json = False,
) -> None:
    """Measure a map's accuracy, leaving out the pixels that its model was trained on."""
    _print(cropcube.assess(map, reference, classes=classes), as_json)
