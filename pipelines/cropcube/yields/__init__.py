"""Yield forecasts from zone histograms or regional means. The functions load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cropcube.yields.evaluation import evaluate
    from cropcube.yields.prediction import predict
    from cropcube.yields.training import train

__all__ = ["evaluate", "predict", "train"]
_MODULES = {"evaluate": "evaluation", "predict": "prediction", "train": "training"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
