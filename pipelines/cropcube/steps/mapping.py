"""Classifying an image, a tile to a task, into a Zarr store."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.engines.mapper import Mapper
from cropcube.engines.results import StartPool
from cropcube.errors import CropcubeError, InputError
from cropcube.learning.seasons import NO_SEASON, Alignment
from cropcube.reading.images import Image, RasterImage
from cropcube.space.area import Area
from cropcube.space.grid import shape_of
from cropcube.space.masks import cut_into_tiles, mask_of
from cropcube.space.windows import Window
from cropcube.steps.tiled import TiledOutput, TileTask
from cropcube.store.files import digest, fingerprint
from cropcube.store.layout import Layout, Variable
from cropcube.store.models import model_at
from cropcube.store.tiles import TileStore
from cropcube_catalog.paths import AnyPath
from cropcube_models.inference.windows import relative_to, round_up, split, window_shape, with_halo
from cropcube_models.inputs import match_inputs
from cropcube_models.pixels import Pixels
from cropcube_models.spec import WEIGHTS_FILE, ModelSpec, read_spec

if TYPE_CHECKING:
    from cropcube.steps.masking import Mask  # it brings numba, which few maps need
    from cropcube_models.inference.engine import Predictor

ALGORITHM = 1  # raise it when the same inputs would give other pixels
WINDOW_VALUES = 96 * 2**20  # pixels times channels read at once: 200 MB of 16-bit values
_LEAST_SIDE = 32  # pixels; below it, a window is mostly halo


@dataclass(frozen=True)
class Model:
    folder: AnyPath
    spec: ModelSpec
    fingerprint: str

    @classmethod
    def load(cls, folder: AnyPath) -> "Model":
        spec = read_spec(local := model_at(folder))
        return cls(folder, spec, fingerprint(digest(local / WEIGHTS_FILE), spec))


@dataclass(frozen=True)
class MapTask(TileTask):
    piece: BaseGeometry | None
    image: Image
    model: AnyPath
    precision: str
    alignment: Alignment | None
    mask: "Mask | None"

    def __call__(self, mapper: Mapper) -> None:
        if isinstance(self.model, Path) and not self.model.is_dir():
            raise InputError(
                f"a worker cannot see {self.model}; give an output that all machines reach, such "
                "as s3://BUCKET/FOLDER, and run again"
            )
        predictor = mapper.predictor(self.model, self.precision)
        spec, arrays = predictor.spec, self.store.layout.blank(self.tile.shape)
        inside = mask_of(self.piece, self.tile)
        channels = len(spec.inputs.bands) * len(spec.inputs.periods)
        parts = self.tile.split(WINDOW_VALUES / channels)
        if spec.window:
            parts = self.tile.tiles(spec.window, shape_of(self.image.grid))
        for part in parts:
            if not inside[part.within(self.tile)].any():
                continue
            pixels, core = with_context(self.image, part, spec, self.alignment)
            place = part.within(self.tile)
            arrays["class"][place], arrays["confidence"][place] = classify(
                mapper, predictor, pixels, core
            )
        if self.mask:
            self.mask.limit(self.tile, arrays["class"], arrays["confidence"], spec.classes.names)
        for values in arrays.values():
            values *= inside
        self.store.write(self.tile, arrays, self.fingerprint)


def classify(
    mapper: Mapper, predictor: "Predictor", pixels: Pixels, core: tuple[slice, slice]
) -> NDArray[np.uint8]:
    """Classes and confidence, as (2, y, x). When a GPU's memory runs out, windows are halved.

    Each has its halo, so the result is the same. The mapper remembers the size that fitted.
    """
    from torch import OutOfMemoryError

    spec, result = predictor.spec, np.empty((2, *window_shape(core)), np.uint8)
    while True:
        side = mapper.sides.get(predictor)
        try:
            for part in split(core, side, spec.stride) if side else [core]:
                found = predictor.predict(pixels, part)
                result[:, *relative_to(part, core)] = found.classes, found.confidence
            return result
        except OutOfMemoryError:
            tried = max(window_shape(part))
        # Only now has the exception let go of the tensors.
        if spec.window or tried <= max(_LEAST_SIDE, spec.stride):
            raise CropcubeError(
                f"the GPU has too little free memory for a window of {tried} pixels; raise "
                "gpu_share in [compute], or use a larger GPU"
            )
        mapper.sides[predictor] = round_up(max(tried // 2, _LEAST_SIDE), spec.stride)


def with_context(
    image: Image, part: Window, spec: ModelSpec, alignment: Alignment | None
) -> tuple[Pixels, tuple[slice, slice]]:
    """The pixels that a model needs to map a window, and where the window lies in them."""
    outer, core = with_halo(part.slices, shape_of(image.grid), spec.halo, spec.stride)
    pixels = image.read(Window.of(outer))
    return alignment.apply(pixels, Window.of(outer), spec) if alignment else pixels, core


def plan_map(
    path: AnyPath,
    area: Area,
    image: Image,
    model: Model,
    precision: str,
    tile: int,
    identify: Callable[[Window], object],
    alignment: Alignment | None = None,
    mask: "Mask | None" = None,
) -> TiledOutput[MapTask]:
    """`identify` gives what tells that a window of the image has changed."""
    spec, shape = model.spec, shape_of(area.grid)
    tile = round_up(tile, spec.window or 1)
    image = image.select(match_inputs(spec.inputs, image.inputs))
    names = list(spec.classes.names)
    flags = {
        "long_name": "class; 0 is no data",
        "flag_values": list(range(1, len(names) + 1)),
        "flag_meanings": " ".join("_".join(name.split()) for name in names),
    }
    percent = {"long_name": "probability of the class; 0 is no data", "units": "percent"}
    variables = {
        "class": Variable("uint8", attrs=flags),
        "confidence": Variable("uint8", attrs=percent),
    }
    store = TileStore(path, Layout(area.grid, tile, variables))
    moved = alignment.marks() if alignment else lambda _: None
    working, tasks = store.working(), []
    for window, piece in cut_into_tiles(area.boundary, shape, tile).items():
        outer, _ = with_halo(window.slices, shape, spec.halo, spec.stride)
        inputs = (window, piece and piece.wkb_hex, identify(Window.of(outer)))
        shift = moved(Window.of(outer))
        near = mask and mask.near(window)
        limited = near and near.labels.identity
        mark = fingerprint(ALGORITHM, model.fingerprint, precision, inputs, shift, limited)
        tasks.append(
            MapTask(working, window, mark, piece, image, model.folder, precision, alignment, near)
        )
    return TiledOutput(store, tasks)


def survey(
    output: TiledOutput[MapTask],
    series: NDArray[np.float32],
    area: Area,
    spec: ModelSpec,
    start_pool: StartPool,
) -> list[str]:
    """Date the season if the map is to be aligned, and say from a probe why it may be poor."""
    image, alignment = output.tasks[0].image, output.tasks[0].alignment
    is_aligned = alignment is not None and alignment.measure(image, area, spec, start_pool)
    warnings = [NO_SEASON] if alignment and not is_aligned else []
    if spec.domain:
        if isinstance(image, RasterImage):  # what is empty there may lie outside its footprint
            series = series[np.isfinite(series).any(axis=(1, 2))]
        warnings += spec.domain.departures(series, spec.inputs, aligned=is_aligned)
    return warnings
