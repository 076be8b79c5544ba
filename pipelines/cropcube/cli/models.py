"""The commands that train and apply a model on users' own files."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import cropcube
from cropcube.cli.options import CLASSES, Encoding, Json, emit
from cropcube_models.networks import ARCHITECTURES

app = Typer()

Periods = Annotated[
    str | None, Option(help="The dates of the imagery's periods, as in 04-01/06-20,07-01/10-15.")
]
Year = Annotated[
    int | None, Option(help="The year of the imagery. Training ground is assessed in other years.")
]
Scale = Annotated[float | None, Option(help="Reflectance is value x scale + offset.")]
Offset = Annotated[float | None, Option(help="See --scale.")]


@app.command()
def train(
    out: Annotated[Path, Option(help="The model folder to write.")],
    image: Annotated[
        list[Path] | None, Option(help="A raster or a folder. Repeat for more.")
    ] = None,
    labels: Annotated[
        list[Path] | None, Option(help="For each --image: a class raster, a folder, or field data.")
    ] = None,
    samples: Annotated[
        list[Path] | None,
        Option(help="A table with label and blue_1 ... swir2_N. Repeat for more."),
    ] = None,
    base: Annotated[Path | None, Option("--base", "--from", help="A model to fine-tune.")] = None,
    classes: Annotated[str | None, Option(help=CLASSES)] = None,
    arch: Annotated[str | None, Option(help=f"One of {', '.join(ARCHITECTURES)}.")] = None,
    preset: Annotated[str | None, Option(help="'paper' is the U-Net paper's recipe.")] = None,
    steps: Annotated[int | None, Option(help="Training steps; each network has a default.")] = None,
    seed: int = 0,
    augment: Annotated[bool | None, Option(help="Vary the season, soil, haze and gain.")] = None,
    periods: Periods = None,
    year: Year = None,
    scale: Scale = None,
    offset: Offset = None,
    label: Annotated[str | None, Option(help="The column of crop names.")] = None,
    datum: Annotated[
        str | None, Option(help="Of coordinates: wgs84, cgcs2000, gcj02, bd09.")
    ] = None,
    crs: Annotated[str | None, Option(help="Of coordinates that are not degrees.")] = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Train or fine-tune a model on your own rasters, field data or samples."""
    result = cropcube.train(
        image or (), labels or (), out, samples=samples or (), base=base, classes=classes,
        arch=arch, preset=preset, steps=steps, seed=seed, augment=augment, periods=periods,
        year=year, scale=scale, offset=offset, label=label, datum=datum, crs=crs, encoding=encoding,
    )  # fmt: skip
    emit(result, as_json, "models")


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A model folder.")],
    image: Annotated[Path, Argument(metavar="INPUT", help="A raster, or a table of samples.")],
    output: Annotated[Path, Argument(help="The class GeoTIFF, or the table, to write.")],
    confidence: Annotated[Path | None, Option(help="Write the confidence here too.")] = None,
    periods: Periods = None,
    year: Year = None,
    scale: Scale = None,
    offset: Offset = None,
    align: Annotated[
        Literal["off", "shift", "stretch"], Option(help="Move the season to the model's.")
    ] = "off",
    encoding: Encoding = "utf-8",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    ray: Annotated[str | None, Option(help="Run on Ray: an address, or 'local'.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that is no prediction.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Classify your own raster, or the rows of a table."""
    result = cropcube.predict(
        model, image, output, confidence=confidence, periods=periods, year=year, scale=scale,
        offset=offset, align=align, encoding=encoding, precision=precision, ray=ray,
        overwrite=overwrite,
    )  # fmt: skip
    emit(result, as_json, "models")
