"""The commands that train and apply a model on users' own files."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import cropcube
from cropcube.cli.options import CLASSES, Json, emit

app = Typer()

Periods = Annotated[
    str | None, Option(help="The dates of the raster's periods, as in 04-01/06-20,07-01/10-15.")
]
Year = Annotated[
    int | None, Option(help="The year of the imagery. Training ground is assessed in other years.")
]
Scale = Annotated[float | None, Option(help="Reflectance is value x scale + offset.")]
Offset = Annotated[float | None, Option(help="See --scale.")]


@app.command()
def train(
    image: Annotated[list[Path], Option(help="A raster or a folder of them. Repeat for more.")],
    labels: Annotated[list[Path], Option(help="The class raster, or folder, of each --image.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    classes: Annotated[str, Option(help=CLASSES)] = "cdl-corn-soy",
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
    emit(result, as_json, "models")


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
    emit(result, as_json, "models")
