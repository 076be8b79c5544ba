"""Drawing with matplotlib, with users' names kept as plain text in any script."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from cropcube_catalog.paths import AnyPath, replacing

_CHINESE = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Zen Hei"),
    *("PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "SimHei"),
)


@contextmanager
def drawing(
    path: AnyPath, size: tuple[float, float], metadata: Mapping[str, str] | None = None
) -> Iterator[Figure]:
    """A figure of `size` inches, which is saved whole at the end, in the format of the suffix."""
    installed = set(font_manager.get_font_names())
    families = ["DejaVu Sans", *(name for name in _CHINESE if name in installed)]
    style: Any = {"font.family": families, "font.size": 9, "text.parse_math": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # no font here can show it
        figure = Figure(size, layout="constrained")
        yield figure
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=110, metadata=metadata)
