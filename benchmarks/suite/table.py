"""The results, kept by feature and size so that the suite can be run in parts."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.suite.harness import Timing

_HEAD = """\
| Feature | Peer | Command, s | Peer, s | Speed | Small | Call, s | Speed | Small | Growth | GiB \
| Peer's GiB |
|---|---|---|---|---|---|---|---|---|---|---|---|
"""
_INPUTS = "\n| Feature | Large input | Check |\n|---|---|---|\n"


@dataclass(frozen=True)
class Row:
    feature: str
    size: str
    input: str
    peer_name: str | None
    command: Timing | None
    python: Timing | None
    peer: Timing | None
    check: str
    passed: bool

    @property
    def ours(self) -> Timing:
        return self.command or self.python

    @property
    def command_speed(self) -> float | None:
        return self.command and self.peer and self.peer.whole / self.command.whole

    @property
    def call_speed(self) -> float | None:
        return self.python and self.peer and self.peer.call / self.python.call

    def __str__(self) -> str:
        parts = [
            f"{name} {each.whole:.2f} s ({each.cpu:.1f} CPU, call {_shown(each.call, '{:.2f}')})"
            for name in ("command", "python", "peer")
            if (each := getattr(self, name))
        ]
        return f"{self.feature}, {self.size}: {', '.join(parts)}; {_checked(self)}"


def save(folder: Path, row: Row, order: list[str]) -> None:
    """Put a row into results.json, and write results.md anew."""
    path = folder / "results.json"
    records = json.loads(path.read_text()) if path.exists() else []
    rows = {(each.feature, each.size): each for each in (*map(_row, records), row)}
    path.write_text(json.dumps([asdict(each) for each in rows.values()], indent=1))
    figures, inputs = _HEAD, _INPUTS
    for name in order:
        small, large = rows.get((name, "small")), rows.get((name, "large"))
        if shown := large or small:
            figures += f"| {' | '.join(_cells(shown, small if large else None))} |\n"
            inputs += f"| {name} | {shown.input} | {_checked(shown)} |\n"
    (folder / "results.md").write_text(figures + inputs)


def _row(record: dict) -> Row:
    sides = ("command", "python", "peer")
    return Row(**record | {side: Timing(**record[side]) for side in sides if record[side]})


def _cells(large: Row, small: Row | None) -> list[str]:
    def work(row: Row) -> float:
        return row.python.call if row.python else row.command.whole

    memory = [row.ours.memory / 2**30 for row in (small, large) if row]
    return [
        large.feature,
        large.peer_name or "none",
        _shown(large.command and large.command.whole, "{:.2f}"),
        _shown(large.peer and large.peer.whole, "{:.1f}"),
        _shown(large.command_speed, "**{:.1f}x**"),
        _shown(small and small.command_speed, "{:.1f}x"),
        _shown(large.python and large.python.call, "{:.2f}"),
        _shown(large.call_speed, "**{:.1f}x**"),
        _shown(small and small.call_speed, "{:.1f}x"),
        _shown(small and work(large) / work(small), "{:.1f}"),
        " to ".join(f"{each:.2f}" for each in memory),
        _shown(large.peer and large.peer.memory / 2**30, "{:.2f}"),
    ]


def _checked(row: Row) -> str:
    return row.check if row.passed else f"FAILED: {row.check}"


def _shown(value: float | None, form: str) -> str:
    return "" if value is None else form.format(value)
