"""Areas and rotations as CSV and xlsx tables."""

from collections.abc import Mapping

import pandas as pd

from cropcube.errors import InputError
from cropcube.results.maps import MapResult, RotationResult, in_unit
from cropcube.tables.read import read_table
from cropcube.tables.write import check_suffix, write_table
from cropcube_catalog.paths import AnyPath

WHOLE = "(all)"
_SIZES = {
    "counted": "pixel_count",
    "estimate": "estimate",
    "standard_error": "standard_error",
    "margin": "margin_95",
    "low": "low_95",
    "high": "high_95",
}
_DECIMALS = 4


def check_out(path: AnyPath) -> None:
    """Raises InputError unless the path is free, or holds an earlier table of this kind."""
    check_suffix(path)
    if path.exists():
        try:
            is_ours = any(str(name).startswith("pixel_count_") for name in read_table(path).frame)
        except InputError:
            is_ours = False
        if not is_ours:
            raise InputError(f"{path} exists and is not a table of areas; choose another name")


def write_areas(path: AnyPath, result: MapResult) -> None:
    """A row for each zone and class. A workbook has the accuracy and the notes too."""
    rows = [
        {"zone": _zone(entry["zone"]), "class": name, "pixels": sizes["pixels"]}
        | {f"{title}_{result.unit}": sizes[key] for key, title in _SIZES.items()}
        | {"sample_points": entry["points"], "note": entry["note"]}
        for entry in in_unit(result.hectares, result.unit)
        for name, sizes in entry["classes"].items()
    ]
    sheets = {"areas": pd.DataFrame(rows).round(_DECIMALS)}
    if accuracy := result.accuracy:
        counts = zip(accuracy["classes"].items(), accuracy["confusion"], strict=True)
        by_class = [
            {"reference": name}
            | {f"mapped as {to}": n for to, n in zip(accuracy["classes"], row, strict=True)}
            | scores
            for (name, scores), row in counts
        ]
        overall = {key: value for key, value in accuracy.items() if key.startswith("overall")}
        sheets["accuracy"] = pd.DataFrame([*by_class, {"reference": WHOLE, **overall}])
    _write(path, sheets, [*result.warnings, *result.notes])


def write_rotation(path: AnyPath, result: RotationResult) -> None:
    rows = [change | {"zone": _zone(change["zone"])} for change in result.changes]
    frame = pd.DataFrame(rows).rename(columns={"counted": f"pixel_count_{result.unit}"})
    _write(path, {"rotation": frame.round(_DECIMALS)}, result.notes)


def _zone(name: str | None) -> str:
    return WHOLE if name is None else name


def _write(path: AnyPath, sheets: Mapping[str, pd.DataFrame], notes: list[str]) -> None:
    if path.suffix.lower() != ".xlsx":
        write_table(path, next(iter(sheets.values())))
    else:
        write_table(path, {**sheets, "notes": pd.DataFrame({"note": notes})} if notes else sheets)
