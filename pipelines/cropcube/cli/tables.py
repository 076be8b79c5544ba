"""Results as tables for people."""

from collections.abc import Iterable, Sequence
from functools import singledispatch
from pathlib import Path

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from cropcube import results

_GAPS_SHOWN = 12
# Names come from users' files, so nothing is read as markup.
_console = Console(highlight=False, markup=False, emoji=False)


def _say(text: str) -> None:
    _console.print(text, soft_wrap=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "n/a" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    listed = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column, header in enumerate(headers):
        is_text = any(isinstance(row[column], str) for row in listed)
        table.add_column(Text(header), justify="left" if is_text else "right", overflow="fold")
    for row in listed:
        table.add_row(*(Text(_cell(value)) for value in row))
    _console.print(table)


def _headline(accuracy: results.Json) -> str:
    return (
        f"overall accuracy {_cell(accuracy['overall'])}, kappa {_cell(accuracy['kappa'])}, "
        f"on {_cell(accuracy['pixels'])} pixels"
    )


def _accuracy(accuracy: results.Json) -> None:
    classes = accuracy["classes"]
    rows = zip(classes.items(), accuracy["confusion"], strict=True)
    _table(
        ["reference \\ map", *classes, "user's", "producer's", "F1"],
        ([name, *counts, s["users"], s["producers"], s["f1"]] for (name, s), counts in rows),
    )


@singledispatch
def show(result: object) -> None:
    raise TypeError(f"no table for {type(result).__name__}")


@show.register
def _map(result: results.MapResult) -> None:
    if result.accuracy is None:
        _say(f"{result.title}: accuracy is not measured: {result.note}")
        _table(["class", "pixel count"], result.pixels.items())
        return
    left_out = f" ({result.training_pixels:,} training pixels left out)"
    _say(
        f"{result.title}: {_headline(result.accuracy)}{left_out if result.training_pixels else ''}"
    )
    _accuracy(result.accuracy)


@show.register
def _run(result: results.RunResult) -> None:
    if result.description:
        _say(result.description)
    _table(
        ["step", "of", "computed", "kept"],
        (
            [step.step, step.title, step.computed, step.total - step.computed]
            for step in result.steps
        ),
    )
    for each in result.maps:
        _map(each)
    if result.accuracy and len(result.maps) > 1:
        _say(f"All maps: {_headline(result.accuracy)}")
    for each in result.maps:
        _say(f"Map:     {each.path}")
    _say(f"Catalog: {result.catalog}\nReport:  {result.report}")


@show.register
def _demo(result: results.DemoResult) -> None:
    if _console.is_terminal:
        _draw(result.picture)
    _run(result)
    _say(f"Picture: {result.picture} (simulated imagery, the map, and the simulated truth)")


def _draw(path: Path) -> None:
    """A picture in the terminal, two pixels to a character."""
    import imagecodecs

    picture = imagecodecs.png_decode(path.read_bytes())
    step = -(-picture.shape[1] // _console.width)
    colors = [[f"rgb({r},{g},{b})" for r, g, b, _ in row] for row in picture[::step, ::step]]
    for upper, lower in zip(colors[::2], colors[1::2], strict=False):
        _console.print(
            Text.assemble(*(("▀", f"{a} on {b}") for a, b in zip(upper, lower, strict=True)))
        )


@show.register
def _init(result: results.InitResult) -> None:
    _say(f"Wrote {result.job}. `cropcube plan` shows what it will read; `cropcube run` runs it.")


@show.register
def _plan(result: results.PlanResult) -> None:
    _table(
        ["step", "of", "pixels", "scenes", "passes", "tiles", "left", "to read", "memory"],
        (
            [
                s.step,
                s.title,
                f"{s.shape[1]} x {s.shape[0]}",
                s.scenes,
                s.passes,
                s.tiles,
                s.tiles_left,
                decimal(s.read_bytes),
                decimal(s.memory_bytes),
            ]
            for s in result.stacks
        ),
    )
    total = decimal(sum(stack.read_bytes for stack in result.stacks))
    _say(f"About {total} to read under a clear sky; cloudy blocks are skipped. Memory is per core.")
    gaps = [(stack, gap) for stack in result.stacks for gap in stack.gaps]
    for stack, gap in gaps[:_GAPS_SHOWN]:
        _say(f"Gap in {stack.title}, {gap.period}: {gap.uncovered:.0%} has no {gap.product} scene")
    if gaps[_GAPS_SHOWN:]:
        _say(f"--json lists {len(gaps) - _GAPS_SHOWN} more gaps.")
    for name, sites in result.models.items():
        _say(f"Train {name} on: {', '.join(sites)}")
    if result.maps:
        _say(f"Map: {', '.join(result.maps)}")
    _say(f"Output: {result.output}")


@show.register
def _status(result: results.StatusResult) -> None:
    rows = ([s.step, s.title, s.done, s.failed, s.left] for s in result.steps)
    _table(["step", "of", "done", "failed", "left"], rows)
    for step in result.steps:
        for failure in step.failures:
            _say(f"Failed in {step.step} {step.title}: {failure}")
    _say(f"{result.name} is {'complete' if result.complete else 'unfinished'}.")


@show.register
def _train(result: results.TrainResult) -> None:
    if result.validation:
        _say(f"Held-out blocks: {_headline(result.validation)}")
        _accuracy(result.validation)
    _say(f"Inputs: {result.periods} period(s) of {', '.join(result.bands)}")
    _say(f"Model:  {result.model} ({result.arch}, {result.parameters:,} weights)")


@show.register
def _predict(result: results.PredictResult) -> None:
    legend = ", ".join(f"{number} {name}" for number, name in enumerate(result.classes, 1))
    _say(f"Map: {result.map} (0 no data, {legend})")
    if result.confidence:
        _say(f"Confidence: {result.confidence}")
