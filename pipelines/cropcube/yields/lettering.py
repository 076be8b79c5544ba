"""Text in figures, in whatever fonts this machine has."""

import matplotlib
from matplotlib import font_manager


def legible(*texts: str | None) -> str:
    """The first text for which there are glyphs, so that none is drawn as boxes."""
    families = matplotlib.rcParams["font.family"]
    fonts = [
        font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[name])))
        for name in families
    ]
    for text in texts:
        if text and all(any(font.get_char_index(ord(c)) for font in fonts) for c in text):
            return text if len(text) <= 24 else f"{text[:23]}\u2026"
    return ""
