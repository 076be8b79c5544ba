"""What the spectra commands return."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cropcube.spectra.reading.spectra import Spectra
from cropcube_models.spectra.axis import Floats


@dataclass(frozen=True)
class Summary:
    """The spectra that were used."""

    spectra: int
    bands: int
    first: float  # nm, or a band number
    last: float
    is_numbered: bool
    units: str
    notes: tuple[str, ...]


def summary_of(
    spectra: Spectra, count: int, wavelengths: Floats, notes: Sequence[str] = ()
) -> Summary:
    first, last = wavelengths[[0, -1]].tolist()
    everything = (*spectra.notes, *notes)
    return Summary(
        count, len(wavelengths), first, last, spectra.is_numbered, spectra.units, everything
    )


@dataclass(frozen=True)
class Candidate:
    """Cross-validated figures. One that fell behind was stopped on fewer spectra."""

    method: str
    preprocessing: str
    setting: dict[str, float]
    accuracy: float
    loss: float
    spectra: int


@dataclass(frozen=True)
class Trained:
    model: Path
    input: Summary
    classes: tuple[str, ...]
    chosen: Candidate
    candidates: tuple[Candidate, ...]
    validation: dict[str, Any]  # the chosen candidate's cross-validated accuracy, by class


@dataclass(frozen=True)
class Predicted:
    output: Path
    input: Summary
    counts: dict[str, int]
    unusual: int
    accuracy: dict[str, Any] | None  # if the input has the model's label column


@dataclass(frozen=True)
class Converted:
    output: Path
    input: Summary


@dataclass(frozen=True)
class Compared:
    input: Summary
    splits: int
    accuracy: dict[str, dict[str, float]]  # by method and preprocessing: the mean over splits
    default: float | None  # of what `train` chooses on each training part
    choices: tuple[str, ...]


@dataclass(frozen=True)
class StableBand:
    preprocessing: str
    start: float  # nm
    end: float
    centre: float
    score: float
    feature: str | None
    sensors: dict[str, list[str]]  # the bands of each sensor that overlap it


@dataclass(frozen=True)
class SensorAccuracy:
    sensor: str
    bands: tuple[str, ...]
    missing: tuple[str, ...]  # bands that the spectra do not cover
    method: str | None
    accuracy: float | None  # cross-validated


@dataclass(frozen=True)
class Selected:
    input: Summary
    bands: tuple[StableBand, ...]
    thresholds: dict[str, float]  # by preprocessing
    chance: dict[str, float]  # the highest score under permuted labels
    sensors: tuple[SensorAccuracy, ...]
    table: Path | None
    plot: Path | None
