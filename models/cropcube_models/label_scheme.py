"""The class scheme that a column of labels implies."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cropcube_models.class_names import canonical, classes_of
from cropcube_models.classes import MAX_CLASSES, SCHEMES, UNCODED, ClassScheme, custom_scheme
from cropcube_models.errors import ModelError

_CDL = SCHEMES["cdl-corn-soy-rice"]


def scheme_of_labels(labels: NDArray[np.str_]) -> ClassScheme:
    """A class for each distinct label, under its commonest spelling. Raises ModelError.

    Corn, soybean and rice come first, with their CDL codes, and "other" comes last.
    """
    spellings: dict[str, str] = {}
    for label, _ in Counter(labels.tolist()).most_common():
        if _is_a_label(label):
            spellings.setdefault(canonical(label).casefold(), label)
    if not 2 <= len(spellings) <= MAX_CLASSES:
        raise ModelError(
            f"The labels name {len(spellings)} class(es), and training needs 2 to {MAX_CLASSES}; "
            "check the label column."
        )
    known = {each.name: each.codes for each in _CDL.classes}
    rest = sorted(
        spellings.keys() - known.keys(), key=lambda key: (not key.isdecimal(), key.zfill(9))
    )
    keys = [key for key in (*_CDL.names[:-1], *rest, "other") if key in spellings]
    codes = {
        key: known.get(key, (int(key),) if key.isdecimal() else (UNCODED + number,))
        for number, key in enumerate(keys)
    }
    scheme = custom_scheme(codes, None if known.keys().isdisjoint(keys) else _CDL.ignore)
    classes = tuple(replace(each, name=spellings[each.name]) for each in scheme.classes)
    same = (each for each in SCHEMES.values() if each.classes == classes)
    return next(same, replace(scheme, classes=classes))


def _is_a_label(label: str) -> bool:
    """Whether it is more than a mark such as "?" or "unknown"."""
    try:
        return bool(classes_of([label], SCHEMES["binary"])[0])
    except ModelError:
        return True
