"""`cropcube spectra`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from cropcube import spectra
from cropcube.cli.options import Encoding, Json, emit

app = Typer(help="Classify spectra and find their telling bands.", no_args_is_help=True)

_SPECTRA = "A table, a spectrometer's file, or a folder of them."
_PREPROCESSINGS = "none, savgol, deriv2, snv, log"
_METHODS = "plsda, softmax, cnn, lda, mlp"

Table = Annotated[Path, Argument(help=_SPECTRA)]
Input = Annotated[Path, Argument(metavar="INPUT", help=_SPECTRA)]
Output = Annotated[Path, Argument(help="The table to write: .csv, .tsv, .xlsx or .parquet.")]
Label = Annotated[
    str | None, Option(help="The column of classes. In a folder, the default is its subfolders.")
]
Group = Annotated[
    str | None,
    Option(help="A column whose values are never split, or none. Default: plant or sample."),
]
Average = Annotated[
    str | None,
    Option(help="Average readings: by a column such as sample, or in runs of this number."),
]
Drop = Annotated[str, Option(help="Ranges to leave out, in nm: water, none, or water,350-400.")]
Units = Annotated[str, Option(help="auto, fraction, percent, per-10000 or counts.")]
Prefix = Annotated[str | None, Option(help="How band columns start, if there are two sets.")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook.")]
Searches = Annotated[int, Option(min=0, help="Try so many random CNNs beside the published one.")]
Seed = Annotated[int, Option(min=0, max=2**31)]
Preprocessings = Annotated[str, Option(help=f"Some of {_PREPROCESSINGS}, with commas.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a file that is no earlier result.")]


@app.command()
def train(
    table: Table,
    out: Annotated[Path, Option(help="The model folder to write.")],
    label: Label = None,
    method: Annotated[str, Option(help=f"auto, {_METHODS}.")] = "auto",
    preprocess: Annotated[str, Option(help=f"auto, {_PREPROCESSINGS}.")] = "auto",
    search: Searches = 0,
    group: Group = None,
    average: Average = None,
    drop: Drop = "water",
    seed: Seed = 0,
    units: Units = "auto",
    prefix: Prefix = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Train the classifier that does best in cross-validation."""
    result = spectra.train(
        table, label, out=out, method=method, preprocess=preprocess, search=search, group=group,
        average=average, drop=drop, seed=seed, units=units, prefix=prefix, sheet=sheet,
        encoding=encoding,
    )  # fmt: skip
    emit(result, as_json, "spectra")


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A model folder.")],
    source: Input,
    output: Output,
    average: Average = None,
    units: Units = "auto",
    prefix: Prefix = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Classify spectra."""
    result = spectra.predict(
        model, source, output, average=average, units=units, prefix=prefix, sheet=sheet,
        encoding=encoding, overwrite=overwrite,
    )  # fmt: skip
    emit(result, as_json, "spectra")


@app.command()
def bands(
    table: Table,
    label: Label = None,
    preprocess: Preprocessings = "none,savgol,deriv2,snv",
    out: Annotated[Path | None, Option(help="Write the bands to this table.")] = None,
    plot: Annotated[Path | None, Option(help="Draw them in this .png, .svg or .pdf.")] = None,
    sensors: Annotated[bool, Option(help="Compare with Landsat, Sentinel-2 and MODIS.")] = True,
    published: Annotated[
        bool, Option("--published", help="As in the paper: the ten best, stable or not.")
    ] = False,
    subsamples: Annotated[int, Option(help="Halves of the spectra to refit on.")] = 50,
    permutations: Annotated[int, Option(help="Shuffles of the labels, for the threshold.")] = 49,
    group: Group = None,
    average: Average = None,
    drop: Drop = "water",
    seed: Seed = 0,
    units: Units = "auto",
    prefix: Prefix = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find the bands that tell the classes apart, and the sensors that have them."""
    result = spectra.bands(
        table, label, preprocess=preprocess, out=out, plot=plot, sensors=sensors,
        published=published, subsamples=subsamples, permutations=permutations, group=group,
        average=average, drop=drop, seed=seed, units=units, prefix=prefix, sheet=sheet,
        encoding=encoding, overwrite=overwrite,
    )  # fmt: skip
    emit(result, as_json, "spectra")


@app.command()
def compare(
    table: Table,
    label: Label = None,
    methods: Annotated[
        str, Option(help="With commas; auto is what train chooses.")
    ] = f"{_METHODS}, auto",
    preprocess: Preprocessings = _PREPROCESSINGS,
    splits: Annotated[int, Option(help="The number of 70:30 splits to average.")] = 1,
    search: Searches = 0,
    group: Group = None,
    average: Average = None,
    drop: Drop = "water",
    seed: Seed = 0,
    units: Units = "auto",
    prefix: Prefix = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Test each method with each preprocessing on held-out spectra."""
    result = spectra.compare(
        table, label, methods=methods, preprocess=preprocess, splits=splits,
        search=search, group=group, average=average, drop=drop, seed=seed, units=units,
        prefix=prefix, sheet=sheet, encoding=encoding,
    )  # fmt: skip
    emit(result, as_json, "spectra")


@app.command()
def convert(
    source: Input,
    output: Output,
    average: Average = None,
    label: Annotated[str | None, Option(help="Never average across this column.")] = None,
    units: Units = "auto",
    prefix: Prefix = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Gather spectra in one table, to look at or to add labels to."""
    result = spectra.convert(
        source, output, average=average, label=label, units=units, prefix=prefix, sheet=sheet,
        encoding=encoding, overwrite=overwrite,
    )  # fmt: skip
    emit(result, as_json, "spectra")
