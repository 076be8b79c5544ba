"""The commands that measure a map."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import cropcube
from cropcube.cli.options import CLASSES, Json, emit

app = Typer()


@app.command()
def assess(
    map: Annotated[Path, Argument(help="A class raster.")],
    reference: Annotated[Path, Option(help="A reference raster, or a folder of them.")],
    classes: Annotated[str | None, Option(help=f"The reference's codes: {CLASSES}")] = None,
    as_json: Json = False,
) -> None:
    """Measure a map's accuracy, leaving out the pixels that its model was trained on."""
    emit(cropcube.assess(map, reference, classes=classes), as_json, "areas")
