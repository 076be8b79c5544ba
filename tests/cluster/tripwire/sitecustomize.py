"""For runs on a disk, what the proxy is for S3. On PYTHONPATH, it loads into all their processes.

Each file that is about to take its name under $WATCHED is noted in $WRITES. At the $NTH that
matches $PATTERN, the driver is killed.
"""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

_DRIVER = int(os.environ.setdefault("DRIVER", str(os.getpid())))
_WATCHED, _WRITES = os.environ["WATCHED"] + os.sep, Path(os.environ["WRITES"])


def _watch(event, arguments):
    if event == "os.rename" and (target := str(arguments[1])).startswith(_WATCHED):
        with _WRITES.open("a") as file:
            file.write(target.removeprefix(_WATCHED) + "\n")
        if pattern := os.environ.get("PATTERN"):
            count = sum(bool(re.search(pattern, name)) for name in _WRITES.read_text().splitlines())
            if count >= int(os.environ["NTH"]):
                os.environ["PATTERN"] = ""
                with suppress(ProcessLookupError):
                    os.kill(_DRIVER, signal.SIGKILL)


sys.addaudithook(_watch)
