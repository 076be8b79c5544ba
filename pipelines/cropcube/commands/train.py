"""`cropcube train`: a model from users' own rasters."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from cropcube.commands.label_codes import scheme_for
from cropcube.commands.options import Paths, Periods, class_scheme, dated, path_list
from cropcube.errors import InputError, as_input_error
from cropcube.reading.datasets import rasters_in
from cropcube.reading.images import Image, RasterImage
from cropcube.reading.labels import Labels
from cropcube.results.models import TrainResult
from cropcube.space.area import Area
from cropcube.space.grid import shape_of
from cropcube.space.windows import Window
from cropcube.steps.scaling import check_scale, probe
from cropcube.steps.training import Source, Training, sources_of
from cropcube.store.files import scratch
from cropcube_models.spec import Normalisation, match_inputs, read_spec
from cropcube_models.training.settings import TrainSettings

# Words by which an image's file name commonly differs from its labels'.
_ROLE = re.compile(r"(^|[_. -])(sr|image|img|merged|cdl|labels?|masks?)(?=$|[_. -])")


@as_input_error()
def train(
    images: Paths,
    labels: Paths,
    out: str | Path,
    *,
    classes: str | Mapping[str, Sequence[int]] = "cdl-corn-soy",
    arch: str = "compact",
    steps: int | None = None,
    seed: int = 0,
    periods: Periods | None = None,
    year: int | None = None,
    scale: float | None = None,
    offset: float | None = None,
) -> TrainResult:
    """Train on each image with its labels; two folders pair up by file name.

    `periods` dates the images' periods and `year` their season. Reflectance is value * `scale` +
    `offset`, where the files' own tags do not say. Raises InputError.
    """
    settings = TrainSettings(arch=arch, steps=steps, seed=seed)
    pairs = list(_pairs(path_list(images), path_list(labels)))
    scheme = scheme_for(list(dict.fromkeys(label for _, label in pairs)), class_scheme(classes))
    folder = Path(out).expanduser().absolute()
    sources: list[Source] = []
    with scratch(folder) as work:
        for number, (image_path, label_path) in enumerate(pairs):
            image = RasterImage.open(
                str(image_path), periods=dated(periods), scale=scale, offset=offset
            )
            if sources:
                with as_input_error(f"{image_path} differs from the first image. "):
                    image = image.select(match_inputs(sources[0].image.inputs, image.inputs))
            found = Labels.from_files([str(label_path)], image.grid, scheme)
            if not found.files:
                raise InputError(f"the labels {label_path} do not overlap the image {image_path}")
            image = image.retiled(work / f"{number}.tif")
            sources += sources_of(image, found, Area.of_grid(image.grid), year, image.identity)
        _check_scales([source.image for source in sources])
        training = Training(folder, sources, settings)
        spec = read_spec(folder) if training.is_done() else training.run()
    return TrainResult(
        training.folder,
        spec.arch,
        spec.parameters,
        spec.inputs.bands,
        len(spec.inputs.periods),
        spec.classes.names,
        spec.training.get("validation"),
    )


def _check_scales(images: Sequence[Image]) -> None:
    """Images that were saved in different ways must still be on one scale."""
    kinds = {image.scaling: image for image in images}
    if len(kinds) == 1:
        return
    probes = [probe(image, [Window.whole(shape_of(image.grid))]) for image in kinds.values()]
    first, *others = [found for found in probes if len(found)] or [np.empty(0)]
    for found in others:
        learnt = Normalisation(tuple(first.mean(axis=0)), tuple(first.std(axis=0)))
        with as_input_error("the images are not all on one scale: in one of them, "):
            check_scale(found, learnt, guessed=False)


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
