"""Results as tables for people. Each module here registers its results with `show`."""

from collections.abc import Iterable, Sequence
from functools import singledispatch

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Names come from users' files, so nothing is read as markup.
console = Console(highlight=False, markup=False, emoji=False)
if not console.is_terminal:
    console.width = 1000  # a log or a pipe has no edge, and a folded name cannot be searched for


def say(text: str) -> None:
    console.print(text, soft_wrap=True)


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "n/a" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, is_tight: bool = False
) -> None:
    listed = list(rows)
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=0 if is_tight else (0, 1))
    for column, header in enumerate(headers):
        is_text = any(isinstance(row[column], str) for row in listed)
        drawn.add_column(Text(header), justify="left" if is_text else "right", overflow="fold")
    for row in listed:
        drawn.add_row(*(Text(cell(value)) for value in row))
    console.print(drawn)


@singledispatch
def show(result: object) -> None:
    raise TypeError(f"no table for {type(result).__name__}")
