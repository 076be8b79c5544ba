"""`cropcube compare`: several networks, trained and scored alike."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cropcube.commands.options import Paths, class_scheme, path_list
from cropcube.commands.pairing import pairs_of
from cropcube.commands.train_rasters import check_scales, prepared, raster_sources
from cropcube.errors import InputError, as_input_error
from cropcube.learning.seen import trained_on
from cropcube.learning.sources import Source
from cropcube.learning.training import RasterTraining
from cropcube.progress import say
from cropcube.reading.field_options import FieldOptions
from cropcube.reading.images import RasterImage
from cropcube.results.models import Compared, CompareResult
from cropcube.space.windows import Window
from cropcube.steps.mapping import with_context
from cropcube_catalog.paths import scratch
from cropcube_models.accuracy import Accuracy, confusion
from cropcube_models.errors import ModelError
from cropcube_models.inference.engine import Predictor
from cropcube_models.networks import ARCHITECTURES
from cropcube_models.spec import WEIGHTS_FILE, read_spec
from cropcube_models.training.imagenet import RANDOM, find_weights
from cropcube_models.training.settings import TrainSettings

NETWORKS = ("unet", "pspnet", "deeplab-xception", "deeplab", "deeplab-se")
_SIDE = 2048  # a multiple of every network's window


@as_input_error()
def compare(
    images: Paths,
    labels: Paths,
    out: str | Path,
    *,
    test_images: Paths = (),
    test_labels: Paths = (),
    classes: str | Mapping[str, Sequence[int]] = "binary",
    arch: str | Sequence[str] = (),
    steps: int | None = None,
    seed: int = 0,
    pretrained: bool = True,
    label: str | None = None,
) -> CompareResult:
    """Train each network into `out`/NAME, with the same patches and steps, and score it.

    The scores are of the test images or, without them, of the blocks that training holds out.
    A model that is already there is not trained again. Raises InputError.
    """
    names = list(dict.fromkeys([arch] if isinstance(arch, str) else arch or NETWORKS))
    wanted = [TrainSettings(name, steps, seed) for name in names]
    if others := [each.arch for each in wanted if not each.is_aerial]:
        raise InputError(f"{others[0]} is trained another way; compare {', '.join(NETWORKS)}")
    (folder,), scheme, fields = path_list(out), class_scheme(classes), FieldOptions(label)
    rows, notes = [], []
    with scratch(folder) as work:

        def sources(images: Paths, labels: Paths, name: str) -> list[Source]:
            (work / name).mkdir()
            pairs = list(pairs_of(path_list(images), path_list(labels)))
            found = raster_sources(pairs, scheme, None, {}, fields, None)
            return prepared(found, None, work / name)

        learnt = sources(images, labels, "train")
        tested = sources(test_images, test_labels, "test") if test_images or test_labels else []
        if tested and tested[0].image.inputs != learnt[0].image.inputs:
            raise InputError("the test images have other bands than the training images")
        shown = [source.image for source in (*learnt[:1], *tested)]
        check_scales([image for image in shown if isinstance(image, RasterImage)], None)
        for name, settings in zip(names, wanted, strict=True):
            if not (pretrained and _has_weights(name)):
                settings = replace(settings, weights=RANDOM)
                if pretrained:
                    notes.append(f"{name} began from random weights, so it is at a disadvantage")
            training = RasterTraining(folder / name, settings, None, learnt)
            if not training.is_done():
                training.run()
            rows.append(_scored(folder / name, tested, learnt[0]))
    scored_on = "test images" if tested else "held-out blocks"
    return CompareResult(folder, scheme.names[0], scored_on, rows, notes)


def _has_weights(arch: str) -> bool:
    try:
        find_weights(str(ARCHITECTURES[arch].imagenet))
    except ModelError as error:
        say(f"{arch}: {str(error).partition(';')[0]}")
        return False
    return True


def _scored(folder: Path, tested: Sequence[Source], other: Source) -> Compared:
    """Without test images, the speed is taken on a part of `other`."""
    spec, predictor = read_spec(folder), Predictor(folder)
    count, pixels, seconds, matrices = len(spec.classes.names), 0, 0.0, []
    for source, part in list(_parts(tested)) or [next(_parts([other]))]:
        if tested and not trained_on(spec, source.image.grid, None, source.identity).is_empty:
            raise InputError("the test images show ground that was trained on; give others")
        window = with_context(source.image, part, spec, None)
        if not pixels:  # the first run of a shape also compiles its kernels
            predictor.predict(*window)
        started = time.perf_counter()
        mapped = predictor.predict(*window).classes
        pixels, seconds = pixels + part.size, seconds + time.perf_counter() - started
        matrices.append(confusion(source.labels(part.within(source.window)), mapped, count))
    held_out: Any = spec.training["validation"]
    if not (tested or held_out):
        raise InputError("the images are too few, or overlap, to hold any out; give --test-image")
    matrix = np.sum(matrices, axis=0) if tested else held_out["confusion"]
    accuracy = Accuracy.from_confusion(matrix, spec.classes.names)
    used = spec.training["settings"]
    if not sum(accuracy.confusion[0]):
        raise InputError(f"no scored pixel is '{accuracy.names[0]}'; give test images with some")
    return Compared(
        arch=spec.arch,
        pretrained=used["weights"] != RANDOM,
        steps=used["steps"],
        iou=accuracy.iou[0],
        mean_iou=float(np.nanmean(accuracy.iou)),
        recall=accuracy.producers[0],
        overall=accuracy.overall,
        megabytes=(folder / WEIGHTS_FILE).stat().st_size / 1e6,
        megapixels_a_second=pixels / seconds / 1e6,
    )


def _parts(sources: Sequence[Source]) -> Iterator[tuple[Source, Window]]:
    for source in sources:
        grid = source.image.grid
        for tile in source.window.tiles(_SIDE, (grid.height, grid.width)):
            yield source, tile.overlap(source.window) or tile
