"""Training a model on images and labels, and remembering what ground it has seen."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError, as_input_error
from cropcube.progress import say, track
from cropcube.reading.images import Image
from cropcube.reading.labels import Labels
from cropcube.space import grid as grids
from cropcube.space.area import Area
from cropcube.space.masks import mask_of, outline, polygons_of
from cropcube.space.windows import Window
from cropcube.store.files import digest, fingerprint, replace_folder
from cropcube_models.errors import ModelError
from cropcube_models.pixels import Pixels
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE, ModelSpec, read_spec, write_spec
from cropcube_models.training.settings import TRAINING_VERSION, TrainSettings


@dataclass(frozen=True)
class Source:
    """A window of an image with the labels inside `region`, as the trainer reads it."""

    image: Image
    label_files: Labels
    window: Window
    region: BaseGeometry
    year: int | None
    identity: object  # changes when the image's pixels do

    @property
    def shape(self) -> tuple[int, int]:
        return self.window.shape

    def on_grid(self, window: tuple[slice, slice]) -> Window:
        return Window.of(window).shifted(self.window.top, self.window.left)

    def pixels(self, window: tuple[slice, slice]) -> Pixels:
        return self.image.read(self.on_grid(window))

    def labels(self, window: tuple[slice, slice]) -> NDArray[np.uint8]:
        part = self.on_grid(window)
        shapely.prepare(self.region)
        if not self.region.intersects(outline(part)):
            return np.zeros(part.shape, np.uint8)
        classes = self.label_files.read(part)
        if not self.region.covers(outline(part)):
            classes *= mask_of(polygons_of(self.region.intersection(outline(part))), part)
        return classes


def sources_of(
    image: Image, labels: Labels, area: Area, year: int | None, identity: object
) -> list[Source]:
    """One source for each separate part of an area, so that the land between is never read."""
    whole = Window.whole(grids.shape_of(area.grid))
    sources = []
    for part in shapely.get_parts(area.covered):
        left, top, right, bottom = (round(edge) for edge in part.bounds)
        if window := Window(top, left, bottom, right).overlap(whole):
            region = polygons_of(area.boundary.intersection(part))
            sources.append(Source(image, labels.near(window), window, region, year, identity))
    return sources


@dataclass(frozen=True)
class Training:
    folder: Path
    sources: Sequence[Source]
    settings: TrainSettings

    @property
    def fingerprint(self) -> str:
        sources = [
            (
                s.identity,
                s.image.inputs,
                s.image.scaling,
                s.label_files.identity,
                s.window,
                s.region.wkb_hex,
                s.year,
            )
            for s in self.sources
        ]
        return fingerprint(TRAINING_VERSION, asdict(self.settings), sources)

    def is_done(self) -> bool:
        """Whether the folder holds this very model, undamaged."""
        try:
            made = read_spec(self.folder).provenance
        except ModelError:
            return False
        now = self.fingerprint, digest(self.folder / WEIGHTS_FILE)
        return (made.get("fingerprint"), made.get("weights_sha256")) == now

    def run(self) -> ModelSpec:
        """Train, or carry on from the last checkpoint. An older model stays until this is whole."""
        from cropcube_models.training.fit import train

        _refuse_foreign(self.folder)
        prefix = f".{self.folder.name}.training-"
        work = self.folder.with_name(prefix + self.fingerprint)
        work.mkdir(parents=True, exist_ok=True)
        first = self.sources[0]
        name = f"train {self.folder.name}"
        try:
            with as_input_error(f"{name}: "), track(name) as update:
                trained = train(
                    self.sources,
                    first.image.inputs,
                    first.label_files.scheme,
                    work / "model",
                    self.settings,
                    checkpoint=work / "checkpoint",
                    progress=lambda step, total, loss: update(
                        step, total, f"steps, loss {loss:.3f}"
                    ),
                )
        finally:
            if not any(work.iterdir()):
                work.rmdir()
        seen = zip(self.sources, trained.training_windows, strict=True)
        provenance = {
            "fingerprint": self.fingerprint,
            "weights_sha256": digest(work / "model" / WEIGHTS_FILE),
            "seen": [_seen(source, windows) for source, windows in seen if windows],
        }
        summary = trained.spec.training
        if _overlap(self.sources):  # a block held out of one source may be learnt from another
            summary = summary | {"validation": None}
        if absent := [label for label, count in summary["pixels"].items() if not count]:
            say(f"{name}: no pixel is labelled {' or '.join(absent)}, so none will be mapped")
        spec = replace(trained.spec, training=summary, provenance=provenance)
        write_spec(work / "model", spec)
        replace_folder(work / "model", self.folder)
        for path in self.folder.parent.iterdir():
            if path.name.startswith(prefix):
                shutil.rmtree(path)
        return spec


def _refuse_foreign(folder: Path) -> None:
    held = {path.name for path in folder.glob("*")} - {".DS_Store"}
    if folder.is_file() or held not in (set(), {SPEC_FILE}, {SPEC_FILE, WEIGHTS_FILE}):
        raise InputError(f"{folder} holds something other than a model; choose a new folder")


def _overlap(sources: Sequence[Source]) -> bool:
    """Whether any two sources show the same ground in the same year."""
    placed = [source for source in sources if source.image.grid.crs]
    if len(placed) < 2:
        return False
    first = placed[0].image.grid
    grounds = [
        grids.to_pixels(
            grids.apply(grid.affine, source.region.buffer(-1)), grids.crs_of(grid), first
        )
        for source, grid in ((source, source.image.grid) for source in placed)
    ]
    pairs = shapely.STRtree(grounds).query(grounds, predicate="intersects").T
    return any(a != b and placed[a].year == placed[b].year for a, b in pairs)


def _seen(source: Source, windows: Sequence[tuple[slice, slice]]) -> dict[str, Any]:
    """The ground whose labels reached a gradient, in the image's own CRS."""
    grid = source.image.grid
    boxes = shapely.union_all([outline(source.on_grid(window)) for window in windows])
    ground = grids.apply(grid.affine, polygons_of(boxes.intersection(source.region)).simplify(0))
    where = {"crs": grids.crs_of(grid)} if grid.crs else {"image": source.identity}
    return {**where, "year": source.year, "wkt": shapely.to_wkt(ground, rounding_precision=8)}


