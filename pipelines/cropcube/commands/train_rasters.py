"""A user's images and labels, as sources to train on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cropcube.commands.label_codes import scheme_for
from cropcube.errors import InputError, as_input_error
from cropcube.learning.probing import check_depth, check_scale, observed, probe
from cropcube.learning.sources import Source, sources_of
from cropcube.reading.field_options import FieldOptions, is_field_data
from cropcube.reading.images import RasterImage
from cropcube.reading.labels import Labels
from cropcube.space.area import Area
from cropcube_models.classes import ClassScheme
from cropcube_models.inputs import match_inputs
from cropcube_models.spec import ModelSpec, Normalisation


def raster_sources(
    pairs: Sequence[tuple[Path, Path]],
    scheme: ClassScheme,
    base: ModelSpec | None,
    stored: dict[str, Any],
    fields: FieldOptions,
    year: int | None,
) -> list[Source]:
    """`stored` has the keywords of `RasterImage.open`. Pass the result to `prepared`."""
    rasters = [path for path in dict.fromkeys(p for _, p in pairs) if not is_field_data(path)]
    scheme = scheme_for(rasters, scheme) if rasters else scheme
    inputs = learnt = base.inputs if base else None
    sources = []
    for image_path, label_path in pairs:
        image = RasterImage.open(str(image_path), model=learnt, **stored)
        other = "model" if base else f"first image, {pairs[0][0].name}"
        with as_input_error(f"{image_path} differs from the {other}. "):
            image = image.select(match_inputs(inputs, image.inputs)) if inputs else image
        inputs = inputs or image.inputs
        found = Labels.from_files([str(label_path)], image.grid, scheme, None, fields, year)
        if not found.files:
            raise InputError(f"the labels {label_path} do not overlap the image {image_path}")
        sources += sources_of(image, found, Area.of_grid(image.grid), year, image.identity)
    return sources


def prepared(sources: Sequence[Source], base: ModelSpec | None, work: Path) -> list[Source]:
    """With slow images copied into `work` as tiles. Raises InputError if their scales differ."""
    images = {id(s.image): s.image for s in sources if isinstance(s.image, RasterImage)}
    tiled = {key: image.retiled(work / f"{n}.tif") for n, (key, image) in enumerate(images.items())}
    check_scales(list(tiled.values()), base)
    return [replace(source, image=tiled[id(source.image)]) for source in sources]


def check_scales(images: Sequence[RasterImage], base: ModelSpec | None) -> None:
    """Images that were saved in different ways must be on one scale, and on the model's."""
    kinds = {image.scaling: image for image in sorted(images, key=lambda i: not i.is_photo)}
    has_photo = any(image.is_photo for image in images)  # whose scale is certain, so they lead
    learnt, scales = (base.normalisation, base.training.get("scales", ())) if base else (None, ())
    for image in kinds.values() if learnt or len(kinds) > 1 else ():
        found = probe(image)
        if learnt:
            with as_input_error(f"the images are not all on one scale: in {image.files[0]}, "):
                check_scale(found, learnt, guessed=has_photo and image.guessed)
                check_depth(image, scales)
        elif len(observed(found)):
            learnt, scales = Normalisation.of(found), image.scale
