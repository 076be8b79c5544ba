"""Training into a model folder, which is replaced only by a whole model."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from cropcube.engines.trainers import Progress, Trainers
from cropcube.errors import InputError, as_input_error
from cropcube.learning.seen import overlap, seen_in
from cropcube.learning.sources import Source
from cropcube.progress import say, track
from cropcube.results import Json
from cropcube.store.files import digest, fingerprint, stamp
from cropcube_catalog.paths import replace_folder
from cropcube_models.classes import ClassScheme
from cropcube_models.errors import ModelError
from cropcube_models.inputs import Inputs
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE, ModelSpec, read_spec, write_spec
from cropcube_models.training.settings import TRAINING_VERSION, TrainSettings

if TYPE_CHECKING:
    from cropcube_models.training.points import Points


@dataclass(frozen=True)
class Training(ABC):
    """`base` is the folder of a model to fine-tune."""

    folder: Path
    settings: TrainSettings
    base: Path | None

    @abstractmethod
    def _data(self) -> object:
        """What tells that the training data have changed."""

    @abstractmethod
    def _fit(self, work: Path, progress: Progress) -> tuple[ModelSpec, list[Json]]:
        """Train into `work`/model. Returns the spec, and the ground that was learnt from."""

    @cached_property
    def fingerprint(self) -> str:
        start = self.base and [digest(self.base / name) for name in (SPEC_FILE, WEIGHTS_FILE)]
        weights = self.settings.weights and stamp(self.settings.weights)
        return fingerprint(TRAINING_VERSION, asdict(self.settings), start, weights, self._data())

    def is_done(self) -> bool:
        """Whether the folder holds this very model, undamaged."""
        try:
            made = read_spec(self.folder).provenance
            if self.base:
                read_spec(self.base)
        except ModelError:
            return False
        now = self.fingerprint, digest(self.folder / WEIGHTS_FILE)
        return (made.get("fingerprint"), made.get("weights_sha256")) == now

    def run(self, trainers: Trainers = Trainers()) -> ModelSpec:  # noqa: B008
        """Train, or carry on from the last checkpoint. An older model stays until this is whole."""
        _refuse_foreign(self.folder)
        if self.base and self.base.resolve() == self.folder.resolve():
            raise InputError(f"fine-tuning would replace {self.base}; choose a new folder")
        prefix, name = f".{self.folder.name}.training-", f"train {self.folder.name}"
        work = self.folder.with_name(prefix + self.fingerprint)
        work.mkdir(parents=True, exist_ok=True)
        try:
            with as_input_error(f"{name}: "), track(name) as update:
                trainers.run(
                    partial(self._work, work),
                    work,
                    self.settings.schedule.batch,
                    lambda step, total, loss: update(step, total, f"steps, loss {loss:.3f}"),
                )
        finally:
            if not any(work.iterdir()):
                work.rmdir()
        replace_folder(work / "model", self.folder)
        for path in self.folder.parent.iterdir():
            if path.name.startswith(prefix):
                shutil.rmtree(path)
        spec = read_spec(self.folder)
        absent = [label for label, count in spec.training["pixels"].items() if not count]
        if absent:
            fate = "the model may forget it" if self.base else "none will be mapped"
            say(f"{name}: no pixel is labelled {' or '.join(absent)}, so {fate}")
        return spec

    def _work(self, work: Path, progress: Progress, is_first: bool) -> None:
        spec, seen = self._fit(work, progress)
        if is_first:
            earlier = read_spec(self.base).provenance.get("seen", []) if self.base else []
            provenance = {
                "fingerprint": self.fingerprint,
                "weights_sha256": digest(work / "model" / WEIGHTS_FILE),
                "base_sha256": self.base and digest(self.base / WEIGHTS_FILE),
                "seen": earlier + seen,
            }
            write_spec(work / "model", replace(spec, provenance=provenance))


@dataclass(frozen=True)
class RasterTraining(Training):
    sources: Sequence[Source]

    def _data(self) -> object:
        return [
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

    def _fit(self, work: Path, progress: Progress) -> tuple[ModelSpec, list[Json]]:
        from cropcube_models.training.fit import train

        if not self.sources:
            raise InputError("no label lies inside the area; check where the labels are")
        first = self.sources[0]
        trained = train(
            self.sources,
            first.image.inputs,
            first.label_files.scheme,
            work / "model",
            self.settings,
            base=self.base,
            checkpoint=work / "checkpoint",
            progress=progress,
        )
        spec = trained.spec
        if overlap(self.sources):  # a block held out of one source may be learnt from another
            spec = replace(spec, training=spec.training | {"validation": None})
        return spec, seen_in(self.sources, trained.training_windows)


@dataclass(frozen=True)
class SampleTraining(Training):
    sets: Sequence["Points"]
    inputs: Inputs
    classes: ClassScheme
    seen: list[Json] = field(default_factory=list)

    def _data(self) -> object:
        return [each.digest() for each in self.sets], self.inputs, self.classes, self.seen

    def _fit(self, work: Path, progress: Progress) -> tuple[ModelSpec, list[Json]]:
        from cropcube_models.training.fit import train_on_points

        job = self.sets, self.inputs, self.classes, work / "model", self.settings
        return train_on_points(*job, base=self.base, progress=progress), self.seen


def _refuse_foreign(folder: Path) -> None:
    held = {path.name for path in folder.glob("*")} - {".DS_Store"}
    if folder.is_file() or held not in (set(), {SPEC_FILE}, {SPEC_FILE, WEIGHTS_FILE}):
        raise InputError(f"{folder} holds something other than a model; choose a new folder")
