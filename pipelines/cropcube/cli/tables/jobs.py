"""Plans, runs and the state of jobs."""

from pathlib import Path

from rich.filesize import decimal
from rich.text import Text

from cropcube.cli.tables import console, say, show, table
from cropcube.cli.tables.areas import headline
from cropcube.cli.tables.histograms import show_histograms, show_yields
from cropcube.results.experiment import ExperimentResult
from cropcube.results.jobs import DemoResult, InitResult, PlanResult, RunResult, StatusResult

_GAPS_SHOWN = 12


@show.register
def _run(result: RunResult) -> None:
    if result.description:
        say(result.description)
    table(
        ["step", "of", "computed", "kept"],
        (
            [step.step, step.title, step.computed, step.total - step.computed]
            for step in result.steps
        ),
    )
    for each in result.maps:
        show(each)
    if result.accuracy and len(result.maps) > 1:
        say(f"All maps: {headline(result.accuracy)}")
    for rotation in result.rotations:
        show(rotation)
    if result.experiment:
        _experiment(result.experiment)
    if result.histograms:
        show_histograms(result.histograms)
    if result.yields:
        show_yields(result.yields)
    if result.histograms:
        say(f"Counts:  {result.histograms.path}")
    for each in result.maps:
        say(f"Map:     {each.path}")
    if result.catalog:
        say(f"Catalog: {result.catalog}\nReport:  {result.report}")


def _experiment(result: ExperimentResult) -> None:
    models, rows = result.matrix()
    table(["overall accuracy", *models], ([title, *row] for title, row in rows.items()))
    if result.seasons:
        table(
            ["model", "year", "site", "overall", "with other periods", "overall"],
            ([e.model, str(e.year), e.usual, e.before, e.site, e.after] for e in result.seasons),
        )
    for note in result.notes:
        say(note)
    say(f"Tests:   {result.folder}")


@show.register
def _demo(result: DemoResult) -> None:
    if console.is_terminal:
        _draw(result.picture)
    _run(result)
    say(f"Picture: {result.picture} (simulated imagery, the map, and the simulated truth)")


def _draw(path: Path) -> None:
    """A picture in the terminal, two pixels to a character."""
    import imagecodecs

    picture = imagecodecs.png_decode(path.read_bytes())
    step = -(-picture.shape[1] // console.width)
    colors = [[f"rgb({r},{g},{b})" for r, g, b, _ in row] for row in picture[::step, ::step]]
    for upper, lower in zip(colors[::2], colors[1::2], strict=False):
        console.print(
            Text.assemble(*(("▀", f"{a} on {b}") for a, b in zip(upper, lower, strict=True)))
        )


@show.register
def _init(result: InitResult) -> None:
    say(f"Wrote {result.job}. `cropcube plan` shows what it will read; `cropcube run` runs it.")


@show.register
def _plan(result: PlanResult) -> None:
    table(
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
    say(f"About {total} to read under a clear sky; cloudy blocks are skipped. Memory is per core.")
    gaps = [(stack, gap) for stack in result.stacks for gap in stack.gaps]
    for stack, gap in gaps[:_GAPS_SHOWN]:
        say(f"Gap in {stack.title}, {gap.period}: {gap.uncovered:.0%} has no {gap.product} scene")
    if gaps[_GAPS_SHOWN:]:
        say(f"--json lists {len(gaps) - _GAPS_SHOWN} more gaps.")
    if gaps:
        say("Gaps stay empty. If they are many, choose other periods, or another product.")
    for name, sites in result.models.items():
        say(f"Train {name} on: {', '.join(sites)}")
    if result.maps:
        say(f"Map: {', '.join(result.maps)}")
    if result.zones:
        say(f"Zones with histograms: {result.zones:,}")
    for warning in result.warnings:
        say(warning)
    say(f"Output: {result.output}")


@show.register
def _status(result: StatusResult) -> None:
    rows = ([s.step, s.title, s.done, s.failed, s.left] for s in result.steps)
    table(["step", "of", "done", "failed", "left"], rows)
    for step in result.steps:
        for failure in step.failures:
            say(f"Failed in {step.step} {step.title}: {failure}")
    say(f"{result.name} is {'complete' if result.complete else 'unfinished'}.")
