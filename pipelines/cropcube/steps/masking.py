"""A mask, such as a cropland map, outside which a crop map shows no crop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.errors import InputError, as_input_error
from cropcube.reading.datasets import open_dataset
from cropcube.reading.field_options import FieldOptions, is_field_data
from cropcube.reading.labels import Labels
from cropcube.space.windows import Window
from cropcube.store.cog import read_map_header
from cropcube_catalog.paths import AnyPath
from cropcube_models.classes import SCHEMES, ClassScheme, custom_scheme

_OUTSIDE, _PEEK = 2, 1024


@dataclass(frozen=True)
class Mask:
    """Class 1 of `labels` is inside. A map's pixel follows what covers most of it."""

    labels: Labels

    @classmethod
    def open(cls, path: AnyPath, keep: Sequence[int | str], grid: GeoBox) -> "Mask":
        """From polygons, or from a raster's classes or codes to `keep`. Raises InputError."""
        with as_input_error("the mask: "):
            if is_field_data(path) and keep:
                raise InputError(f"all the polygons of {path} count, so name nothing to keep")
            scheme = SCHEMES["binary"] if is_field_data(path) else _scheme(path, keep)
            labels = Labels.from_files([str(path)], grid, scheme, None, FieldOptions("none"))
        if not labels.files:
            raise InputError(f"the mask {path} does not overlap the map; check where it lies")
        return cls(labels)

    def near(self, window: Window) -> "Mask":
        return replace(self, labels=self.labels.near(window))

    def limit(
        self,
        window: Window,
        classes: NDArray[np.uint8],
        confidence: NDArray[np.uint8],
        names: Sequence[str],
    ) -> None:
        """Outside the mask a map becomes "other", or no data if it has no such class.

        Where the mask itself has no data, the map stays as it is.
        """
        outside = (self.labels.read(window) == _OUTSIDE) & (classes > 0)
        other = _other(names)
        classes[outside], confidence[outside] = other, 100 if other else 0


def _other(names: Sequence[str]) -> int:
    return next((number for number, name in enumerate(names, 1) if name.lower() == "other"), 0)


def _scheme(path: AnyPath, keep: Sequence[int | str]) -> ClassScheme:
    tags = read_map_header(path)[1]
    with open_dataset(str(path)) as dataset:
        if dataset.descriptions[0] == "confidence":
            raise InputError(f"{path} holds confidence, not classes; give the map beside it")
        if dataset.driver == "JPEG" and not keep:  # whose noise is no code
            return SCHEMES["binary"]
    names = [name.casefold() for name in tags.classes.names] if tags else []
    codes = []
    for each in (str(each).strip().casefold() for each in keep):
        is_code = each.isdecimal() and (not names or 1 <= int(each) <= len(names))
        if each not in names and not is_code:
            known = f"one of {', '.join(names)}" if names else "its code"
            raise InputError(f"{path} has no class {each!r} to keep; give {known}")
        codes.append(names.index(each) + 1 if each in names else int(each))
    if tags:
        if not codes and not _other(names):
            raise InputError(f"{path} has no class 'other'; say which classes to keep")
        codes = codes or [n for n in range(1, len(names) + 1) if n != _other(names)]
        return custom_scheme({"inside": codes, "outside": ()})
    if codes:
        return custom_scheme({"inside": codes, "outside": ()}, ignore=())
    with open_dataset(str(path)) as dataset:
        shape = tuple(min(side, _PEEK) for side in dataset.shape)
        seen = np.unique(dataset.read(1, out_shape=shape, masked=True).compressed())
    if len(seen := seen[np.isfinite(seen) & (seen != 0)]) > 1:
        listed = ", ".join(f"{code:g}" for code in seen[:5])
        raise InputError(f"{path} holds several codes ({listed}); say which ones to keep")
    return SCHEMES["binary"]
