"""Crop maps from satellite archives. Each command of the command line is a function here.

The functions load on first use, so importing cropcube costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cropcube.errors import CropcubeError, InputError, PartlyFailedError

if TYPE_CHECKING:
    from cropcube.commands.area import area
    from cropcube.commands.assess import assess
    from cropcube.commands.compare import compare
    from cropcube.commands.demo import demo
    from cropcube.commands.export import export
    from cropcube.commands.hectares import hectares
    from cropcube.commands.history import history
    from cropcube.commands.index import index
    from cropcube.commands.init import init
    from cropcube.commands.open_cube import open_cube
    from cropcube.commands.plan import plan
    from cropcube.commands.polygons import polygons
    from cropcube.commands.predict import predict
    from cropcube.commands.rotation import rotation
    from cropcube.commands.run import run
    from cropcube.commands.sample import sample
    from cropcube.commands.search import search
    from cropcube.commands.serve import serve
    from cropcube.commands.status import status
    from cropcube.commands.train import train

__all__ = [
    "CropcubeError",
    "InputError",
    "PartlyFailedError",
    "area",
    "assess",
    "compare",
    "demo",
    "export",
    "hectares",
    "history",
    "index",
    "init",
    "open_cube",
    "plan",
    "polygons",
    "predict",
    "rotation",
    "run",
    "sample",
    "search",
    "serve",
    "status",
    "train",
]


def __getattr__(name: str) -> Any:
    if name in ("spectra", "yields"):
        return import_module(f"cropcube.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'cropcube' has no attribute {name!r}")
    return getattr(import_module(f"cropcube.commands.{name}"), name)
