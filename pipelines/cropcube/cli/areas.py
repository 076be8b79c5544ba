"""The commands that measure a map."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

import cropcube
from cropcube.cli.imports import import_alone
from cropcube.cli.options import CLASSES, Encoding, Json, emit

app = Typer()

Map = Annotated[str, Argument(help="A class raster, on a disk or in a bucket.")]
Codes = Annotated[str | None, Option(help=f"The codes of a raster from elsewhere: {CLASSES}")]
Zones = Annotated[
    str | None, Option(help="A file of polygons. By default, those of the job that made the map.")
]
ZoneField = Annotated[str | None, Option(help="The field that names each zone.")]
Where = Annotated[str | None, Option(help="Keep only some zones, as in \"STATE = '17'\".")]
Unit = Annotated[str, Option(help="ha, acre or mu.")]
Out = Annotated[str | None, Option(help="A .csv or .xlsx table to write.")]
Year = Annotated[int | None, Option(help="The map's year, if the reference holds several.")]
Label = Annotated[str | None, Option(help="The column of crops, if its name is unusual.")]
Datum = Annotated[str | None, Option(help="Of points in China: wgs84, cgcs2000, gcj02 or bd09.")]
Crs = Annotated[str | None, Option(help="Of points that are not in degrees, such as EPSG:32652.")]
Layer = Annotated[str | None, Option(help="The reference's layer or sheet.")]
Design = Annotated[
    str | None,
    Option(
        help="The sample's design file, if it is not beside the sheet or the map. For a "
        "probability sample from elsewhere: random, or stratified (by this map's classes)."
    ),
]


@app.command()
def assess(
    map: Map,
    reference: Annotated[
        str, Option(help="A raster or a folder of them, field data, or a labelled sample.")
    ],
    classes: Annotated[str | None, Option(help=f"The reference's codes: {CLASSES}")] = None,
    zones: Zones = None,
    zone_field: ZoneField = None,
    where: Where = None,
    unit: Unit = "ha",
    out: Out = None,
    year: Year = None,
    label: Label = None,
    datum: Datum = None,
    crs: Crs = None,
    layer: Layer = None,
    design: Design = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Measure a map's accuracy, leaving out the ground that its model was trained on."""
    _run("assess", **locals())


@app.command()
def area(
    map: Map,
    reference: Annotated[
        str | None, Option(help="A labelled sample, for estimates with 95% intervals.")
    ] = None,
    classes: Codes = None,
    zones: Zones = None,
    zone_field: ZoneField = None,
    where: Where = None,
    unit: Unit = "ha",
    out: Out = None,
    year: Year = None,
    label: Label = None,
    datum: Datum = None,
    crs: Crs = None,
    layer: Layer = None,
    design: Design = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Give the area of each class, by zone."""
    _run("area", **locals())


@app.command()
def sample(
    map: Map,
    out: Annotated[str, Option(help="The .xlsx or .csv sheet for the labeller.")],
    precision: Annotated[
        float | None, Option(help="The wanted 95% margin as a share of each crop's area: 0.1.")
    ] = None,
    size: Annotated[int | None, Option(help="The number of points, in place of that.")] = None,
    accuracy: Annotated[float, Option(help="The map's accuracy to plan for.")] = 0.8,
    per_zone: Annotated[
        bool, Option("--per-zone", help="Meet the precision or size in every zone.")
    ] = False,
    seed: Annotated[int, Option(min=0)] = 0,
    classes: Codes = None,
    zones: Zones = None,
    zone_field: ZoneField = None,
    where: Where = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Draw a stratified random sample of a map, for blind labelling."""
    _run("sample", **locals())


@app.command()
def rotation(
    maps: Annotated[list[str], Argument(help="Two or more class rasters, earliest first.")],
    classes: Codes = None,
    zones: Zones = None,
    zone_field: ZoneField = None,
    where: Where = None,
    unit: Unit = "ha",
    out: Out = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Give the area that went from each class to each class, by zone."""
    _run("rotation", **locals())


def _run(name: str, as_json: bool, **options: Any) -> None:
    """Each command's options are the arguments of its function."""
    if options["zones"]:
        import_alone("pyogrio")
    emit(getattr(cropcube, name)(**options), as_json, "areas")
