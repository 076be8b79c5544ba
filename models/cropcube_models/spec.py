"""The JSON half of a model folder."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from cropcube_models.classes import ClassScheme
from cropcube_models.domain import Domain
from cropcube_models.errors import ModelError
from cropcube_models.inputs import Inputs
from cropcube_models.season import Floats
from cropcube_models.versions import refuse_newer

SPEC_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Normalisation:
    """The network sees (reflectance - mean) / std, with one entry a band for all periods."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, series: Floats) -> Self:
        """From (pixel, period, band) reflectance that is NaN where cloudy."""
        clear = series[np.isfinite(series).all(axis=2)].astype(np.float64)
        # A few saturated pixels would otherwise squash all the others.
        clear = clear.clip(*np.quantile(clear, [0.001, 0.999], axis=0))
        std = np.where(np.ptp(clear, axis=0) > 0, clear.std(axis=0), 1.0)
        return cls(tuple(clear.mean(axis=0).tolist()), tuple(std.tolist()))


@dataclass(frozen=True)
class ModelSpec:
    """Everything about a trained model but its weights.

    A window must start at a multiple of `stride` and reach `halo` pixels beyond those it maps.
    With a `window`, what it maps is one square of that side, counted from the grid's corner.
    """

    arch: str
    arch_settings: dict[str, Any]
    inputs: Inputs
    normalisation: Normalisation
    classes: ClassScheme
    halo: int
    stride: int
    parameters: int
    canopy: bool = False
    """Which of the two kinds of `Features` the network sees."""
    domain: Domain | None = None
    training: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    units: str = "reflectance"
    window: int | None = None
    format_version: int = FORMAT_VERSION

    def to_json(self) -> dict[str, Any]:
        """The content of `model.json`."""
        data = {"format_version": self.format_version, **asdict(self)}
        return {**data, "classes": self.classes.to_json()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """The spec that `to_json` wrote."""
        given = data["inputs"]
        periods = tuple(None if days is None else (days[0], days[1]) for days in given["periods"])
        inputs = Inputs(tuple(given["bands"]), periods, given["sensor"], given["named"])
        mean, std = (tuple(map(float, data["normalisation"][key])) for key in ("mean", "std"))
        if not len(mean) == len(std) == len(inputs.bands) or min(std) <= 0:
            raise ValueError("the normalisation does not fit the bands")
        window = None if data.get("window") is None else int(data["window"])
        if int(data["halo"]) < 0 or int(data["stride"]) < 1 or (window or 1) < 0:
            raise ValueError("the halo, the stride or the window is out of range")
        return cls(
            arch=str(data["arch"]),
            arch_settings=dict(data["arch_settings"]),
            inputs=inputs,
            normalisation=Normalisation(mean, std),
            classes=ClassScheme.from_json(data["classes"]),
            halo=int(data["halo"]),
            stride=int(data["stride"]),
            parameters=int(data["parameters"]),
            canopy=bool(data["canopy"]),
            domain=data["domain"] and Domain.from_json(data["domain"]),
            training=dict(data["training"]),
            provenance=dict(data["provenance"]),
            units=str(data["units"]),
            window=window,
            format_version=int(data["format_version"]),
        )


def read_spec(folder: Path) -> ModelSpec:
    """Raises ModelError if the folder is missing, incomplete, damaged or of a newer format."""
    refuse_newer(path := folder / SPEC_FILE, FORMAT_VERSION)
    for name in (SPEC_FILE, WEIGHTS_FILE):
        if not (folder / name).is_file():
            raise ModelError(
                f"There is no model at {folder} ({name} is missing); "
                "give the folder that training wrote."
            )
    try:
        return ModelSpec.from_json(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, LookupError, TypeError, ModelError) as error:
        cause = f"no {error} in it" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelError(
            f"{path} cannot be read ({cause}); copy the model folder again or retrain."
        ) from error


def write_spec(folder: Path, spec: ModelSpec) -> None:
    """Write `model.json` in one step, so that no reader sees half of it."""
    text = json.dumps(spec.to_json(), indent=2, ensure_ascii=False, allow_nan=False)
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{SPEC_FILE}.partial"
    partial.write_text(text + "\n", encoding="utf-8")
    partial.replace(folder / SPEC_FILE)
