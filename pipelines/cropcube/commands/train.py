"""`cropcube train`: a model from users' own rasters, field data or samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cropcube.commands.options import Paths, Periods, class_scheme, dated, path_list, weights_named
from cropcube.commands.pairing import pairs_of
from cropcube.commands.train_rasters import prepared, raster_sources
from cropcube.errors import InputError, as_input_error
from cropcube.learning.training import RasterTraining, Training
from cropcube.reading.field_options import FieldOptions
from cropcube.results.models import TrainResult
from cropcube_catalog.paths import scratch
from cropcube_models.spec import read_spec
from cropcube_models.training.settings import TrainSettings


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
    weights: str | Path | None = None,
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
    exact_places: bool = False,
) -> TrainResult:
    """Train on each image with its labels, or on tables of `samples`; or fine-tune `base` on them.

    Labels are class rasters, outlines or field data, and two folders pair up by file name.
    `weights` are an ImageNet encoder's: a file, a Hugging Face name, or "none". `periods` dates
    the imagery's periods and `year` its season. Reflectance is value * `scale` + `offset`, where
    the files' own tags do not say. The last five options are for field data, whose places the model
    records only to about a kilometre unless `exact_places`. Raises InputError.
    """
    if out is None or bool(samples) == bool(images or labels):
        raise InputError("give --out, and either --image with --labels or --samples")
    settings = TrainSettings(
        arch, steps, seed, preset=preset, augment=augment, weights=weights_named(weights)
    )
    folder, start = path_list(out)[0], path_list(base)[0] if base else None
    earlier = read_spec(start) if start else None
    scheme = class_scheme(classes) if classes else earlier.classes if earlier else None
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
            training = sample_training(
                tables, folder, scheme, settings, start, fields, year, exact_places
            )
        else:
            pairs = list(pairs_of(path_list(images), path_list(labels)))
            scheme = scheme or class_scheme("binary" if settings.is_aerial else "cdl-corn-soy")
            sources = raster_sources(pairs, scheme, earlier, stored, fields, year)
            training = RasterTraining(folder, settings, start, sources, exact_places=exact_places)
        is_done = training.is_done()
        if not is_done and isinstance(training, RasterTraining):
            training = replace(training, sources=prepared(training.sources, earlier, work))
        spec = read_spec(folder) if is_done else training.run()
        training.keep_places()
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
