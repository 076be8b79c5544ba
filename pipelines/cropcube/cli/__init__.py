"""The command line. It parses and prints; the work is in `cropcube.commands`."""

import gc
import os
import sys

from cropcube.errors import CropcubeError, InputError


def main() -> None:
    """Exit status: 0 done, 2 bad input, 1 any other failure, 130 interrupted."""
    # NumPy's BLAS has no work here, and its idle threads spin for a tenth of a second.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from cropcube.cli.app import app

    try:
        app(prog_name="cropcube")
    except (CropcubeError, OSError) as error:
        print(f"cropcube: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()
