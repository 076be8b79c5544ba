"""Accuracy and areas of a map."""

from collections.abc import Sequence
from itertools import groupby

from cropcube.cli.tables import cell, say, show, table
from cropcube.results import Json
from cropcube.results.maps import AreaResult, MapResult, RotationResult, SampleResult, in_unit
from cropcube.wording import some

_WHOLE = "(all)"


def headline(accuracy: Json) -> str:
    counted = "sample points, weighted by area" if "proportions" in accuracy else "pixels"
    return (
        f"overall accuracy {_with_margin(accuracy, 'overall')}, kappa {cell(accuracy['kappa'])}, "
        f"on {cell(accuracy['pixels'])} {counted}"
    )


def accuracy_table(accuracy: Json) -> None:
    classes = accuracy["classes"]
    rows = zip(classes.items(), accuracy["confusion"], strict=True)
    table(
        ["reference \\ map", *classes, "user's", "producer's", "F1", "IoU"],
        (
            [name, *counts, *(_with_margin(s, key) for key in ("users", "producers", "f1", "iou"))]
            for (name, s), counts in rows
        ),
        is_tight=True,  # or three classes would break their numbers at 80 columns
    )


def _with_margin(figures: Json, key: str) -> str:
    margin = figures.get(f"{key}_margin")
    return cell(figures.get(key)) + (f"±{cell(margin)}" if margin else "")


def _size(value: float | None, whole: float) -> float | None:
    """Whole units, unless the area is so small that they would hide something."""
    return round(value) if value is not None and whole >= 1000 else value


def _area_table(entries: Sequence[Json], unit: str) -> None:
    is_estimated = any(not entry["note"] for entry in entries)
    keys = ["counted", *(["estimate", "margin"] if is_estimated else [])]
    headers = ["zone", "class", f"pixel count, {unit}", f"estimate, {unit}", "± (95%)"]
    rows = [
        [entry["zone"] or _WHOLE, name, *(_size(sizes[key], entry["area"]) for key in keys)]
        for entry in entries
        for name, sizes in entry["classes"].items()
    ]
    first = int(len(entries) == 1)
    table(headers[first : len(keys) + 2], [row[first:] for row in rows])
    for note in dict.fromkeys(entry["note"] for entry in entries if entry["note"]):
        zones = [entry["zone"] or _WHOLE for entry in entries if entry["note"] == note]
        listed = some(zones, 5)
        say(f"No interval{f' for {listed}' if is_estimated else ''}: {note}.")


def _remarks(notes: Sequence[str], files: Sequence[object]) -> None:
    for note in notes:
        say(f"Note: {note}.")
    for file in files:
        say(f"Wrote {file}")


@show.register
def _map(result: MapResult) -> None:
    if result.accuracy is None:
        say(f"{result.title}: accuracy is not measured: {result.note}")
    else:
        left = result.training_pixels
        left_out = f" ({left:,} on training ground left out)" if left else ""
        say(f"{result.title}: {headline(result.accuracy)}{left_out}")
        accuracy_table(result.accuracy)
    if result.hectares:
        _area_table(in_unit(result.hectares, result.unit), result.unit)
    else:
        table(["class", "pixel count"], result.pixels.items())
    for warning in result.warnings:
        say(f"Warning: {warning}")
    _remarks(result.notes, [result.path.parent / name for name in result.tables])


@show.register
def _area(result: AreaResult) -> None:
    say(f"{result.title}: {result.areas[0]['area']:,.1f} {result.unit} of ground")
    _area_table(result.areas, result.unit)
    _remarks(result.notes, [result.out] if result.out else [])


@show.register
def _sample(result: SampleResult) -> None:
    table(
        ["zone", "stratum", "ha", "points", "inclusion probability"],
        (
            [s["zone"] or _WHOLE, s["class"], s["hectares"], s["points"], f"{s['probability']:.3g}"]
            for s in result.strata
        ),
    )
    margins = ", ".join(f"{name} ±{share:.1%}" for name, share in result.precision.items())
    say(f"Margins to expect at the planned accuracy: {margins}")
    say(f"Label the {result.points:,} points of {result.sheet} in order, without seeing the map.")
    say(f"Keep {result.design} from the labeller; `cropcube assess` needs it.")


@show.register
def _rotation(result: RotationResult) -> None:
    for maps, group in groupby(result.changes, lambda c: (c["from_map"], c["to_map"])):
        changes = list(group)
        whole = sum(change["counted"] for change in changes if change["zone"] is None)
        say(f"{maps[0]} (rows) to {maps[1]} (columns), pixel counts in {result.unit}")
        table(
            ["zone", "from", *dict.fromkeys(change["to"] for change in changes)],
            (
                [zone or _WHOLE, was, *(_size(change["counted"], whole) for change in row)]
                for (zone, was), row in groupby(changes, lambda c: (c["zone"], c["from"]))
            ),
        )
    _remarks(result.notes, result.tables)
