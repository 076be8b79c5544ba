"""The commands that train and apply a model on users' own files."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import cropcube
from cropcube.cli.imports import import_alone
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
Steps = Annotated[int | None, Option(help="Training steps; each network has a default.")]
Label = Annotated[str | None, Option(help="The column of crop names; 'none' for outlines.")]
Offset = Annotated[float | None, Option(help="See --scale.")]


@app.command()
def train(
    out: Annotated[Path, Option(help="The model folder to write.")],
    image: Annotated[
        list[Path] | None, Option(help="A raster or a folder. Repeat for more.")
    ] = None,
    labels: Annotated[
        list[Path] | None, Option(help="For each --image: a mask, a folder, or a vector file.")
    ] = None,
    samples: Annotated[
        list[Path] | None,
        Option(help="A table with label and blue_1 ... swir2_N. Repeat for more."),
    ] = None,
    base: Annotated[Path | None, Option("--base", "--from", help="A model to fine-tune.")] = None,
    classes: Annotated[str | None, Option(help=CLASSES)] = None,
    arch: Annotated[str | None, Option(help=f"One of {', '.join(ARCHITECTURES)}.")] = None,
    preset: Annotated[str | None, Option(help="'paper' is the U-Net paper's recipe.")] = None,
    weights: Annotated[
        str | None,
        Option(help="Of an ImageNet encoder: a .safetensors file, a Hugging Face name, or none."),
    ] = None,
    steps: Steps = None,
    seed: int = 0,
    augment: Annotated[bool | None, Option(help="Vary the season, soil, haze and gain.")] = None,
    periods: Periods = None,
    year: Year = None,
    scale: Scale = None,
    offset: Offset = None,
    label: Label = None,
    datum: Annotated[
        str | None, Option(help="Of coordinates: wgs84, cgcs2000, gcj02, bd09.")
    ] = None,
    crs: Annotated[str | None, Option(help="Of coordinates that are not degrees.")] = None,
    encoding: Encoding = "utf-8",
    exact_places: Annotated[
        bool,
        Option("--exact-places", help="Let the model and its maps hold field data's coordinates."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Train or fine-tune a model on your own rasters, field data or samples."""
    result = cropcube.train(
        image or (), labels or (), out, samples=samples or (), base=base, classes=classes,
        arch=arch, preset=preset, weights=weights, steps=steps, seed=seed, augment=augment,
        periods=periods, year=year, scale=scale, offset=offset, label=label, datum=datum, crs=crs,
        encoding=encoding, exact_places=exact_places,
    )  # fmt: skip
    emit(result, as_json, "models")


@app.command()
def predict(
    model: Annotated[str, Argument(help="A model folder, on a disk or in a bucket.")],
    image: Annotated[Path, Argument(metavar="INPUT", help="A raster, a folder, or a table.")],
    output: Annotated[Path, Argument(help="The class GeoTIFF, folder or table to write.")],
    confidence: Annotated[Path | None, Option(help="Write the confidence here too.")] = None,
    mask: Annotated[
        Path | None, Option(help="A cropland map or polygons; outside them the map is 'other'.")
    ] = None,
    mask_keep: Annotated[
        list[str] | None, Option(help="A class or code of --mask that is inside. Repeat for more.")
    ] = None,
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
        overwrite=overwrite, mask=mask, mask_keep=mask_keep or (),
    )  # fmt: skip
    emit(result, as_json, "models")


@app.command()
def polygons(
    map: Annotated[str, Argument(help="A class raster, on a disk or in a bucket.")],
    out: Annotated[str, Argument(help="The GeoPackage (.gpkg) or GeoParquet (.parquet).")],
    only: Annotated[
        list[str] | None, Option(help="A class to outline; by default all but 'other'.")
    ] = None,
    min_hectares: Annotated[float, Option(help="Leave out smaller polygons.")] = 0,
    simplify: Annotated[float, Option(help="How far an outline may move, in pixels.")] = 0,
    classes: Annotated[str | None, Option(help=f"Of another program's map: {CLASSES}")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file.")] = False,
    as_json: Json = False,
) -> None:
    """Outline a map's fields as polygons with hectares."""
    import_alone("pyogrio")
    result = cropcube.polygons(
        map, out, only=only or (), min_hectares=min_hectares, simplify=simplify, classes=classes,
        overwrite=overwrite,
    )  # fmt: skip
    emit(result, as_json, "models")


@app.command()
def compare(
    image: Annotated[list[Path], Option(help="A raster or a folder. Repeat for more.")],
    labels: Annotated[list[Path], Option(help="For each --image, as in train.")],
    out: Annotated[Path, Option(help="A folder for the models.")],
    test_image: Annotated[
        list[Path] | None, Option(help="Score on these, in place of held-out blocks.")
    ] = None,
    test_labels: Annotated[list[Path] | None, Option(help="For each --test-image.")] = None,
    classes: Annotated[str, Option(help=CLASSES)] = "binary",
    arch: Annotated[
        list[str] | None, Option(help="A network to compare; by default all five. Repeat for more.")
    ] = None,
    steps: Steps = None,
    seed: int = 0,
    pretrained: Annotated[bool, Option(help="Start from ImageNet weights.")] = True,
    label: Label = None,
    as_json: Json = False,
) -> None:
    """Compare the cropland network with U-Net, PSPNet and DeepLab v3+."""
    result = cropcube.compare(
        image, labels, out, test_images=test_image or (), test_labels=test_labels or (),
        classes=classes, arch=arch or (), steps=steps, seed=seed, pretrained=pretrained,
        label=label,
    )  # fmt: skip
    emit(result, as_json, "models")
