"""Telling what the codes in a user's label rasters stand for."""

from collections.abc import Sequence

import numpy as np

from cropcube.errors import InputError
from cropcube.reading.datasets import open_dataset
from cropcube.store.cog import read_map_header
from cropcube_catalog.paths import AnyPath
from cropcube_models.classes import SCHEMES, ClassScheme, custom_scheme

_PEEK = 1024


def scheme_for(files: Sequence[AnyPath], scheme: ClassScheme) -> ClassScheme:
    """`scheme`, unless the files are cropcube maps, which name their own classes.

    Raises InputError if they seem to hold the class numbers 1, 2, ... in place of a built-in
    scheme's codes.
    """
    if (own := read_map_header(files[0])[1]) and set(own.classes.names) == set(scheme.names):
        return custom_scheme({name: [own.classes.names.index(name) + 1] for name in scheme.names})
    if scheme.name not in SCHEMES or scheme.is_coloured:
        return scheme
    numbers, seen = set(range(1, len(scheme.names) + 1)), set()
    for file in files:
        with open_dataset(str(file)) as dataset:
            if dataset.driver == "JPEG":  # whose noise around 0 is no class number
                return scheme
            shape = tuple(min(side, _PEEK) for side in dataset.shape)
            codes = dataset.read(1, out_shape=shape, masked=True).compressed()
        seen |= set(np.unique(codes[np.isfinite(codes)]).tolist()) - {0}
        if not seen <= numbers:
            return scheme
    if 2 in seen:  # class 2 is code 2 in no built-in scheme
        numbered = ",".join(f"{name}={number}" for number, name in enumerate(scheme.names, 1))
        raise InputError(
            f"{files[0]} holds only {sorted(seen)}, which look like class numbers, not codes of "
            f"{scheme.name}; give --classes {numbered}, or the codes that each class really has"
        )
    return scheme
