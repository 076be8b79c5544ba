"""Units of area."""

from cropcube.errors import InputError

# The international acre, and China's mu of a fifteenth of a hectare.
HECTARES = {"ha": 1.0, "acre": 0.40468564224, "mu": 1 / 15}
_SPELLINGS = {
    "hectare": "ha",
    "hectares": "ha",
    "公顷": "ha",
    "acres": "acre",
    "ac": "acre",
    "英亩": "acre",
    "亩": "mu",
}


def unit_named(name: str) -> str:
    """`ha`, `acre` or `mu` from any usual spelling. Raises InputError for another unit."""
    word = name.strip().lower()
    if (unit := _SPELLINGS.get(word, word)) not in HECTARES:
        raise InputError(f"{name!r} is not a unit of area; choose from {', '.join(HECTARES)}")
    return unit


def per_hectare(unit: str) -> float:
    """How many of `unit` make a hectare."""
    return 1 / HECTARES[unit_named(unit)]
