"""Training into a model folder, which is replaced only by a whole model."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from cropcube.engines.trainers import Progress, Trainers
from cropcube.errors import InputError, as_input_error
from cropcube.learning.seen import overlap, places_of, seen_in
from cropcube.learning.sources import Source
from cropcube.progress import say, track
from cropcube.results import Json
from cropcube.store import private
from cropcube.store.files import digest, fingerprint, stamp
from cropcube.store.models import model_at
from cropcube_catalog.paths import AnyPath, copy, remove, replace_folder, scratch, version_of
from cropcube_models.classes import ClassScheme
from cropcube_models.errors import ModelError, NewerModelError
from cropcube_models.inputs import Inputs
from cropcube_models.spec import SPEC_FILE, WEIGHTS_FILE, ModelSpec, read_spec, write_spec
from cropcube_models.training.settings import TRAINING_VERSION, TrainSettings

if TYPE_CHECKING:
    from cropcube_models.training.points import Points

_MODEL, _CHECKPOINT = "model", "checkpoint"


@dataclass(frozen=True)
class Training(ABC):
    """`base` is the folder of a model to fine-tune."""

    folder: AnyPath
    settings: TrainSettings
    base: AnyPath | None
    exact_places: bool = field(default=False, kw_only=True)
    """Whether the model records where its field data are, not just their cells."""

    @abstractmethod
    def _data(self) -> object:
        """What tells that the training data have changed."""

    @abstractmethod
    def _fit(
        self, work: Path, base: Path | None, progress: Progress
    ) -> tuple[ModelSpec, list[Json]]:
        """Train into `work`/model. Returns the spec, and the ground that was learnt from."""

    @abstractmethod
    def _places(self) -> list[Json]:
        """Exactly where the field data are."""

    def keep_places(self) -> None:
        """Let this user's assessments leave out the field data themselves, not their cells."""
        if not self.exact_places and (places := self._places()):
            private.keep(self.fingerprint, places)

    @cached_property
    def fingerprint(self) -> str:
        start = self.base and [digest(self.base / name) for name in (SPEC_FILE, WEIGHTS_FILE)]
        weights = self.settings.weights and stamp(self.settings.weights)
        settings = asdict(self.settings), self.exact_places
        return fingerprint(TRAINING_VERSION, settings, start, weights, self._data())

    def is_done(self) -> bool:
        """Whether the folder holds this very model, undamaged."""
        return self._is_in(self.folder)

    def run(self, trainers: Trainers = Trainers()) -> ModelSpec:  # noqa: B008
        """Train, or carry on from the last checkpoint. An older model stays until this is whole."""
        prefix, name = f".{self.folder.name}.training-", f"train {self.folder.name}"
        beside = self.folder.parent.iterdir() if self.folder.parent.is_dir() else ()
        earlier = [path for path in beside if path.name.startswith(prefix)]
        _refuse_foreign(self.folder, interrupted=bool(earlier))
        if self.base and self.base.resolve() == self.folder.resolve():
            raise InputError(f"fine-tuning would replace {self.base}; choose a new folder")
        with as_input_error(f"{name}: "):
            if self.base:
                read_spec(model_at(self.base))
            work = self.folder.with_name(prefix + self.fingerprint)
            if isinstance(work, Path):  # a folder that cannot be made fails now, not after hours
                with scratch(work):
                    pass
            if not self._is_in(work / _MODEL):
                with track(name) as update:
                    trainers.run(
                        partial(self._work, work),
                        self.settings.schedule.batch,
                        lambda step, total, loss: update(step, total, f"steps, loss {loss:.3f}"),
                    )
        if not self._is_in(work / _MODEL):
            raise InputError(
                f"{name}: the trainer wrote to its own disk, where this machine cannot see "
                f"{work.parent}; put the output in a bucket, or on a disk that both share"
            )
        replace_folder(work / _MODEL, self.folder, last=SPEC_FILE)
        for path in {work, *earlier}:
            remove(path)
        spec = read_spec(model_at(self.folder))
        absent = [label for label, count in spec.training["pixels"].items() if not count]
        if absent:
            fate = "the model may forget it" if self.base else "none will be mapped"
            say(f"{name}: no pixel is labelled {' or '.join(absent)}, so {fate}")
        return spec

    def _is_in(self, folder: AnyPath) -> bool:
        try:
            made = read_spec(local := model_at(folder)).provenance
            if self.base:
                read_spec(model_at(self.base))
        except NewerModelError:
            raise
        except ModelError:
            return False
        now = self.fingerprint, digest(local / WEIGHTS_FILE)
        return (made.get("fingerprint"), made.get("weights_sha256")) == now

    def _work(self, work: AnyPath, progress: Progress, is_first: bool) -> None:
        """On a worker's own disk. Only checkpoints and the finished model go to `work`."""
        base = model_at(self.base) if self.base else None
        with tempfile.TemporaryDirectory(prefix="cropcube-training-") as folder:
            own = Path(folder)
            save = _mirrored(own / _CHECKPOINT, work / _CHECKPOINT)

            def stepped(step: int, total: int, loss: float) -> None:
                save()
                progress(step, total, loss)

            spec, seen = self._fit(own, base, stepped)
            if not is_first:
                return
            earlier = read_spec(base).provenance.get("seen", []) if base else []
            seen = [each | {"key": self.fingerprint} if "cell" in each else each for each in seen]
            provenance = {
                "fingerprint": self.fingerprint,
                "weights_sha256": digest(own / _MODEL / WEIGHTS_FILE),
                "base_sha256": base and digest(base / WEIGHTS_FILE),
                "seen": earlier + seen,
            }
            write_spec(own / _MODEL, replace(spec, provenance=provenance))
            for name in (WEIGHTS_FILE, SPEC_FILE):
                copy(own / _MODEL / name, work / _MODEL / name)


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

    def _places(self) -> list[Json]:
        return places_of(self.sources)

    def _fit(
        self, work: Path, base: Path | None, progress: Progress
    ) -> tuple[ModelSpec, list[Json]]:
        from cropcube_models.training.fit import train

        if not self.sources:
            raise InputError("no label lies inside the area; check where the labels are")
        first = self.sources[0]
        trained = train(
            self.sources,
            first.image.inputs,
            first.label_files.scheme,
            work / _MODEL,
            self.settings,
            base=base,
            checkpoint=work / _CHECKPOINT,
            progress=progress,
        )
        spec = trained.spec
        if overlap(self.sources):  # a block held out of one source may be learnt from another
            spec = replace(spec, training=spec.training | {"validation": None})
        scales = sorted({scale for source in self.sources for scale in source.image.scaling[0]})
        spec = replace(spec, training=spec.training | {"scales": scales})
        return spec, seen_in(self.sources, trained.training_windows, exact=self.exact_places)


