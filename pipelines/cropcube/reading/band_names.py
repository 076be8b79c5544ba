"""What a raster's band descriptions say about its bands and periods."""

import re
from collections.abc import Mapping

from cropcube.errors import InputError
from cropcube.job.periods import MONTHS

COLOURS = ("blue", "green", "red", "nir", "swir1", "swir2")
_ALIASES = {"nir08": "nir", "swir16": "swir1", "swir22": "swir2"}
# A name, then the number, date or month of its period.
_WITH_PERIOD = re.compile(rf"(.+?)[_ -]+(t?\d[\d_./-]*|(?:{'|'.join(MONTHS)})[a-z]*)")


def bands_by_name(descriptions: Mapping[int, str | None]) -> dict[str, list[int]] | None:
    """The band numbers of each name, in the order of the periods; None if no colour is named.

    Other layers, such as one quality band beside several periods, are left out unless there is one
    for each period. Raises InputError if the colours do not all have the same periods.
    """
    texts = {number: _normal(text or "") for number, text in descriptions.items()}
    found: dict[str, list[tuple[tuple[int, ...], int]]] = {}
    for number, text in texts.items():
        match = _WITH_PERIOD.fullmatch(text)
        name, period = (match[1], _order(match[2])) if match else (text, ())
        found.setdefault(_ALIASES.get(name, name), []).append((period, number))
    colours = {name: len(bands) for name, bands in found.items() if name in COLOURS}
    if not colours or "" in found:
        return None
    if len(set(colours.values())) > 1:
        counts = ", ".join(f"{count} {name}" for name, count in colours.items())
        raise InputError(f"its bands do not make whole periods: it has {counts}")
    periods, named = max(colours.values()), {}
    for name, bands in found.items():
        if len(bands) == periods:
            named[name] = [number for _, number in sorted(bands)]
        elif periods == 1:  # the numbers were part of the names, as in red_edge_1
            named |= {texts[number]: [number] for _, number in bands}
    return named


def _normal(text: str) -> str:
    return re.sub(r"^swir[_ -]([12])(?!\d)", r"swir\1", text.strip().lower())


def _order(period: str) -> tuple[int, ...]:
    if period[:3] in MONTHS:
        return (MONTHS.index(period[:3]),)
    return tuple(int(number) for number in re.findall(r"\d+", period))