def trained_on(spec: ModelSpec, grid: GeoBox, year: int | None, identity: object) -> BaseGeometry:
    """The pixels of a grid that a model has seen the labels of.

    The same ground in another year is new data, if both years are known. A raster with no CRS is
    known by `identity`.
    """
    whole, parts = outline(Window.whole(grids.shape_of(grid))), []
    for seen in spec.provenance.get("seen", ()):
        ground = shapely.from_wkt(seen["wkt"])
        if grid.crs is None or "crs" not in seen:
            if seen.get("image") == identity:
                parts.append(grids.apply(~grid.affine, ground))
        elif None in (year, seen["year"]) or year == seen["year"]:
            pixels = grids.to_pixels(ground, seen["crs"], grid)
            if np.isfinite(pixels.bounds).all() and pixels.envelope.intersects(whole):
                # On another grid, this takes in the pixels that only partly overlap a seen one.
                parts.append(shapely.make_valid(pixels).buffer(0.49, join_style="mitre"))
    return polygons_of(shapely.union_all(parts).intersection(whole))


def seen_lonlat(spec: ModelSpec) -> BaseGeometry:
    """A rough outline of where a model was trained; empty if its images had no CRS."""
    hulls = [
        grids.reproject(shapely.from_wkt(seen["wkt"]).convex_hull, seen["crs"], grids.LONLAT)
        for seen in spec.provenance.get("seen", ())
        if "crs" in seen
    ]
    return shapely.union_all(hulls)
