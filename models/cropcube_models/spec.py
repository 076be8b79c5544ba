"""The JSON half of a model folder, and whether some imagery fits the model."""

import json
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Self

from cropcube_models.classes import ClassScheme
from cropcube_models.errors import ModelError

SPEC_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"
FORMAT_VERSION = 1

Period = tuple[str, str]
"""First and last day as 'MM-DD'. A period may run over New Year."""

_YEAR_DAYS = 366
_MIN_SHIFT_DAYS, _MAX_SHIFT_DAYS = 5, 45


@dataclass(frozen=True)
class Inputs:
    """Bands and periods (None where undated). `named` is false if band names are placeholders."""

    bands: tuple[str, ...]
    periods: tuple[Period | None, ...]
    sensor: str | None
    named: bool

    def __post_init__(self) -> None:
        if not self.bands or not self.periods:
            raise ModelError("The imagery has no bands or no periods; give at least one of each.")
        for period in self.periods:
            for day in period or ():
                _day_of_year(day)


@dataclass(frozen=True)
class Normalisation:
    """The network sees (reflectance - mean) / std, with one entry a band for all periods."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class ModelSpec:
    """Everything about a trained model but its weights.

    A window must start at a multiple of `stride` and reach `halo` pixels beyond those it maps.
    """

    arch: str
    arch_settings: dict[str, Any]
    inputs: Inputs
    normalisation: Normalisation
    classes: ClassScheme
    halo: int
    stride: int
    parameters: int
    training: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    units: str = "reflectance"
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
        if int(data["halo"]) < 0 or int(data["stride"]) < 1:
            raise ValueError("the halo or the stride is out of range")
        return cls(
            arch=str(data["arch"]),
            arch_settings=dict(data["arch_settings"]),
            inputs=inputs,
            normalisation=Normalisation(mean, std),
            classes=ClassScheme.from_json(data["classes"]),
            halo=int(data["halo"]),
            stride=int(data["stride"]),
            parameters=int(data["parameters"]),
            training=dict(data["training"]),
            provenance=dict(data["provenance"]),
            units=str(data["units"]),
            format_version=data["format_version"],
        )


def read_spec(folder: Path) -> ModelSpec:
    """Raises ModelError if the folder is missing, incomplete, damaged or of a newer format."""
    for name in (SPEC_FILE, WEIGHTS_FILE):
        if not (folder / name).is_file():
            raise ModelError(
                f"There is no model at {folder} ({name} is missing); "
                "give the folder that training wrote."
            )
    path = folder / SPEC_FILE
    try:
        data = json.loads(path.read_text(encoding="utf-8"))
        if data["format_version"] <= FORMAT_VERSION:
            return ModelSpec.from_json(data)
    except (OSError, ValueError, LookupError, TypeError, ModelError) as error:
        cause = f"no {error} in it" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelError(
            f"{path} cannot be read ({cause}); copy the model folder again or retrain."
        ) from error
    raise ModelError(
        f"The model at {folder} has format {data['format_version']} and this version reads up to "
        f"{FORMAT_VERSION}; upgrade cropcube."
    )


def write_spec(folder: Path, spec: ModelSpec) -> None:
    """Write `model.json` in one step, so that no reader sees half of it."""
    text = json.dumps(spec.to_json(), indent=2, ensure_ascii=False, allow_nan=False)
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{SPEC_FILE}.partial"
    partial.write_text(text + "\n", encoding="utf-8")
    partial.replace(folder / SPEC_FILE)


def match_inputs(model: Inputs, offered: Inputs) -> tuple[int, ...]:
    """Indices of the offered bands in the model's order.

    Raises ModelError if the bands or the periods are not those that the model was trained on.
    """
    _match_periods(model.periods, offered.periods)
    wanted = model.bands
    names = [band.casefold() for band in offered.bands]
    same_names = sorted(names) == sorted(band.casefold() for band in wanted)
    if not (same_names or (model.named and offered.named)):
        if len(offered.bands) != len(wanted):
            listed = f" ({', '.join(wanted)})" if model.named else ""
            raise ModelError(
                f"The model takes {len(wanted)} band(s) a period{listed} but the imagery has "
                f"{len(offered.bands)}; give the bands it was trained on, in the same order."
            )
        return tuple(range(len(wanted)))
    missing = [band for band in wanted if band.casefold() not in names]
    if missing:
        raise ModelError(
            f"The model needs the band(s) {', '.join(missing)} but the imagery has "
            f"{', '.join(offered.bands)}; add them, or train a model on these bands."
        )
    repeated = [band for band in wanted if names.count(band.casefold()) > 1]
    if repeated:
        raise ModelError(f"The imagery has several bands named {repeated[0]}; keep one a period.")
    return tuple(names.index(band.casefold()) for band in wanted)


def _match_periods(wanted: tuple[Period | None, ...], offered: tuple[Period | None, ...]) -> None:
    if len(wanted) != len(offered):
        dates = ", ".join(" to ".join(period) for period in wanted if period)
        raise ModelError(
            f"The model takes {len(wanted)} period(s){f' ({dates})' if dates else ''} but the "
            f"imagery has {len(offered)}; use the model's periods, or train a model on these."
        )
    for number, (ours, theirs) in enumerate(zip(wanted, offered, strict=True), 1):
        if ours is None or theirs is None:
            continue
        (middle, length), (other_middle, other_length) = _span(ours), _span(theirs)
        shift = abs(middle - other_middle) % _YEAR_DAYS
        # Within half its length, the middle of the shorter period still lies in the longer.
        allowed = min(max(length / 2, other_length / 2, _MIN_SHIFT_DAYS), _MAX_SHIFT_DAYS)
        if min(shift, _YEAR_DAYS - shift) > allowed:
            raise ModelError(
                f"Period {number} of the imagery ({' to '.join(theirs)}) is another season than "
                f"the model's ({' to '.join(ours)}); use periods within {allowed:.0f} days of "
                "the model's, or train a model on these."
            )


def _span(period: Period) -> tuple[float, int]:
    """The middle as a day of the year, and the length in days."""
    first, last = map(_day_of_year, period)
    days = (last - first) % _YEAR_DAYS
    return first + days / 2, days + 1


def _day_of_year(day: str) -> int:
    try:
        return date.fromisoformat(f"2000-{day}").timetuple().tm_yday  # a leap year has 02-29
    except ValueError:
        raise ModelError(f"'{day}' is not a day of the year; write it as MM-DD.") from None
