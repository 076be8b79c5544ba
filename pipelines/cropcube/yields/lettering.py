"""Text in figures, in whatever fonts this machine has."""

from functools import cache

from matplotlib import font_manager

_CHINESE = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC",
    "WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Microsoft YaHei", "SimHei", "PingFang SC",
    "Hiragino Sans GB", "Arial Unicode MS",
)  # fmt: skip


@cache
def families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _CHINESE if name in installed)]


def legible(*texts: str | None) -> str:
    """The first text for which there are glyphs, so that none is drawn as boxes."""
    fonts = [font_manager.get_font(font_manager.findfont(name)) for name in families()]
    for text in texts:
        if text and all(any(font.get_char_index(ord(c)) for font in fonts) for c in text):
            return text if len(text) <= 24 else f"{text[:23]}\u2026"
    return ""
