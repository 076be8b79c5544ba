"""What a feature's benchmark is, and how it is run.

Each side is a line for the shell, and runs in an empty folder of its own. cropcube runs twice, as
a command and as a call. The peer's one run gives both its whole script's time and its call's. A
call is always the first of a new process, timed after the imports.
"""

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.contest import PEER_ENVIRONMENT, REPOSITORY
from benchmarks.measure import measure
from benchmarks.suite.call import SECONDS

SCALES = {"small": 1, "large": 10}
CROPCUBE = str(Path(sys.executable).with_name("cropcube"))
_RESULT = "result.json"


@dataclass(frozen=True)
class Verdict:
    text: str
    passed: bool


@dataclass(frozen=True)
class Trial:
    """`check` gets the folder in which cropcube ran, and the peer's if there is one."""

    input: str
    command: str | None
    python: str | None
    peer: str | None
    check: Callable[[Path, Path], Verdict]


@dataclass(frozen=True)
class Feature:
    """`trial` makes the inputs for a scale of 1 or 10, or finds them made."""

    name: str
    peer: str | None
    trial: Callable[[int], Trial]
    sizes: tuple[str, ...] = tuple(SCALES)


@dataclass(frozen=True)
class Timing:
    whole: float  # seconds
    call: float | None
    cpu: float
    memory: int  # bytes, of all its processes


def command(*arguments: object) -> str:
    return f"{shlex.join([CROPCUBE, *map(str, arguments)])} > {_RESULT}"


def python(imports: str, expression: str) -> str:
    call = [sys.executable, "-m", "benchmarks.suite.call", imports, expression]
    return f"{shlex.join(call)} > {_RESULT}"


def calling(function: str, *arguments: object, loads: str = "", **options: object) -> str:
    """A call of `module:name`. `loads` are the modules that it imports only on the way."""
    module, name = function.split(":")
    given = [repr(_plain(each)) for each in arguments]
    given += [f"{key}={_plain(each)!r}" for key, each in options.items()]
    imports = f"from {module} import {name}" + (f"; import {loads}" if loads else "")
    return python(imports, f"{name}({', '.join(given)})")


def peer(function: str, *arguments: object, loads: str = "") -> str:
    return tuned(calling(f"benchmarks.peers.{function}", *arguments, loads=loads))


def tuned(line: str) -> str:
    """With the GDAL and allocator settings that suit the peers."""
    return f"env {' '.join(PEER_ENVIRONMENT)} {line}"


def _plain(value: object) -> object:
    return str(value) if isinstance(value, Path) else value


def result(folder: Path) -> Any:
    """What the command printed, or the call returned."""
    return json.loads((folder / _RESULT).read_text())


def equal(share: float, least: float, of: str = "values") -> Verdict:
    return Verdict(f"{share:.2%} of {of} equal", bool(share >= least))


def as_accurate(ours: float, theirs: float) -> Verdict:
    return Verdict(f"accuracy {ours:.3f}, peer's {theirs:.3f}", bool(ours >= theirs - 0.02))


@dataclass(frozen=True)
class Runner:
    """A line that two features share runs once."""

    scratch: Path
    _done: dict[str, tuple[Timing, Path]] = field(default_factory=dict)

    def run(self, line: str) -> tuple[Timing, Path]:
        if line not in self._done:
            (folder := self.scratch / str(len(list(self.scratch.iterdir())))).mkdir()
            used = measure(["env", f"PYTHONPATH={REPOSITORY}", "sh", "-c", line], folder)
            call = float((folder / SECONDS).read_text()) if (folder / SECONDS).exists() else None
            self._done[line] = Timing(used.wall, call, used.cpu, used.memory), folder
        return self._done[line]
