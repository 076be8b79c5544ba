"""Crop spectra: the functions behind `cropcube spectra`, and scikit-learn estimators.

They load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cropcube.spectra.comparison import compare
    from cropcube.spectra.conversion import convert
    from cropcube.spectra.prediction import predict
    from cropcube.spectra.reading.sources import read
    from cropcube.spectra.selection import bands
    from cropcube.spectra.training import train
    from cropcube_models.spectra.estimators import (
        BandSelector,
        SpectraClassifier,
        SpectraPreprocessor,
    )

__all__ = [
    "BandSelector",
    "SpectraClassifier",
    "SpectraPreprocessor",
    "bands",
    "compare",
    "convert",
    "predict",
    "read",
    "train",
]
_MODULES = {
    "bands": "cropcube.spectra.selection",
    "compare": "cropcube.spectra.comparison",
    "convert": "cropcube.spectra.conversion",
    "predict": "cropcube.spectra.prediction",
    "read": "cropcube.spectra.reading.sources",
    "train": "cropcube.spectra.training",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'cropcube.spectra' has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, "cropcube_models.spectra.estimators")), name)
