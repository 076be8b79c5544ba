"""Importing libraries without the others that they load wherever they find them.

Those take a third of the time of a small command. This is for the command line only: a program
may want the rest.
"""

import sys
from importlib import import_module
from typing import Any

_NEEDLESS = {
    "odc.geo": {"dask"},  # only for xarray, which the commands that ask for this never use
    "pyogrio": {"geopandas", "pandas", "pyarrow"},  # its raw reader and writer need none
}


def import_alone(library: str) -> None:
    """Does nothing if one of the others is loaded already."""
    if _NEEDLESS[library] & sys.modules.keys():
        return
    hidden: dict[str, Any] = dict.fromkeys(_NEEDLESS[library])
    sys.modules.update(hidden)
    try:
        import_module(library)
    finally:
        for name in hidden:
            del sys.modules[name]
