"""`cropcube train`: a model from users' own rasters, field data or samples."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cropcube.commands.label_codes import scheme_for
from cropcube.commands.options import Paths, Periods, class_scheme, dated, path_list
from cropcube.errors import InputError, as_input_error
from cropcube.learning.probing import check_scale, observed, probe
from cropcube.learning.sources import sources_of
from cropcube.learning.training import RasterTraining, Training
from cropcube.reading.datasets import rasters_in
from cropcube.reading.field_options import FieldOptions, is_field_data
from cropcube.reading.images import RasterImage
from cropcube.reading.labels import Labels
from cropcube.results.models import TrainResult
from cropcube.space.area import Area
from cropcube.store.files import scratch
from cropcube_models.inputs import match_inputs
from cropcube_models.spec import Normalisation, read_spec
from cropcube_models.training.settings import TrainSettings

# Words by which an image's file name commonly differs from its labels'.
_ROLE = re.compile(r"(^|[_. -])(sr|image|img|merged|cdl|labels?|masks?)(?=$|[_. -])")


@as_input_error()
def train(
    images: Paths = (),
    labels: Paths = (),
    out: str | Path | None = None,
    *,
    samples: Paths = (),
    base: str | Path | None = None,
    classes: str | Mapping[str, Sequence[int]] | None = None,
    arch: str | None = None,
    preset: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    augment: bool | None = None,
    periods: Periods | None = None,
    year: int | None = None,
    scale: float | None = None,
    offset: float | None = None,
    label: str | None = None,
    datum: str | None = None,
    crs: str | None = None,
    encoding: str = "utf-8",
) -> TrainResult:
    """Train on each image with its labels, or on tables of `samples`; or fine-tune `base` on them.

    Labels are class rasters or field data, and two folders pair up by file name. `periods` dates
    the imagery's periods and `year` its season. Reflectance is value * `scale` + `offset`, where
    the files' own tags do not say. The last four options are for field data. Raises InputError.
    """
    if out is None or bool(samples) == bool(images or labels):
        raise InputError("give --out, and either --image with --labels or --samples")
    settings = TrainSettings(arch, steps, seed, preset=preset, augment=augment)
    folder, start = path_list(out)[0], path_list(base)[0] if base else None
    earlier = read_spec(start) if start else None
    scheme = class_scheme(classes) if classes else earlier and earlier.classes
    fields = FieldOptions(label, datum, crs, None, encoding)
    stored: dict[str, Any] = {"periods": dated(periods), "scale": scale, "offset": offset}
    training: Training
    with scratch(folder) as work:
        if samples:
            from cropcube.commands.train_samples import sample_training
            from cropcube.reading.samples import read_samples

            tables = [
                read_samples(path, encoding=encoding, **stored) for path in path_list(samples)
            ]
            training = sample_training(tables, folder, scheme, settings, start, fields, year)
        else:
            pairs = list(_pairs(path_list(images), path_list(labels)))
            rasters = [
                path for path in dict.fromkeys(p for _, p in pairs) if not is_field_data(path)
            ]
            scheme = scheme or class_scheme("cdl-corn-soy")
            scheme = scheme_for(rasters, scheme) if rasters else scheme
            inputs, opened, sources = earlier and earlier.inputs, [], []
            for number, (image_path, label_path) in enumerate(pairs):
                image = RasterImage.open(
                    str(image_path), model=earlier and earlier.inputs, **stored
                )
                with as_input_error(
                    f"{image_path} differs from the {'model' if earlier else 'first image'}. "
                ):
                    image = image.select(match_inputs(inputs, image.inputs)) if inputs else image
                inputs = inputs or image.inputs
                found = Labels.from_files([str(label_path)], image.grid, scheme, None, fields, year)
                if not found.files:
                    raise InputError(
                        f"the labels {label_path} do not overlap the image {image_path}"
                    )
                opened.append(image.retiled(work / f"{number}.tif"))
                sources += sources_of(
                    opened[-1], found, Area.of_grid(image.grid), year, image.identity
                )
            _check_scales(opened, earlier and earlier.normalisation)
            training = RasterTraining(folder, settings, start, sources)
        spec = read_spec(folder) if training.is_done() else training.run()
    return TrainResult(
        folder,
        spec.arch,
        spec.parameters,
        spec.inputs.bands,
        len(spec.inputs.periods),
        spec.classes.names,
        spec.training["pixels"],
        spec.training["validation"],
    )


def _check_scales(images: Sequence[RasterImage], learnt: Normalisation | None) -> None:
    """Images that were saved in different ways must be on one scale, and on the model's."""
    kinds = {image.scaling: image for image in images}
    for image in kinds.values() if learnt or len(kinds) > 1 else ():
        found = probe(image)
        if learnt:
            with as_input_error(f"the images are not all on one scale: in {image.files[0]}, "):
                check_scale(found, learnt, guessed=False)
        elif len(observed(found)):
            learnt = Normalisation.of(found)


def _pairs(images: list[Path], labels: list[Path]) -> Iterator[tuple[Path, Path]]:
    if len(labels) == 1:
        labels = labels * len(images)
    if not images or len(images) != len(labels):
        raise InputError(
            f"there are {len(images)} images and {len(labels)} labels; give labels for each image, "
            "or one raster that covers them all"
        )
    partners = {folder: _by_name(folder) for folder in set(labels) if folder.is_dir()}
    for image, label in zip(images, labels, strict=True):
        for file in rasters_in(image) if image.is_dir() else [image]:
            if label not in partners:
                if file != label or not image.is_dir():
                    yield file, label
            elif image != label or not re.search(r"cdl|label|mask", file.stem.lower()):
                yield file, _partner(file, label, partners[label])


def _names(path: Path) -> tuple[tuple[str, str], ...]:
    """What a file may be paired by, the closest match first."""
    stem = path.stem.lower()
    return ("stem", stem), ("bare", _ROLE.sub("", stem).strip("_. -"))


def _by_name(folder: Path) -> dict[tuple[str, str], list[Path]]:
    files: dict[tuple[str, str], list[Path]] = {}
    for path in rasters_in(folder):
        for name in _names(path):
            files.setdefault(name, []).append(path)
    return files


def _partner(image: Path, folder: Path, files: Mapping[tuple[str, str], list[Path]]) -> Path:
    for name in _names(image):
        matches = [path for path in files.get(name, ()) if path != image]
        if len(matches) == 1:
            return matches[0]
    raise InputError(f"no single file in {folder} pairs with {image.name}; give them the same name")
