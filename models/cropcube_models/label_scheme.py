"""The class scheme that a column of labels implies."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cropcube_models.class_names import classes_of, meaning
from cropcube_models.classes import MAX_CLASSES, SCHEMES, UNCODED, ClassScheme, custom_scheme
from cropcube_models.errors import ModelError

_CDL = SCHEMES["cdl-corn-soy-rice"]


def scheme_of_labels(labels: NDArray[np.str_]) -> ClassScheme:
    """A class for each distinct label, under its commonest spelling. Raises ModelError.

    Corn, soybean and rice come first, with their CDL codes, and "other" comes last.
    """
    spellings: dict[str | int, str] = {}
    for label, _ in Counter(labels.tolist()).most_common():
        if _is_a_label(label):
            spellings.setdefault(meaning(label), label)
    if not 2 <= len(spellings) <= MAX_CLASSES:
        raise ModelError(
            f"The labels name {len(spellings)} class(es), and training needs 2 to {MAX_CLASSES}; "
            "check the label column."
        )
    known = {each.name: each.codes for each in _CDL.classes}
    numbers = sorted(key for key in spellings if isinstance(key, int))
    if numbers and (named := [spellings[key] for key in known if key in spellings]):
        raise ModelError(
            f"The labels mix names, such as {named[0]}, with codes, such as {numbers[0]}; say what "
            "the codes mean with --classes, such as cdl-corn-soy."
        )
    rest = sorted(key for key in spellings if isinstance(key, str) and key not in known)
    order: list[str | int] = [*_CDL.names[:-1], *numbers, *rest, "other"]
    keys = [key for key in order if key in spellings]
    codes = {
        str(key): (key,) if isinstance(key, int) else known.get(key, (UNCODED + number,))
        for number, key in enumerate(keys)
    }
    scheme = custom_scheme(codes, None if known.keys().isdisjoint(keys) else _CDL.ignore)
    pairs = zip(scheme.classes, keys, strict=True)
    classes = tuple(replace(each, name=spellings[key]) for each, key in pairs)
    same = (each for each in SCHEMES.values() if each.classes == classes)
    return next(same, replace(scheme, classes=classes))


def _is_a_label(label: str) -> bool:
    """Whether it is more than a mark such as "?" or "unknown"."""
    try:
        return bool(classes_of([label], SCHEMES["binary"])[0])
    except ModelError:
        return True
