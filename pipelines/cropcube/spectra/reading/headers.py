"""Which columns of a wide table are bands."""

import re
from collections.abc import Iterable

_BANDS = (
    re.compile(r"(\D*)(\d{3,4}[_p]\d\d?)(\D*)"),  # R400_02, where a point is not allowed
    # The last number; pandas tells a repeated name apart by ".1", and our reader by " (2)".
    re.compile(r"(.*?)(\d+(?:[.,]\d+)?)(\D*?)(?:\.\d| \(\d+\))?"),
)


def band_families(names: Iterable[str]) -> list[dict[str, float]]:
    """Columns whose names differ only in a number (Wave_500, X0.51, 520 nm), largest family first.

    Each family maps its names to their numbers.
    """
    families: dict[tuple[str, str], dict[str, float]] = {}
    for name in names:
        if re.fullmatch(r"\d[.,]\d+[eE][-+]\d\d", name):  # as NumPy writes every number
            families.setdefault(("", ""), {})[name] = float(name.replace(",", "."))
        elif match := _BANDS[0].fullmatch(name) or _BANDS[1].fullmatch(name):
            prefix, suffix = (
                re.sub(r"\d+", "#", match[part]).strip().casefold() for part in (1, 3)
            )
            number = float(re.sub(r"[,_p]", ".", match[2]))
            families.setdefault((prefix, suffix), {})[name] = number
    found = [_without_index(family) for family in families.values() if len(family) > 2]
    return sorted(found, key=len, reverse=True)


def _without_index(family: dict[str, float]) -> dict[str, float]:
    """R calls a column of row numbers X1, beside X350 and X351."""
    high = {name: number for name, number in family.items() if number >= 100}
    return high if len(high) > len(family) / 2 and min(high.values()) > 300 else family
