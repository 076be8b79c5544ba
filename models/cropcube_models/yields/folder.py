"""A yield model on disk: its arrays as safetensors, and a JSON spec."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from cropcube_models import versions
from cropcube_models.errors import ModelError
from cropcube_models.yields.panel import State

SPEC_FILE = "yield-model.json"
WEIGHTS_FILE = "yield-model.safetensors"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class YieldSpec:
    model: str
    network: str | None
    target: str
    unit: str | None
    years: list[int]  # that it was trained on
    zones: list[str]
    bands: list[str]
    days: list[int] | None  # on which the steps end
    known: list[int]  # by band: how many steps it reads
    is_part_season: bool
    needed: int  # how far the seasons of training usually reached, in steps
    bins: int | None  # none for regional means
    edges: list[list[float]] | None
    season_start: str | None
    simulated: bool


def check_folder(folder: Path) -> None:
    """Raises ModelError unless the folder is new, empty or a yield model's that may go."""
    versions.refuse_newer(folder / SPEC_FILE, FORMAT_VERSION)
    is_used = folder.is_file() or any(folder.glob("*"))
    if is_used and not (folder / SPEC_FILE).exists():
        raise ModelError(f"{folder} holds something other than a yield model; name a new folder.")


def write_model(folder: Path, spec: YieldSpec, state: State) -> None:
    check_folder(folder)
    weights = save({name: np.asarray(values, order="C") for name, values in state.items()})
    digest = hashlib.sha256(weights).hexdigest()
    record = {versions.KEY: FORMAT_VERSION, "sha256": digest, **asdict(spec)}
    files = {SPEC_FILE: json.dumps(record, ensure_ascii=False).encode(), WEIGHTS_FILE: weights}
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, data in files.items():
            (folder / f"{name}.partial").write_bytes(data)
        for name in files:
            (folder / f"{name}.partial").replace(folder / name)
    finally:
        for name in files:
            (folder / f"{name}.partial").unlink(missing_ok=True)


def read_model(folder: Path) -> tuple[YieldSpec, State]:
    """Raises ModelError."""
    if not (folder / SPEC_FILE).is_file():
        raise ModelError(f"{folder} has no {SPEC_FILE}; name a folder that `yield train` wrote.")
    versions.refuse_newer(folder / SPEC_FILE, FORMAT_VERSION)
    try:
        record = json.loads((folder / SPEC_FILE).read_bytes())
        del record[versions.KEY]
        weights = (folder / WEIGHTS_FILE).read_bytes()
        if record.pop("sha256") != hashlib.sha256(weights).hexdigest():
            raise ValueError("the weights are not this spec's")
        return YieldSpec(**record), load(weights)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError):
        raise ModelError(f"The model in {folder} is damaged; copy it again or retrain.") from None
