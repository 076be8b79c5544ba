"""The command line. It parses and prints; the work is in `cropcube.commands`."""

import gc
import os
import sys

from cropcube.errors import CropcubeError
from cropcube.stopping import stoppable


def main() -> None:
    """Exit status: 0 done, 1 failed, 2 bad input, 3 partly failed, 130 Ctrl-C, 143 SIGTERM."""
    # NumPy's BLAS has no work here, and its idle threads spin for a tenth of a second.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from cropcube.cli.app import app

    try:
        with stoppable():
            app(prog_name="cropcube")
    except (CropcubeError, OSError) as error:
        from cropcube.progress import say

        is_wrong_path = isinstance(error, NotADirectoryError | FileExistsError | PermissionError)
        status = getattr(error, "exit_status", 2 if is_wrong_path else 1)
        say(f"cropcube: {error}", "error", exit_status=status)
        sys.exit(status)
    finally:
        gc.freeze()
