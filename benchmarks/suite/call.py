"""Time an expression in a new process: `python -m benchmarks.suite.call IMPORTS EXPRESSION`.

Its value goes to standard output as JSON, as a command's would, and its time to a file.
"""

import json
import sys
import time
from dataclasses import asdict, is_dataclass
from pathlib import Path

SECONDS = "seconds.txt"


def main(imports: str, expression: str) -> None:
    names: dict[str, object] = {}
    exec(imports, names)
    start = time.perf_counter()
    value = eval(expression, names)
    Path(SECONDS).write_text(repr(time.perf_counter() - start))
    print(json.dumps(value, default=lambda part: asdict(part) if is_dataclass(part) else str(part)))


if __name__ == "__main__":
    main(*sys.argv[1:])
