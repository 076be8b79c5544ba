"""Units of yield and production. Figures are never converted; production needs the area's unit."""

import re
import unicodedata

from cropcube.tables.units import HECTARES, unit_named

_AMOUNTS = {
    "t": "t|mt|tonnes?|吨|噸",
    "kg": "kgs?|公斤|千克",
    "bu": "bu|bushels?",
    "lb": "lbs?",
    "cwt": "cwt",
    "tons": "tons?",
    "dt": "dt|q",
    "jin": "jin|斤",
    "10000 t": "万吨",
}
_PATTERN = re.compile(
    rf"({'|'.join(_AMOUNTS.values())})"
    r"(?:(?:[\s_]*(?:/|per|每)[\s_]*|[\s_·]+)(ha|hectares?|hm2|公顷|acres?|ac|mu|亩)(?:[-\u2212]1)?)?"
)


def parse_unit(text: str) -> str | None:
    """The usual spelling, such as t/ha, bu/acre or kg/mu; None for anything else."""
    match = _PATTERN.fullmatch(unicodedata.normalize("NFKC", text).lower().strip())
    if not match:
        return None
    amount = next(name for name, forms in _AMOUNTS.items() if re.fullmatch(forms, match[1]))
    return f"{amount}/{unit_named(match[2].replace('hm2', 'ha'))}" if match[2] else amount


def production_of(unit: str | None) -> tuple[str, float] | None:
    """The unit of production, and what turns a yield times hectares into it."""
    amount, _, area = (unit or "").partition("/")
    return (amount, 1 / HECTARES[area]) if area in HECTARES else None
