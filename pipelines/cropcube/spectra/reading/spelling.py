"""When two cells name the same thing."""

import unicodedata


def plain(name: str) -> str:
    """Corn, "corn." and CORN are one. Codes as short as Aa and AA may well be two."""
    name = " ".join(unicodedata.normalize("NFKC", name).split()).rstrip(".")
    return name.casefold() if len(name) > 2 else name