@dataclass(frozen=True)
class SampleTraining(Training):
    sets: Sequence["Points"]
    inputs: Inputs
    classes: ClassScheme
    seen: list[Json] = field(default_factory=list)
    places: list[Json] = field(default_factory=list)

    def _places(self) -> list[Json]:
        return self.places

    def _data(self) -> object:
        return [each.digest() for each in self.sets], self.inputs, self.classes, self.seen

    def _fit(
        self, work: Path, base: Path | None, progress: Progress
    ) -> tuple[ModelSpec, list[Json]]:
        from cropcube_models.training.fit import train_on_points

        job = self.sets, self.inputs, self.classes, work / _MODEL, self.settings
        return train_on_points(*job, base=base, progress=progress), self.seen


def _mirrored(own: Path, stored: AnyPath) -> Callable[[], None]:
    """Fetch the last checkpoint. The function that is returned stores a newer one, if any."""
    from cropcube_models.training.checkpoint import CHECKPOINT_FILE

    own, stored = own / CHECKPOINT_FILE, stored / CHECKPOINT_FILE
    if stored.is_file():
        copy(stored, own)
    saved = version_of(own)

    def save() -> None:
        nonlocal saved
        if (now := version_of(own)) != saved:
            copy(own, stored)
            saved = now

    return save


def _refuse_foreign(folder: AnyPath, interrupted: bool) -> None:
    """Weights alone are ours only if a training was `interrupted`: in a bucket they go first."""
    held = {path.name for path in (folder.iterdir() if folder.is_dir() else ())} - {".DS_Store"}
    ours = SPEC_FILE in held or interrupted or not held
    if folder.is_file() or not (ours and held <= {SPEC_FILE, WEIGHTS_FILE}):
        raise InputError(f"{folder} holds something other than a model; choose a new folder")
