"""Which labels belong to which image."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cropcube.errors import InputError
from cropcube.reading.datasets import images_in

# Words by which an image's file name commonly differs from its labels'.
_ROLE = re.compile(r"(^|[_. -])(sr|sat|rgb|images?|img|merged|cdl|gt|labels?|masks?)(?=$|[_. -])")
_LABELS = re.compile(r"cdl|label|mask|(^|[_. -])gt($|[_. -])")  # among images in one folder


def pairs_of(images: list[Path], labels: list[Path]) -> Iterator[tuple[Path, Path]]:
    """Each image file with its labels. Two folders pair up by file name. Raises InputError."""
    if len(labels) == 1:
        labels = labels * len(images)
    if not images or len(images) != len(labels):
        raise InputError(
            f"there are {len(images)} images and {len(labels)} labels; give labels for each image, "
            "or one raster that covers them all"
        )
    partners = {folder: _by_name(folder) for folder in set(labels) if folder.is_dir()}
    for image, label in zip(images, labels, strict=True):
        for file in images_in(image) if image.is_dir() else [image]:
            if label not in partners:
                if file != label or not image.is_dir():
                    yield file, label
            elif image != label or not _LABELS.search(file.stem.lower()):
                yield file, _partner(file, label, partners[label])


def _names(path: Path) -> tuple[tuple[str, str], ...]:
    """What a file may be paired by, the closest match first."""
    stem = path.stem.lower()
    return ("stem", stem), ("bare", _ROLE.sub("", stem).strip("_. -"))


def _by_name(folder: Path) -> dict[tuple[str, str], list[Path]]:
    files: dict[tuple[str, str], list[Path]] = {}
    for path in images_in(folder):
        for name in _names(path):
            files.setdefault(name, []).append(path)
    return files


def _partner(image: Path, folder: Path, files: Mapping[tuple[str, str], list[Path]]) -> Path:
    for name in _names(image):
        matches = [path for path in files.get(name, ()) if path != image]
        if len(matches) == 1:
            return matches[0]
    raise InputError(f"no single file in {folder} pairs with {image.name}; give them the same name")
