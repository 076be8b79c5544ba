"""A trained classifier with all that it needs of its inputs, and its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from cropcube_models import versions
from cropcube_models.errors import ModelError
from cropcube_models.spectra.axis import Floats
from cropcube_models.spectra.preprocess import preprocess
from cropcube_models.spectra.scorer import Labels, Scorer, Setting, softmax

SPEC_FILE, WEIGHTS_FILE = "spectra.json", "spectra.safetensors"
FORMAT_VERSION = 1
_ARRAYS = ("wavelengths", "scorer", "envelope")
_ANGLE_MARGIN = 1.5
_CHUNK = 2048  # spectra


@dataclass(frozen=True, eq=False)
class Envelope:
    """The shapes of the training spectra, whatever their brightness."""

    shapes: Floats  # (class, channel) means, of unit length
    angle: float  # radians from the nearest of them, within which nearly all lay

    @classmethod
    def of(cls, values: Floats, labels: Labels) -> Self:
        shapes = _unit(np.eye(labels.max() + 1)[labels].T @ values)
        return cls(shapes, float(np.quantile(_angles(values, shapes), 0.995)))

    def excludes(self, values: Floats) -> NDArray[np.bool_]:
        return _angles(values, self.shapes) > _ANGLE_MARGIN * self.angle


def _unit(values: Floats) -> Floats:
    result: Floats = values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-300)
    return result


def _angles(values: Floats, shapes: Floats) -> Floats:
    angles: Floats = np.arccos((_unit(values) @ shapes.T).max(axis=1).clip(-1, 1))
    return angles


@dataclass(frozen=True, eq=False)
class SpectraModel:
    label: str  # the column that held the classes
    classes: tuple[str, ...]
    method: str
    preprocessing: str
    setting: Setting
    sharpness: float
    wavelengths: Floats  # nm, without the dropped ranges; or band numbers
    is_numbered: bool
    dropped: tuple[tuple[float, float], ...]
    units: str  # as the training file had them
    level: float  # the training spectra's usual peak, as the scorer saw them
    scorer: Scorer
    envelope: Envelope

    def probabilities(self, values: Floats) -> Floats:
        """(spectrum, class), from spectra on the model's wavelengths."""
        wavelengths = None if self.is_numbered else self.wavelengths
        scores = [
            self.scorer(preprocess(self.preprocessing, values[start : start + _CHUNK], wavelengths))
            for start in range(0, len(values), _CHUNK)
        ]
        return softmax(self.sharpness * np.vstack(scores))

    def write(self, folder: Path) -> None:
        spec = {versions.KEY: FORMAT_VERSION, "angle": self.envelope.angle}
        spec |= {name: value for name, value in vars(self).items() if name not in _ARRAYS}
        spec["wavelengths"] = self.wavelengths.tolist()
        folder.mkdir(parents=True, exist_ok=True)
        tensors = self.scorer.tensors() | {"shapes": np.ascontiguousarray(self.envelope.shapes)}
        (folder / WEIGHTS_FILE).write_bytes(save(tensors))
        (folder / SPEC_FILE).write_text(json.dumps(spec, ensure_ascii=False, indent=1), "utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises ModelError."""
        if not (folder / SPEC_FILE).is_file():
            raise ModelError(
                f"{folder} has no {SPEC_FILE}; name a folder that `cropcube spectra train` wrote."
            )
        versions.refuse_newer(folder / SPEC_FILE, FORMAT_VERSION)
        try:
            spec = json.loads((folder / SPEC_FILE).read_bytes())
            del spec[versions.KEY]
            tensors = load((folder / WEIGHTS_FILE).read_bytes())
            spec["envelope"] = Envelope(tensors["shapes"], spec.pop("angle"))
            spec["wavelengths"] = np.array(spec["wavelengths"], np.float64)
            spec["classes"] = tuple(spec["classes"])
            spec["dropped"] = tuple(map(tuple, spec["dropped"]))
            model = cls(**spec, scorer=Scorer.from_tensors(tensors))
            shapes, classes = model.envelope.shapes, len(model.classes)
            if shapes.shape[1] != len(model.wavelengths) or (
                model.probabilities(shapes).shape != (classes, classes)
            ):
                raise ValueError
        except (OSError, SafetensorError, ValueError, LookupError, TypeError, AttributeError):
            raise ModelError(f"The model {folder} is damaged; copy it again or retrain.") from None
        return model
